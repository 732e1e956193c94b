"""The search for a model's training rows in a dataset.

While the model's original dataset exists, rows are traced to it by all the columns that the two datasets
share, including ids. Without it, rows are matched by the hashes of their features and target.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.stats.duplicates import find_copies
from app.engine.stats.metrics import Counts
from app.engine.stats.overlap import NO_MATCH, exceeds_own_repeats, find_distinctive, match_rows
from app.engine.stats.row_hashes import RowHashes, SeenRows, coincidence_probability, hash_rows
from app.errors import InvalidInput
from app.models.dataset_reader import DatasetReader
from app.models.importing.schemas import ImportPlan
from app.models.planning.grouping import ComparableColumns, column_groups
from app.models.planning.holdout import split_rows
from app.models.planning.plan import Plan, read_group_column
from app.models.training.refreshed_rows import as_comparable, find_refreshed_rows, shared_columns
from app.tabular.encoding.encoded import Encoded
from app.tabular.names import resolve_column

# The most varied columns are enough to tell rows apart.
_MAX_COMPARED_COLUMNS = 32
# An id column names the same rows in two datasets if this share of its matches agree in all other columns.
_MIN_ID_AGREEMENT = 0.9
_MAX_COLLAPSED_COPIES = 5


class HashedRows(NamedTuple):
    """The hashes of a dataset's rows, and which of the rows are certainly copies of training rows."""

    hashes: RowHashes
    is_copy: BoolArray
    """Whether each row has a training row's features, and those are too distinctive for that to be chance."""


def hash_and_match(training: RowHashes, encoded: Encoded, target: FloatArray, n_classes: int) -> HashedRows:
    """Hash the rows, and look them up in the sorted hashes of the `training` rows.

    With two classes, a row also matches if its class has changed since training.
    """

    def is_among(hashes: RowHashes) -> BoolArray:
        return np.asarray(training[np.searchsorted(training, hashes) % len(training)] == hashes)

    columns = np.ascontiguousarray(encoded.matrix.T)
    hashes = hash_rows(columns, target)
    matches = is_among(hashes)
    if n_classes == 2:
        matches |= is_among(hash_rows(columns, 1 - target))
    if matches.any():
        kinds = (feature.kind for feature in encoded.features)
        # A few copies of a row must not make its own values look common.
        _, firsts, distinct_index, sizes = np.unique(
            hashes, return_index=True, return_inverse=True, return_counts=True
        )
        representatives = np.where(
            sizes[distinct_index] <= _MAX_COLLAPSED_COPIES, firsts[distinct_index], np.arange(len(hashes))
        )
        rows, positions = np.unique(representatives, return_inverse=True)
        numbers = (each[rows] for each, kind in zip(columns, kinds, strict=True) if kind != "categorical")
        matches &= find_distinctive(numbers, matches[rows], len(training))[positions]
    return HashedRows(hashes, matches)


def find_training_rows(
    plan: Plan,
    seen: SeenRows,
    original: DatasetReader | None,
    dataset: DatasetReader,
    rows: HashedRows,
    usable: BoolArray,
) -> BoolArray:
    """Return which `usable` rows of `dataset` are training rows, their copies, or of the same customers.

    `original` is the dataset that the model was trained on, or None if that has been deleted.
    """
    found = _find_by_values(plan, seen, original, dataset, rows, usable)
    if original is None or is_own_file(plan, dataset):
        return found
    return found | (find_refreshed_rows(plan, len(seen.training), original, dataset) & usable)


def _find_by_values(
    plan: Plan,
    seen: SeenRows,
    original: DatasetReader | None,
    dataset: DatasetReader,
    rows: HashedRows,
    usable: BoolArray,
) -> BoolArray:
    """Return the rows that `find_training_rows` can tell by their unchanged values."""
    hashes, is_copy = rows.hashes[usable], rows.is_copy[usable]
    found, is_match = np.zeros(dataset.n_rows, np.bool_), np.isin(hashes, seen.training)
    if not (is_match.any() or is_copy.any()):
        return found
    traced = _trace_to_original(plan, seen, original, dataset, hashes, usable)
    if traced is not None:
        found[usable] = traced.is_trained
        if traced.is_complete:
            return found
    if exceeds_own_repeats(seen.training, int(is_match.sum()), len(hashes)):
        found[usable] |= is_copy
    if found.any() and (customers := read_group_column(plan, dataset)) is not None:
        found = _extend_to_groups(found, column_groups(customers))
    if traced is None:
        found[usable] |= _match_hashes(plan, seen, hashes)
    if found.any():
        found[usable] = _extend_to_groups(found[usable], group_copies([plan], dataset, usable))
    return found & usable


def is_own_file(plan: Plan, dataset: DatasetReader) -> bool:
    """Return whether `dataset` is the model's original dataset, or the same file uploaded again."""
    is_same = (dataset.summary.sha256, dataset.n_rows) == (plan.dataset.sha256, plan.dataset.rows)
    return is_same and dataset.columns.keys() >= {*plan.features, *plan.split_columns}


