"""The loading of a plan's rows: read, split into training rows and holdout, and encoded."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.groups import merge_groups, take_groups
from app.engine.stats.duplicates import find_copies
from app.engine.stats.row_hashes import RowHashes, SeenRows, coincidence_probability, hash_rows
from app.engine.tree.memory_map import MappedColumns
from app.errors import Notice
from app.infra.memory import release_memory
from app.models.dataset_reader import DatasetReader
from app.models.learners.base import MAX_CELLS_IN_MEMORY
from app.models.planning.grouping import column_groups
from app.models.planning.holdout import TrainTestSplit, split_rows
from app.models.planning.plan import Plan, find_known_groups, read_group_column
from app.models.planning.weights import read_weights, row_weights
from app.models.reference_data import ScoredRows
from app.models.training.fitting import encode_training_rows
from app.models.training.seen_rows import find_training_rows, hash_and_match
from app.models.unusual.fitting import fit_usual_inputs
from app.models.unusual.inputs import UsualInputs
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.encoder import Encoder
from app.tabular.table import Column


class LoadedRows(NamedTuple):
    """The encoded training rows and holdout, with all that was learned while loading them."""

    encoder: Encoder
    training: TrainingSet
    holdout: TrainingSet | None
    unencoded: pa.Table | None
    """The training rows, kept only for cross-validation."""
    row_weights: FloatArray
    """The training rows' weights, without class weights."""
    usual_inputs: UsualInputs
    unusual_in_training: BoolArray
    """Whether each training row has an unusual input."""
    split: TrainTestSplit
    unusual_in_holdout: BoolArray | None = None
    holdout_positions: NDArray[np.intp] | None = None
    """The position of each row of the holdout in its dataset."""
    overlap_notices: Sequence[Notice] = ()
    """The notice for rows of a separate holdout that are training rows too, if there are any."""

    def locate(self, scored: ScoredRows, *, in_holdout: bool = False) -> ScoredRows:
        """Return the scores of the training rows or the holdout, with their positions and unusual inputs."""
        if in_holdout:
            return scored._replace(is_unusual=self.unusual_in_holdout, positions=self.holdout_positions)
        return scored._replace(
            is_unusual=self.unusual_in_training, positions=np.flatnonzero(self.split.training)
        )

    @property
    def population(self) -> TrainingSet:
        """The training rows, weighted as the population that they stand for."""
        return replace(self.training, weights=self.row_weights)


def load_rows(
    plan: Plan, dataset: DatasetReader, holdout_dataset: DatasetReader | None, control: Control
) -> LoadedRows:
    """Return the plan's training rows and holdout, encoded by an encoder fitted on the training rows."""
    rows = _load_own_rows(plan, dataset, control)
    control.check()
    release_memory_if_large(dataset)
    if holdout_dataset:
        rows = _with_separate_holdout(plan, rows, dataset, holdout_dataset)
        release_memory_if_large(dataset)
    return rows


def _with_separate_holdout(
    plan: Plan, rows: LoadedRows, dataset: DatasetReader, holdout_dataset: DatasetReader
) -> LoadedRows:
    """Return `rows` with a holdout from another dataset, without its training rows and known groups."""
    encoded = rows.encoder.encode_table(holdout_dataset.read_for(rows.encoder.features))
    target = plan.signature.read_target(holdout_dataset)
    weights = read_weights(plan.weight_column, holdout_dataset, ~np.isnan(target))
    is_known = find_known_groups(plan, dataset, holdout_dataset, rows.split.training)
    usable = ~np.isnan(target) & (weights > 0) & ~is_known
    if holdout_dataset.dataset_id != dataset.dataset_id:
        seen = hash_seen_rows(rows)
        hashed = hash_and_match(np.sort(seen.training), encoded, target, len(plan.classes))
        is_trained = find_training_rows(plan, seen, dataset, holdout_dataset, hashed, usable)
        rows = rows._replace(overlap_notices=_overlap_notices(int(is_trained.sum()), int(usable.sum())))
        usable &= ~is_trained
    if not usable.any():
        return rows
    groups = _group_holdout(plan, dataset, holdout_dataset, encoded, target)
    return _with_holdout(
        plan, rows, encoded, target, np.where(usable, weights, 0), groups, np.arange(len(target)), dataset
    )


def _group_holdout(
    plan: Plan, dataset: DatasetReader, holdout_dataset: DatasetReader, encoded: Encoded, target: FloatArray
) -> IntArray | None:
    """Return the groups within a holdout that is a separate dataset."""
    group_column = read_group_column(plan, holdout_dataset)
    groups = None if group_column is None else column_groups(group_column)
    if not plan.group_copies:
        return groups
    order = np.argsort([-dataset.columns[name].distinct for name in plan.features], kind="stable")
    columns = [encoded.matrix[:, position] for position in order]
    return merge_groups(groups, find_copies(columns, target, bool(plan.classes), groups))


