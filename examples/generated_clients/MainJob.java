// The main job with OpenAPI Generator's `java` client. docs/generated-clients.md says how to run it.

import java.io.File;
import java.math.BigDecimal;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.openapitools.client.ApiClient;
import org.openapitools.client.ApiException;
import org.openapitools.client.api.MainJobApi;
import org.openapitools.client.model.*;

public class MainJob {
    public static void main(String[] arguments) throws ApiException {
        String loans = arguments[0], deployment = arguments[1];
        Map<String, Object> applicant = new HashMap<>(Map.of("income", 31000, "housing", "rent"));
        applicant.put("credit_score", null);
        ApiClient client = new ApiClient();
        client.updateBaseUri(System.getenv("LEAFPATH_URL"));
        client.setRequestInterceptor(
                request -> request.header("Authorization", "Bearer " + System.getenv("LEAFPATH_KEY")));
        MainJobApi api = new MainJobApi(client);

        Dataset dataset = api.createDataset(new File(loans), null, "loans", "{}");
        ModelRequest training = new ModelRequest()
                .datasetId(dataset.getId())
                .target("outcome")
                .features(List.copyOf(applicant.keySet()))
                .algorithm(ModelRequest.AlgorithmEnum.RANDOM_FOREST)
                .params(new ModelRequestParams().nTrees(7));
        ModelDetails model = api.createModel(training, null);
        api.getJob(model.getJobId(), BigDecimal.valueOf(60));
        model = api.getModel(model.getId());
        System.out.println(
                "trees " + model.getParams().getnTrees() + " auc " + model.getMetrics().getHoldout().getAuc());

        PredictionRequest rows = new PredictionRequest().addRowsItem(applicant);
        Prediction prediction = api.createPredictions(model.getId(), rows).getPredictions().get(0);
        System.out.println("probability " + prediction.getProbabilities().get("bad")
                + " rule " + prediction.getPaths().get(0).getRule());

        Policy policy = new Policy().approveBelow(new BigDecimal("0.01")).declineFrom(new BigDecimal("0.02"));
        api.putDeployment(deployment, new VersionRequest().modelId(model.getId()).badClass("bad").policy(policy), null);
        DecisionRequest application = new DecisionRequest().applicant(applicant).reference("A-1001");
        CreateDecisionResponse decision = api.createDecision(deployment, application, "A-1001", false);
        System.out.println("decision " + decision.getId() + " outcome " + decision.getOutcome());
    }
}
