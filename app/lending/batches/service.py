"""The start of a batch of decisions. It is read and deleted as a batch prediction is."""

from app.infra.db.records import new_id
from app.infra.resources import Resources
from app.jobs.service import refuse_if_queue_is_full
from app.lending.batches.job import BATCH_DECISION
from app.lending.batches.schemas import DecisionBatch, DecisionBatchRequest
from app.lending.batches.tables import DecisionBatchRecord
from app.lending.deployments.active import LoadedVersion
from app.models.dataset_reader import DatasetReader
from app.predictions.batches.service import start_batch


def create_batch(
    resources: Resources, version: LoadedVersion, request: DecisionBatchRequest
) -> DecisionBatch:
    """Check that the version can assess the dataset, and queue the job."""
    refuse_if_queue_is_full(resources)
    dataset = DatasetReader(resources, request.dataset_id)
    version.sides.check_dataset(dataset)
    record = DecisionBatchRecord(
        id=new_id("batch"),
        deployment=version.deployment,
        version=version.number,
        version_id=version.id,
        model_id=version.assessor.config.model_id,
    )
    start_batch(resources, BATCH_DECISION, record, dataset, request)
    return DecisionBatch.model_validate(record)
