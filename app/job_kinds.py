"""Every kind of job that a worker can run."""

from app.decisions.previews.tasks import PREVIEW
from app.evaluations.tasks import EVALUATION
from app.jobs.kinds import JobKind
from app.models.tasks import TRAINING
from app.predictions.batches.tasks import BATCH_PREDICTION

JOB_KINDS: list[JobKind] = [TRAINING, BATCH_PREDICTION, EVALUATION, PREVIEW]
