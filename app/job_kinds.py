"""Every kind of job that a worker can run."""

from app.evaluations.job import EVALUATION
from app.jobs.kinds import JobKind
from app.lending.batches.job import BATCH_DECISION
from app.lending.previews.job import PREVIEW
from app.lending.retraining.job import EXTRACT
from app.models.importing.job import IMPORT
from app.models.training.job import TRAINING
from app.predictions.batches.job import BATCH_PREDICTION

JOB_KINDS: list[JobKind] = [TRAINING, IMPORT, BATCH_PREDICTION, EVALUATION, PREVIEW, BATCH_DECISION, EXTRACT]
