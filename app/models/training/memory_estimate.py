"""How much memory a training needs at its peak. benchmarks/memory.py sets the estimate beside real peaks."""

from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.errors import TooLarge
from app.infra.memory import memory_capacity
from app.models.dataset_reader import DatasetReader
from app.models.learners.base import FitContext, Sample, TrainingSize
from app.models.planning.plan import Plan
from app.models.planning.target import encode_target
from app.models.planning.weights import row_weights
from app.models.training.fitting import encode_training_rows
from app.settings import PREFIX, Settings

# These sizes are measured.
_WORKER_BYTES = 320 * 2**20
_BYTES_PER_ROW, _BYTES_PER_ROW_AND_THREAD, _BYTES_PER_ROW_AND_OUTPUT = 60, 40, 16

_SAMPLE_ROWS, _SAMPLE_CELLS = 2**16, 2**22


def refuse_if_too_large(
    plan: Plan, source: DatasetReader, holdout: DatasetReader | None, settings: Settings, control: Control
) -> None:
    """Raise a 413 if the training would not fit in memory. Only a doubtful case is tried on a sample."""
    limit = settings.max_job_memory or memory_capacity()
    estimate = partial(estimate_memory, plan, source, holdout, control.part(0, 0))
    if estimate(upper_bound=True) > limit and (needed := estimate()) > limit:
        raise TooLarge(
            f"This training would need about {_in_words(needed)} of memory; the limit is {_in_words(limit)}. "
            f"{plan.learner.how_to_save_memory}, or give the workers more memory and set "
            f"{PREFIX}MAX_JOB_MEMORY to match."
        )


def estimate_memory(
    plan: Plan,
    source: DatasetReader,
    holdout: DatasetReader | None,
    control: Control,
    *,
    upper_bound: bool = False,
) -> int:
    """Return the bytes of the worker at its peak. An upper bound is quick, since it reads no rows."""
    columns = (source.columns[name] for name in plan.features)
    held_out = plan.holdout.fraction if plan.holdout else None
    size = TrainingSize(
        n_rows=source.n_rows + (holdout.n_rows if holdout else 0),
        n_training_rows=ceil(source.n_rows * (1 - (held_out or 0))),
        n_features=len(plan.features),
        n_outputs=max(len(plan.classes), 1),
        max_categories=max(each.distinct * (each.type not in ("numeric", "date")) for each in columns),
        threads=control.threads,
        has_holdout=plan.holdout is not None,
        has_folds=plan.cross_validation is not None,
    )
    context = FitContext(plan.features, plan.seed, control)
    sample = (
        None
        if upper_bound
        else Sample(partial(_encode_sample, plan, source, control), source.n_rows, context)
    )
    per_row = (
        _BYTES_PER_ROW + _BYTES_PER_ROW_AND_THREAD * size.threads + _BYTES_PER_ROW_AND_OUTPUT * size.n_outputs
    )
    return _WORKER_BYTES + size.n_rows * per_row + plan.learner.estimate_memory(size, sample)


def _encode_sample(plan: Plan, source: DatasetReader, control: Control) -> TrainingSet | None:
    sample = _draw_sample(plan, source, control)
    return encode_training_rows(plan, sample, source.columns)[1] if sample.num_rows else None


def _draw_sample(plan: Plan, source: DatasetReader, control: Control) -> pa.Table:
    """Rows at even steps through the dataset, if they have a target and a weight."""
    n_rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // (len(plan.features) + 2 * len(plan.classes)))
    step = max(source.n_rows // n_rows, 1)
    parts = []
    for _, chunk in source.chunks_for([], [*plan.features, *plan.split_columns], n_rows):
        control.check()
        parts.append(chunk.take(np.arange(0, len(chunk), step)))
    sample = pa.concat_tables(parts)
    known = ~np.isnan(encode_target(sample[plan.target], plan.classes))
    return sample.filter(known & (row_weights(plan.weight_column, sample) > 0))


def _in_words(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
