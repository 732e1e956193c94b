"""The estimate of a training's peak memory. benchmarks/training/memory.py compares it with real peaks."""

from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.errors import TooLarge
from app.infra.memory import memory_capacity
from app.models.dataset_reader import DatasetReader
from app.models.learners.base import DataSample, FitContext, TrainingSize
from app.models.planning.plan import Plan
from app.models.planning.weights import row_weights
from app.models.training.fitting import encode_training_rows
from app.settings import PREFIX, Settings

# These sizes are measured.
_WORKER_BYTES = 320 * 2**20
_BYTES_PER_ROW, _BYTES_PER_ROW_AND_THREAD, _BYTES_PER_ROW_AND_OUTPUT = 60, 40, 16

_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS = 2**16, 2**22


def refuse_if_too_large(
    plan: Plan, dataset: DatasetReader, holdout: DatasetReader | None, settings: Settings, control: Control
) -> None:
    """Raise a 413 if the training would not fit in memory. Rows are sampled only if the upper bound fails."""
    limit = settings.max_job_memory or memory_capacity()
    estimate = partial(estimate_memory, plan, dataset, holdout, control.part(0, 0))
    if estimate(upper_bound=True) > limit and (needed := estimate()) > limit:
        raise TooLarge(
            f"This training would need about {_format_bytes(needed)} of memory; "
            f"the limit is {_format_bytes(limit)}. {plan.learner.how_to_save_memory}, "
            f"or give the workers more memory and set {PREFIX}MAX_JOB_MEMORY to match."
        )


def estimate_memory(
    plan: Plan,
    dataset: DatasetReader,
    holdout: DatasetReader | None,
    control: Control,
    *,
    upper_bound: bool = False,
) -> int:
    """Return the worker's peak memory in bytes. An upper bound is quick, because it reads no rows."""
    columns = (dataset.columns[name] for name in plan.features)
    held_out = plan.holdout.fraction if plan.holdout else None
    size = TrainingSize(
        n_rows=dataset.n_rows + (holdout.n_rows if holdout else 0),
        n_training_rows=ceil(dataset.n_rows * (1 - (held_out or 0))),
        n_features=len(plan.features),
        n_outputs=max(len(plan.classes), 1),
        max_categories=max(each.distinct * (each.type not in ("numeric", "date")) for each in columns),
        threads=control.threads,
        has_holdout=plan.holdout is not None,
        has_folds=plan.cross_validation is not None,
        max_trees=plan.max_trees,
    )
    context = FitContext(plan.features, plan.seed, control)
    sample = (
        None
        if upper_bound
        else DataSample(partial(_encode_sample, plan, dataset, control), dataset.n_rows, context)
    )
    per_row = (
        _BYTES_PER_ROW + _BYTES_PER_ROW_AND_THREAD * size.threads + _BYTES_PER_ROW_AND_OUTPUT * size.n_outputs
    )
    return _WORKER_BYTES + size.n_rows * per_row + plan.learner.estimate_memory(size, sample)


def _encode_sample(plan: Plan, dataset: DatasetReader, control: Control) -> TrainingSet | None:
    sample = _draw_sample(plan, dataset, control)
    return encode_training_rows(plan, sample, dataset.columns)[1] if sample.num_rows else None


def _draw_sample(plan: Plan, dataset: DatasetReader, control: Control) -> pa.Table:
    """Return evenly spaced rows of the dataset, without those that lack a target or have weight 0."""
    n_rows = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // (len(plan.features) + 2 * len(plan.classes)))
    step = max(dataset.n_rows // n_rows, 1)
    parts = []
    for _, chunk in dataset.chunks_for([], [*plan.features, *plan.split_columns], n_rows):
        control.check()
        parts.append(chunk.take(np.arange(0, len(chunk), step)))
    sample = pa.concat_tables(parts)
    known = ~np.isnan(plan.encode_target(sample)) & plan.select(sample).kept
    return sample.filter(known & (row_weights(plan.weight_column, sample) > 0))


def _format_bytes(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
