"""How much memory a training needs at its peak. benchmarks/memory.py sets the estimate beside real peaks."""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.engine import forest
from app.engine.control import Control
from app.engine.joining import MOST_BYTES_IN_MEMORY
from app.errors import TooLarge
from app.jobs.capacity import memory_capacity
from app.models.fitting import encode_training_rows
from app.models.params import CartParams, ForestParams
from app.models.plan import Plan
from app.models.source import Source
from app.models.target import encode_target
from app.models.training import MOST_CELLS_IN_MEMORY
from app.models.weights import row_weights
from app.settings import PREFIX, Settings

# All in bytes, and measured.
_WORKER = 320 * 2**20
_A_CELL = {"random_forest": 9, "cart": 20, "c50": 24}
_A_BINNED_CELL = 2
_A_CELL_A_CART_FOLD = 4  # for each that is growing
_A_ROW, _A_ROW_A_THREAD, _A_ROW_AN_OUTPUT = 60, 40, 16
# A node takes the most in the trees that choose the node size. A large forest's are mostly in files.
_A_NODE, _A_PILOT_NODE, _A_NODE_IN_FILES, _A_NODE_AN_OUTPUT = 63, 90, 20, 8
_A_BRANCH = 9

_SAMPLE_ROWS, _SAMPLE_CELLS, _SAMPLE_TREES = 2**16, 2**22, 12
# The node size that a forest chooses grows about as this power of its rows.
_NODE_SIZE_GROWTH = 0.2


class Bushiness(NamedTuple):
    """A tree's nodes for each training row."""

    in_full: float
    at_node_size: float
    branches_a_node: float  # a split on categories has one for each


def refuse_if_too_large(
    plan: Plan, source: Source, holdout: Source | None, settings: Settings, control: Control
) -> None:
    limit = settings.max_job_memory or memory_capacity()
    columns = (source.columns[name] for name in plan.features)
    bushiest = Bushiness(
        2, 2, max(each.distinct * (each.type not in ("numeric", "date")) for each in columns) / 2
    )
    estimate = partial(estimate_memory, plan, source, holdout, control.part(0, 0))
    if estimate(bushiest) > limit and (needed := estimate()) > limit:
        raise TooLarge(
            f"This training would need about {_in_words(needed)} of memory; the limit is {_in_words(limit)}. "
            f"{_remedy(plan)}, or give the workers more memory and set {PREFIX}MAX_JOB_MEMORY to match."
        )


def estimate_memory(
    plan: Plan, source: Source, holdout: Source | None, control: Control, bushiness: Bushiness | None = None
) -> int:
    """A forest's size depends on its data. Without a `bushiness`, a few trees on a sample tell it."""
    n_rows, n_outputs = source.n_rows + (holdout.n_rows if holdout else 0), max(len(plan.classes), 1)
    a_row = _A_ROW + _A_ROW_A_THREAD * control.threads + _A_ROW_AN_OUTPUT * n_outputs
    if isinstance(plan.params, CartParams):
        a_row += _A_CELL_A_CART_FOLD * min(control.threads, plan.params.cv_folds + 1) * len(plan.features)
    for_rows, n_cells = _WORKER + n_rows * a_row, n_rows * len(plan.features)
    for_cells = n_cells * _A_CELL[plan.algorithm]
    if not isinstance(params := plan.params, ForestParams):
        return for_rows + for_cells
    held_out = plan.holdout.fraction if plan.holdout else None
    n_training = ceil(source.n_rows * (1 - (held_out or 0)))
    bushiness = bushiness or _try_sample(plan, params, source, control)
    for_forest = _for_forest(params, n_training, n_outputs, bushiness)
    if plan.cross_validation:  # it keeps the table, and a fold's copy
        return for_rows + 2 * for_cells + for_forest
    loading = for_cells * (2 if plan.holdout else 1)
    kept = for_cells if n_cells <= MOST_CELLS_IN_MEMORY else n_cells * _A_BINNED_CELL
    return for_rows + max(loading, kept + for_forest)


def _for_forest(params: ForestParams, n_rows: int, n_outputs: int, bushiness: Bushiness) -> int:
    most = 2 ** (params.max_depth + 1)
    in_full, at_node_size = (
        min(share * n_rows, most) for share in (bushiness.in_full, bushiness.at_node_size)
    )
    for_values = _A_NODE_AN_OUTPUT * n_outputs + _A_BRANCH * bushiness.branches_a_node
    n_nodes = params.n_trees * at_node_size
    in_memory = min(n_nodes * (_A_NODE + for_values), MOST_BYTES_IN_MEMORY)
    peak = max(in_memory, n_nodes * (_A_NODE_IN_FILES + for_values))
    if params.min_samples_split is None or params.max_features == "tune":
        n_pilot_nodes = forest.count_pilot_trees(params.n_trees, n_rows) * in_full
        peak = max(peak, n_pilot_nodes * (_A_PILOT_NODE + 2 * for_values))
    in_bag = params.n_trees * n_rows // 4
    return round(peak) + in_bag


def _try_sample(plan: Plan, params: ForestParams, source: Source, control: Control) -> Bushiness:
    sample = _draw_sample(plan, source, control)
    if not sample.num_rows:
        return Bushiness(0, 0, 0)
    _, data = encode_training_rows(plan, sample, source.columns)
    tried = _without_tuning(params, data.n_classes)
    planter = forest.Planter(data, tried, plan.seed, control)
    [first] = planter.grow(replace(tried, min_samples_split=tried.min_samples_split or 2), range(1), control)
    in_full, branches = first.trees.n_nodes / data.n_rows, len(first.trees.branches) / first.trees.n_nodes
    if tried.min_samples_split:
        return Bushiness(in_full, in_full, branches)
    trees = forest.grow_pilot(planter, tried, min(_SAMPLE_TREES, tried.n_trees), control).trees
    thinning = (data.n_rows / source.n_rows) ** _NODE_SIZE_GROWTH
    return Bushiness(in_full, thinning * trees.n_nodes / (trees.n_trees * data.n_rows), branches)


def _without_tuning(params: ForestParams, n_classes: int) -> forest.ForestParams:
    tried = forest.ForestParams(**params.model_dump())
    if tried.max_features != "tune":
        return tried
    assert tried.features_per_tree
    return replace(tried, max_features=forest.default_max_features(tried.features_per_tree, n_classes))


def _draw_sample(plan: Plan, source: Source, control: Control) -> pa.Table:
    """Rows at even steps through the dataset, if they have a target and a weight."""
    n_rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // (len(plan.features) + 2 * len(plan.classes)))
    step = max(source.n_rows // n_rows, 1)
    parts = []
    for _, chunk in source.chunks_for([], [*plan.features, *plan.deciding_columns], n_rows):
        control.check()
        parts.append(chunk.take(np.arange(0, len(chunk), step)))
    sample = pa.concat_tables(parts)
    known = ~np.isnan(encode_target(sample[plan.target], plan.classes))
    return sample.filter(known & (row_weights(plan.weight_column, sample) > 0))


def _remedy(plan: Plan) -> str:
    fewer = "Train on fewer rows or features"
    is_forest = isinstance(plan.params, ForestParams)
    return f"{fewer}, lower `n_trees`, raise `min_samples_split`" if is_forest else fewer


def _in_words(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