def _load_own_rows(plan: Plan, dataset: DatasetReader, control: Control) -> LoadedRows:
    """Return the training rows, with the holdout if that is part of the same dataset."""
    table, holdout, split = _read_and_split(plan, dataset, control.part(0, 0))
    control.check()
    encoder, training = encode_training_rows(plan, table, dataset.columns, split.training_groups)
    control.check()
    usual, is_unusual = fit_usual_inputs(encoder, training, table)
    rows = LoadedRows(
        encoder=encoder,
        training=_memory_map_if_large(plan, training, dataset),
        holdout=None,
        unencoded=table if plan.cross_validation else None,
        row_weights=row_weights(plan.weight_column, table),
        usual_inputs=usual,
        unusual_in_training=is_unusual,
        split=split,
    )
    if not holdout.num_rows:
        return rows
    del table, training  # the holdout's copies can then take their memory
    release_memory_if_large(dataset)
    target = plan.encode_target(holdout)
    weights = row_weights(plan.weight_column, holdout)
    return _with_holdout(
        plan,
        rows,
        encoder.encode_table(holdout),
        target,
        weights,
        split.holdout_groups,
        np.flatnonzero(split.holdout),
        dataset,
    )


def _read_and_split(
    plan: Plan, dataset: DatasetReader, control: Control
) -> tuple[pa.Table, pa.Table, TrainTestSplit]:
    """Return the training rows and the holdout. Each column is freed once split, so none is held twice."""
    table = dataset.read([*plan.features, *plan.split_columns], control)
    split = split_rows(plan, table, dataset.columns, plan.features)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    del table
    release_memory_if_large(dataset)
    names, parts = list(columns), [np.flatnonzero(rows) for rows in (split.training, split.holdout)]

    def split_column(name: str) -> list[Column]:
        column = columns.pop(name)
        return [column if len(rows) == len(column) else column.take(rows) for rows in parts]

    training, holdout = zip(*control.map(split_column, names), strict=True)
    return pa.table(list(training), names), pa.table(list(holdout), names), split


def release_memory_if_large(dataset: DatasetReader) -> None:
    """Return freed memory to the system, but only for a large dataset: getting it back takes time."""
    if dataset.n_rows * len(dataset.columns) > MAX_CELLS_IN_MEMORY:
        release_memory()


def _memory_map_if_large(plan: Plan, data: TrainingSet, dataset: DatasetReader) -> TrainingSet:
    """Move a large table's features to a file, if the learner reads them only to bin them."""
    n_cells = max(data.n_rows, dataset.n_rows) * data.n_features
    if not plan.learner.fits_on_bins or n_cells <= MAX_CELLS_IN_MEMORY:
        return data
    return replace(data, columns=MappedColumns(data.columns))


def _with_holdout(
    plan: Plan,
    rows: LoadedRows,
    encoded: Encoded,
    target: FloatArray,
    weights: FloatArray,
    groups: IntArray | None,
    positions: NDArray[np.intp],
    dataset: DatasetReader,
) -> LoadedRows:
    """Return `rows` with a holdout of the encoded rows that have a known target and a positive weight."""
    known = ~np.isnan(target) & (weights > 0)
    columns = [
        np.nan_to_num(values[known], nan=-1).astype(np.int32) if n_categories else values[known]
        for values, n_categories in zip(encoded.matrix.T, rows.training.n_categories, strict=True)
    ]
    holdout = replace(
        rows.training,
        columns=columns,
        target=target[known],
        weights=weights[known],
        groups=take_groups(groups, known),
    )
    return rows._replace(
        holdout=_memory_map_if_large(plan, holdout, dataset),
        unusual_in_holdout=rows.usual_inputs.mark_unusual(encoded)[known],
        holdout_positions=positions[known],
    )


def hash_seen_rows(rows: LoadedRows) -> SeenRows:
    """Return the hashes by which the training rows and the holdout can be found in another dataset."""
    coincidence = coincidence_probability(chain(rows.training.columns, [rows.training.target]))
    return SeenRows(_hashes(rows.training), _hashes(rows.holdout), coincidence)


def _hashes(data: TrainingSet | None) -> RowHashes:
    return hash_rows(data.columns, data.target) if data else np.empty(0, np.uint64)


def _overlap_notices(n_trained: int, n_rows: int) -> list[Notice]:
    message = (
        f"The model was trained on {n_trained:,} of the holdout's {n_rows:,} rows, or on their copies, so "
    )
    message += "they are not measured." if n_trained < n_rows else "it has no holdout metrics."
    return [Notice("holdout_overlaps_training", "holdout", message)] if n_trained else []