def group_copies(
    plans: Sequence[Plan | ImportPlan],
    dataset: DatasetReader,
    usable: BoolArray,
    customers: IntArray | None = None,
) -> IntArray | None:
    """Return a group for each `usable` row, which it shares with its copies in all the plans' features."""
    features = dict.fromkeys(
        resolve_column(name, dataset.columns) for plan in plans for name in plan.features
    )
    names = sorted(features, key=lambda name: -dataset.columns[name].distinct)
    if dataset.columns[names[0]].distinct == dataset.n_rows:
        return None
    columns = ComparableColumns(dataset.read(names), names, usable)
    target = plans[0].signature.read_target(dataset)
    return find_copies(columns, target[usable], bool(plans[0].classes), customers)


class _TracedRows(NamedTuple):
    is_trained: BoolArray
    is_complete: bool
    """Whether every row was found in the model's original dataset."""


def _trace_to_original(
    plan: Plan,
    seen: SeenRows,
    original: DatasetReader | None,
    dataset: DatasetReader,
    hashes: RowHashes,
    usable: BoolArray,
) -> _TracedRows | None:
    """Return whether each usable row was trained on, or None if the original dataset can't tell."""
    if is_own_file(plan, dataset):
        original, positions = dataset, np.flatnonzero(usable)
    elif original is None or np.all(
        (positions := _find_positions(plan, original, dataset, usable)) == NO_MATCH
    ):
        return None
    table = original.read([*plan.features, *plan.split_columns])
    try:
        split = split_rows(plan, table, original.columns, plan.features)
    except InvalidInput:  # the same file, read with other options
        return None
    is_found = positions != NO_MATCH
    for part, stored in (split.training, seen.training), (split.holdout, seen.holdout):
        if not np.isin(hashes[is_found & part[positions]], stored).all():
            return None
    is_trained = split.training.copy()
    if plan.holdout and plan.holdout.column:  # later rows that are not held out belong to a training row
        is_trained |= ~split.holdout & np.asarray(table[plan.holdout.column].is_valid())
    if not plan.group_copies:
        used = split.training | split.holdout
        is_trained[used] = _extend_to_groups(is_trained[used], group_copies([plan], original, used))
    return _TracedRows(is_found & is_trained[positions], bool(is_found.all()))


def _find_positions(plan: Plan, original: DatasetReader, dataset: DatasetReader, usable: BoolArray) -> Counts:
    """Return the position in `original` of each usable row of `dataset`, or `NO_MATCH`."""
    shared = shared_columns(original, dataset)
    ranked = sorted(shared, key=lambda name: (name != plan.target, -original.columns[name].distinct))
    names = ranked[:_MAX_COMPARED_COLUMNS]
    if not names:
        return np.full(np.count_nonzero(usable), NO_MATCH)
    original_table, table = original.read(names), dataset.read(shared[name] for name in names).filter(usable)
    columns = {name: as_comparable(original_table[name], table[shared[name]]) for name in names}

    def hash_both(chosen: Sequence[str]) -> list[RowHashes]:
        hashes = hash_rows((columns[name] for name in chosen), np.zeros(original.n_rows + table.num_rows))
        return np.split(hashes, [original.n_rows])

    def count_matches(chosen: Sequence[str]) -> int:
        originals, rows = hash_both(chosen)
        return int(np.isin(rows, originals).sum())

    # Row numbers restart in each file, so an id is compared only if its matches agree in the other columns.
    ids = [
        name
        for name in names
        if original.columns[name].identifier or original.columns[name].distinct == original.n_rows
    ]
    other_names = [name for name in names if name not in ids]
    chosen = other_names + [
        name
        for name in ids
        if count_matches([name, *other_names]) >= _MIN_ID_AGREEMENT * count_matches([name])
    ]
    coincidence = coincidence_probability(columns[name][: original.n_rows] for name in chosen)
    originals, rows = hash_both(chosen)
    return match_rows(originals, rows, coincidence, seed=0)


def _match_hashes(plan: Plan, seen: SeenRows, hashes: RowHashes) -> BoolArray:
    """Return which rows are copied from the training rows, as far as the stored hashes can tell."""
    is_separate = bool(plan.holdout and plan.holdout.dataset_id)
    originals = seen.training if is_separate else np.append(seen.training, seen.holdout)
    for part, is_trained in (seen.training, True), (seen.holdout, False):
        if np.array_equal(np.sort(part), np.sort(hashes)):
            return np.full(len(hashes), is_trained)
    positions = match_rows(originals, hashes, seen.coincidence, plan.seed)
    return np.asarray((positions != NO_MATCH) & (positions < len(seen.training)))


def _extend_to_groups(chosen: BoolArray, groups: IntArray | None) -> BoolArray:
    """Return the chosen rows, and all that share a group with one."""
    return chosen if groups is None else np.isin(groups, groups[chosen])
