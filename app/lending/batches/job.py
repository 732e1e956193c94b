"""The job that assesses a dataset, a chunk at a time."""

from functools import partial

import pyarrow as pa

from app.engine.control import Control
from app.infra.db.records import find
from app.infra.resources import Resources
from app.lending.batches.columns import decision_columns
from app.lending.batches.tables import DecisionBatchRecord
from app.lending.deployments.service import describe_version
from app.lending.deployments.tables import VersionRecord
from app.lending.policy.sides import Sides
from app.models.dataset_reader import Chunk
from app.models.service import load_model
from app.predictions.batches.job import batch_job
from app.predictions.batches.scorer import BatchScorer

# A row's time on one core, apart from its scores and Shapley values. It need only be rough.
_SECONDS_PER_DECISION = 3e-5


class DecisionScorer(BatchScorer):
    """The scorer of a batch of decisions."""

    def __init__(self, resources: Resources, batch_id: str, control: Control) -> None:
        with resources.db.read() as session:
            record = find(session, DecisionBatchRecord, batch_id)
            version = describe_version(find(session, VersionRecord, record.version_id))
        self._sides = Sides.load(version, partial(load_model, resources), shadow=False)
        super().__init__(resources, record, self._sides.champion.model, control, is_explained=True)
        self.features = self._sides.columns_in(self.dataset)
        self.seconds_per_row += _SECONDS_PER_DECISION

    def score(self, chunk: Chunk, control: Control) -> dict[str, pa.Array]:
        return decision_columns(self._sides.assess_table(chunk.table, chunk.rows.start), control)


BATCH_DECISION = batch_job("batch_decision", DecisionBatchRecord, DecisionScorer, "decisions")
