// The main job with OpenAPI Generator's `typescript-fetch` client. docs/generated-clients.md says how to run it.

import { readFileSync } from "node:fs";

import { Configuration, MainJobApi } from "./leafpath";

async function main(loans: string, name: string): Promise<void> {
  const applicant = { income: 31000, credit_score: null, housing: "rent" };
  const api = new MainJobApi(
    new Configuration({ basePath: process.env.LEAFPATH_URL, accessToken: process.env.LEAFPATH_KEY }),
  );

  const dataset = await api.createDataset({ file: new Blob([readFileSync(loans)]) });
  const { id: modelId, jobId } = await api.createModel({
    modelRequest: {
      datasetId: dataset.id,
      target: "outcome",
      features: Object.keys(applicant),
      algorithm: "random_forest",
      params: { nTrees: 7 },
    },
  });
  await api.getJob({ jobId, wait: 60 });
  const model = await api.getModel({ modelId });
  console.log("trees", model.params?.nTrees, "auc", model.metrics?.holdout?.auc);

  const { predictions } = await api.createPredictions({ modelId, predictionRequest: { rows: [applicant] } });
  console.log("probability", predictions[0].probabilities?.bad, "rule", predictions[0].paths?.[0].rule);

  const policy = { approveBelow: 0.01, declineFrom: 0.02 };
  await api.putDeployment({ name, versionRequest: { modelId, badClass: "bad", policy } });
  const decisionRequest = { applicant, reference: "A-1001" };
  const decision = await api.createDecision({ name, decisionRequest, idempotencyKey: "A-1001" });
  console.log("decision", decision.id, "outcome", decision.outcome);
}

main(process.argv[2], process.argv[3]);
