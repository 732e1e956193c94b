"""The learner for random forests. Several workers can grow a large one, each a range of its trees."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from numpy.lib.format import read_array, write_array

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.learners.forest import fit as forest
from app.engine.learners.forest.fit import ForestGrower, TreeBatch, concatenate_batches
from app.engine.tree.concatenation import MAX_BYTES_IN_MEMORY
from app.engine.tree.ensemble import Ensemble
from app.engine.tree.nodes import Trees
from app.errors import InvalidInput
from app.jobs.queue import SubtaskArguments
from app.jobs.subtasks import SubtaskCoordinator, SubtaskRunner
from app.models.learners.base import (
    MAX_CELLS_IN_MEMORY,
    DataSample,
    FitContext,
    FitResult,
    Learner,
    TrainingSize,
)
from app.models.planning.params import ForestParams
from app.models.results import NodeSize, TrainingResults, TuningTrial
from app.settings import PREFIX, Settings

# A tree's time on one core, for each row and each feature that is tried at a split. It need only be rough.
_SECONDS_PER_CELL = 3e-8

# These sizes are measured. A node takes the most memory in the tuning trees, and the least in a large
# forest, whose nodes are mostly memory-mapped.
_BYTES_PER_CELL, _BYTES_PER_BINNED_CELL = 9, 2
_BYTES_PER_NODE, _BYTES_PER_TUNING_NODE, _BYTES_PER_NODE_IN_FILE = 63, 90, 20
_BYTES_PER_OUTPUT, _BYTES_PER_BRANCH = 8, 9
_SAMPLE_TREES = 12
# The node size that a forest chooses grows about as this power of its rows.
_NODE_SIZE_GROWTH = 0.2


@dataclass(frozen=True)
class ForestLearner(Learner):
    """The learner that grows a random forest."""

    params: ForestParams

    how_to_get_splits = "For more splits, lower `params.min_samples_split` or `min_samples_leaf`."
    how_to_save_memory = f"{Learner.how_to_save_memory}, lower `n_trees`, raise `min_samples_split`"
    fits_on_bins = True

    def fit(self, data: TrainingSet, context: FitContext) -> FitResult:
        grow: forest.GrowBatches = (
            partial(_grow_with_subtasks, context.subtasks) if context.subtasks else ForestGrower.grow
        )
        fitted = forest.fit_forest(data, self._config, context.seed, context.control, grow)
        results = TrainingResults()
        if tried := fitted.node_sizes:
            pairs = zip(tried.sizes.tolist(), tried.losses.tolist(), strict=True)
            results.node_sizes = [NodeSize(min_samples_split=size, loss=loss) for size, loss in pairs]
        results.tuning = [TuningTrial(**trial._asdict()) for trial in fitted.trials] or None
        chosen = {
            "min_samples_split": fitted.params.min_samples_split,
            "max_features": fitted.params.max_features,
        }
        ensemble = Ensemble(fitted.trees, "vote" if self.params.voting == "majority" else "mean")
        return FitResult(ensemble, self.params.model_copy(update=chosen), results, in_bag=fitted.in_bag)

    def estimate_memory(self, size: TrainingSize, sample: DataSample | None) -> int:
        shape = _measure_trees(self._config, sample) if sample else _TreeShape(2, 2, size.max_categories / 2)
        n_cells = size.n_rows * size.n_features
        table_bytes, tree_bytes = n_cells * _BYTES_PER_CELL, _estimate_tree_bytes(self.params, size, shape)
        if size.has_folds:  # cross-validation keeps the table, and a fold's copy
            return 2 * table_bytes + tree_bytes
        loading = table_bytes * (2 if size.has_holdout else 1)
        kept = table_bytes if n_cells <= MAX_CELLS_IN_MEMORY else n_cells * _BYTES_PER_BINNED_CELL
        return max(loading, kept + tree_bytes)

    @property
    def probability_shift(self) -> str | None:
        return "majority voting" if self.params.voting == "majority" else None

    def check_limits(self, settings: Settings, n_classes: int) -> None:
        if self.params.n_trees > (limit := settings.max_trees):
            message = f"A forest may have {limit:,} trees. Ask for fewer, or raise {PREFIX}MAX_TREES."
            raise InvalidInput.at("params.n_trees", message)

    def open_subtasks(self, data: TrainingSet, context: FitContext) -> SubtaskRunner:
        return _subtask_runner(ForestGrower(data, self._config, context.seed, context.control))

    @property
    def _config(self) -> forest.ForestConfig:
        return forest.ForestConfig(**self.params.model_dump())


def _grow_with_subtasks(
    subtasks: SubtaskCoordinator,
    grower: ForestGrower,
    params: forest.ForestConfig,
    tree_numbers: range,
    control: Control,
) -> Iterator[TreeBatch]:
    """Grow the trees, and divide them among other workers if that would take long enough."""
    assert isinstance(params.max_features, int)
    seconds = _SECONDS_PER_CELL * max(grower.data.n_rows * params.sample_fraction, 1) * params.max_features
    if not subtasks.divide(tree_numbers, seconds, asdict(params)):
        return grower.grow(params, tree_numbers, control)
    return map(_read_batch, subtasks.gather(_subtask_runner(grower), control))


def _subtask_runner(grower: ForestGrower) -> SubtaskRunner:
    """Return the function that grows one range of trees into a file."""

    def run(arguments: SubtaskArguments, tree_numbers: range, path: Path, control: Control) -> None:
        _write_batch(
            concatenate_batches(
                grower.grow(forest.ForestConfig(**arguments), tree_numbers, control), len(tree_numbers)
            ),
            path,
        )

    return run


def _write_batch(batch: TreeBatch, path: Path) -> None:
    with path.open("wb") as file:
        for array in (*batch.trees, batch.in_bag):
            write_array(file, array, allow_pickle=False)


def _read_batch(path: Path) -> TreeBatch:
    with path.open("rb") as file:
        trees = Trees(*(read_array(file, allow_pickle=False) for _ in Trees._fields))
        return TreeBatch(trees, read_array(file, allow_pickle=False))


class _TreeShape(NamedTuple):
    """The size of a tree, relative to its number of training rows."""

    unpruned_nodes_per_row: float
    nodes_per_row: float
    """The nodes per row at the node size that the forest has or will choose."""
    branches_per_node: float
    """The mean number of branch entries. A categorical split has one for each category."""


def _estimate_tree_bytes(params: ForestParams, size: TrainingSize, shape: _TreeShape) -> int:
    """Return the peak bytes of the trees, either while tuning or when all are grown."""
    n_rows, max_nodes = size.n_training_rows, 2 ** (params.max_depth + 1)
    value_bytes = _BYTES_PER_OUTPUT * size.n_outputs + _BYTES_PER_BRANCH * shape.branches_per_node
    n_nodes = params.n_trees * min(shape.nodes_per_row * n_rows, max_nodes)
    in_memory = min(n_nodes * (_BYTES_PER_NODE + value_bytes), MAX_BYTES_IN_MEMORY)
    peak = max(in_memory, n_nodes * (_BYTES_PER_NODE_IN_FILE + value_bytes))
    if params.min_samples_split is None or params.max_features == "tune":
        unpruned = min(shape.unpruned_nodes_per_row * n_rows, max_nodes)
        n_tuning_nodes = forest.count_tuning_trees(params.n_trees, n_rows) * unpruned
        peak = max(peak, n_tuning_nodes * (_BYTES_PER_TUNING_NODE + 2 * value_bytes))
    in_bag = params.n_trees * n_rows // 4
    return round(peak) + in_bag


def _measure_trees(params: forest.ForestConfig, sample: DataSample) -> _TreeShape:
    """Grow a few trees on the sample, without tuning, and return their shape."""
    if (data := sample.draw()) is None:
        return _TreeShape(0, 0, 0)
    if params.max_features == "tune":
        assert params.features_per_tree
        params = replace(
            params, max_features=forest.default_max_features(params.features_per_tree, data.n_classes)
        )
    control = sample.context.control
    grower = ForestGrower(data, params, sample.context.seed, control)
    [first] = grower.grow(replace(params, min_samples_split=params.min_samples_split or 2), range(1), control)
    unpruned, branches = first.trees.n_nodes / data.n_rows, len(first.trees.branches) / first.trees.n_nodes
    if params.min_samples_split:
        return _TreeShape(unpruned, unpruned, branches)
    trees = forest.grow_tuning_trees(grower, params, min(_SAMPLE_TREES, params.n_trees), control).trees
    thinning = (data.n_rows / sample.dataset_rows) ** _NODE_SIZE_GROWTH
    return _TreeShape(unpruned, thinning * trees.n_nodes / (trees.n_trees * data.n_rows), branches)
