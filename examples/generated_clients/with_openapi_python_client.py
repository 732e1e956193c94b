"""The main job with a client from openapi-python-client. docs/generated-clients.md says how to run it."""

import os
import sys
from pathlib import Path

from leafpath_api import AuthenticatedClient, models
from leafpath_api.api.main_job import (
    create_dataset,
    create_decision,
    create_model,
    create_predictions,
    get_job,
    get_model,
    put_deployment,
)
from leafpath_api.types import File

loans, deployment = sys.argv[1:]
applicant = {"income": 31000, "credit_score": None, "housing": "rent"}
client = AuthenticatedClient(os.environ["LEAFPATH_URL"], os.environ["LEAFPATH_KEY"])

with Path(loans).open("rb") as file:
    dataset = create_dataset.sync(client=client, body=models.CreateDatasetForm(File(file, "loans.csv")))
training = models.ModelRequest(
    dataset_id=dataset.id,
    target="outcome",
    features=list(applicant),
    algorithm=models.ModelRequestAlgorithm.RANDOM_FOREST,
    params=models.ModelRequestParams(n_trees=7),
)
model = create_model.sync(client=client, body=training)
get_job.sync(model.job_id, client=client, wait=60)
model = get_model.sync(model.id, client=client)
print("trees", model.params.n_trees, "auc", model.metrics.holdout.auc)

rows = models.PredictionRequest(rows=[models.PredictionRequestRowsItem.from_dict(applicant)])
[prediction] = create_predictions.sync(model.id, client=client, body=rows).predictions
print("probability", prediction.probabilities["bad"], "rule", prediction.paths[0].rule)

version = models.VersionRequest(model.id, "bad", models.Policy(approve_below=0.01, decline_from=0.02))
put_deployment.sync(deployment, client=client, body=version)
application = models.DecisionRequest(models.DecisionRequestApplicant.from_dict(applicant), reference="A-1001")
decision = create_decision.sync(deployment, client=client, body=application, idempotency_key="A-1001")
print("decision", decision.id, "outcome", decision.outcome)
