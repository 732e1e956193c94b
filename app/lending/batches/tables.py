"""The table of batch decisions."""

from sqlalchemy.orm import Mapped

from app.predictions.batches.tables import DatasetJob


class DecisionBatchRecord(DatasetJob):
    __tablename__ = "batch_decisions"
    noun = "batch of decisions"

    # No foreign keys: a result outlives its deployment.
    deployment: Mapped[str]
    version: Mapped[int]
    version_id: Mapped[str]
