"""The main job with OpenAPI Generator's `python` client. docs/generated-clients.md says how to run it."""

import os
import sys

import openapi_client as leafpath

loans, deployment = sys.argv[1:]
applicant = {"income": 31000, "credit_score": None, "housing": "rent"}
configuration = leafpath.Configuration(os.environ["LEAFPATH_URL"], access_token=os.environ["LEAFPATH_KEY"])
api = leafpath.MainJobApi(leafpath.ApiClient(configuration))

dataset = api.create_dataset(loans)
training = leafpath.ModelRequest(
    dataset_id=dataset.id,
    target="outcome",
    features=list(applicant),
    algorithm="random_forest",
    params=leafpath.ModelRequestParams(n_trees=7),
)
model = api.create_model(training)
api.get_job(model.job_id, wait=60)
model = api.get_model(model.id)
print("trees", model.params.n_trees, "auc", model.metrics.holdout.auc)

[prediction] = api.create_predictions(model.id, leafpath.PredictionRequest(rows=[applicant])).predictions
print("probability", prediction.probabilities["bad"], "rule", prediction.paths[0].rule)

policy = leafpath.Policy(approve_below=0.01, decline_from=0.02)
api.put_deployment(deployment, leafpath.VersionRequest(model_id=model.id, bad_class="bad", policy=policy))
application = leafpath.DecisionRequest(applicant=applicant, reference="A-1001")
decision = api.create_decision(deployment, application, idempotency_key="A-1001")
print("decision", decision.id, "outcome", decision.outcome)
