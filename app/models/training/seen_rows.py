"""Which rows of a dataset a model was trained on.

While the model's own dataset exists, rows are traced to it by all the columns that the two share, ids
included. Without it, they are recognised by the fingerprints of their features and target.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.stats.duplicates import find_copies
from app.engine.stats.metrics import Counts
from app.engine.stats.overlap import NO_MATCH, exceeds_own_repeats, find_distinctive, match_rows
from app.engine.stats.row_hashes import RowHashes, SeenRows, coincidence_probability, hash_rows
from app.errors import InvalidInput
from app.models.dataset_reader import DatasetReader
from app.models.planning.grouping import ComparableColumns, column_groups
from app.models.planning.holdout import split_rows
from app.models.planning.plan import Plan, read_group_column
from app.tabular.encoding.encoded import Encoded
from app.tabular.names import name_key, resolve_column
from app.tabular.table import Column, column_numbers, column_type

# The most varied columns are enough to tell rows apart.
_MOST_COMPARED = 32
# An id is the same row's in two datasets if this share of the rows that have it agree in all else.
_LEAST_AGREEMENT = 0.9
_FEW_COPIES = 5


class Recognised(NamedTuple):
    """A dataset's rows beside a model's training rows."""

    fingerprints: RowHashes
    is_copy: BoolArray
    """The row has a training row's features, and they are too rare for that to be chance."""


def recognise_rows(training: RowHashes, encoded: Encoded, target: FloatArray, n_classes: int) -> Recognised:
    """Return the rows beside the sorted `training` rows. Of two classes, a row may have changed its own."""

    def is_among(prints: RowHashes) -> BoolArray:
        return np.asarray(training[np.searchsorted(training, prints) % len(training)] == prints)

    columns = np.ascontiguousarray(encoded.matrix.T)
    prints = hash_rows(columns, target)
    matches = is_among(prints)
    if n_classes == 2:
        matches |= is_among(hash_rows(columns, 1 - target))
    if matches.any():
        kinds = (feature.kind for feature in encoded.features)
        # A few copies of a row must not make its own values look common.
        _, firsts, row_kinds, sizes = np.unique(
            prints, return_index=True, return_inverse=True, return_counts=True
        )
        stand_ins = np.where(sizes[row_kinds] <= _FEW_COPIES, firsts[row_kinds], np.arange(len(prints)))
        rows, places = np.unique(stand_ins, return_inverse=True)
        numbers = (each[rows] for each, kind in zip(columns, kinds, strict=True) if kind != "categorical")
        matches &= find_distinctive(numbers, matches[rows], len(training))[places]
    return Recognised(prints, matches)


def find_training_rows(
    plan: Plan,
    seen: SeenRows,
    own: DatasetReader | None,
    source: DatasetReader,
    rows: Recognised,
    usable: BoolArray,
) -> BoolArray:
    """Return which `usable` rows of `source` are training rows, copies of those, or of the same customers.

    `own` is the dataset that the model was trained on, unless it has been deleted.
    """
    prints, is_copy = rows.fingerprints[usable], rows.is_copy[usable]
    found, is_match = np.zeros(source.n_rows, np.bool_), np.isin(prints, seen.training)
    if not (is_match.any() or is_copy.any()):
        return found
    traced = _trace(plan, seen, own, source, prints, usable)
    if traced is not None:
        found[usable] = traced.is_trained
        if traced.is_complete:
            return found
    if exceeds_own_repeats(seen.training, int(is_match.sum()), len(prints)):
        found[usable] |= is_copy
    if found.any() and (customers := read_group_column(plan, source)) is not None:
        found = _with_groups(found, column_groups(customers))
    if traced is None:
        found[usable] |= _match_fingerprints(plan, seen, prints)
    if found.any():
        found[usable] = _with_groups(found[usable], group_copies([plan], source, usable))
    return found & usable


def is_own_file(plan: Plan, source: DatasetReader) -> bool:
    """Return whether `source` is the model's own dataset, or the same file uploaded again."""
    is_same = (source.summary.sha256, source.n_rows) == (plan.dataset.sha256, plan.dataset.rows)
    return is_same and source.columns.keys() >= {*plan.features, *plan.split_columns}


def group_copies(
    plans: Sequence[Plan], source: DatasetReader, usable: BoolArray, customers: IntArray | None = None
) -> IntArray | None:
    """Return a group for each `usable` row, which it shares with its copies in all the plans' features."""
    features = dict.fromkeys(resolve_column(name, source.columns) for plan in plans for name in plan.features)
    names = sorted(features, key=lambda name: -source.columns[name].distinct)
    if source.columns[names[0]].distinct == source.n_rows:
        return None
    columns, target = (
        ComparableColumns(source.read(names), names, usable),
        plans[0].signature.read_target(source),
    )
    return find_copies(columns, target[usable], bool(plans[0].classes), customers)


class _Traced(NamedTuple):
    is_trained: BoolArray
    is_complete: bool
    """Every row was found in the model's own dataset."""


def _trace(
    plan: Plan,
    seen: SeenRows,
    own: DatasetReader | None,
    source: DatasetReader,
    prints: RowHashes,
    usable: BoolArray,
) -> _Traced | None:
    """Return each usable row's part in the model's own dataset, or None if the rows can't be found there."""
    if is_own_file(plan, source):
        own, positions = source, np.flatnonzero(usable)
    elif own is None or np.all((positions := _find_positions(plan, own, source, usable)) == NO_MATCH):
        return None
    table = own.read([*plan.features, *plan.split_columns])
    try:
        division = split_rows(plan, table, own.columns, plan.features)
    except InvalidInput:  # the same file, read with other options
        return None
    is_found = positions != NO_MATCH
    for part, stored in (division.training, seen.training), (division.holdout, seen.holdout):
        if not np.isin(prints[is_found & part[positions]], stored).all():
            return None
    is_trained = division.training.copy()
    if plan.holdout and plan.holdout.column:  # later rows that are not held out belong to a training row
        is_trained |= ~division.holdout & np.asarray(table[plan.holdout.column].is_valid())
    if not plan.group_copies:
        used = division.training | division.holdout
        is_trained[used] = _with_groups(is_trained[used], group_copies([plan], own, used))
    return _Traced(is_found & is_trained[positions], bool(is_found.all()))


def _find_positions(plan: Plan, own: DatasetReader, source: DatasetReader, usable: BoolArray) -> Counts:
    """Return the position in `own` of each usable row of `source`, or `NO_MATCH`."""
    theirs = {(name_key(name), column.type): name for name, column in source.columns.items()}
    shared = {
        name: theirs[key]
        for name, each in own.columns.items()
        if (key := (name_key(name), each.type)) in theirs
    }
    names = sorted(shared, key=lambda name: (name != plan.target, -own.columns[name].distinct))[
        :_MOST_COMPARED
    ]
    if not names:
        return np.full(np.count_nonzero(usable), NO_MATCH)
    ours, others = own.read(names), source.read(shared[name] for name in names).filter(usable)
    columns = {name: _as_numbers(ours[name], others[shared[name]]) for name in names}

    def fingerprints(chosen: Sequence[str]) -> list[RowHashes]:
        prints = hash_rows((columns[name] for name in chosen), np.zeros(own.n_rows + others.num_rows))
        return np.split(prints, [own.n_rows])

    def count_matches(chosen: Sequence[str]) -> int:
        originals, rows = fingerprints(chosen)
        return int(np.isin(rows, originals).sum())

    # Row numbers start again in each file, so an id that goes with other values there is not compared.
    ids = [name for name in names if own.columns[name].identifier or own.columns[name].distinct == own.n_rows]
    plain = [name for name in names if name not in ids]
    chosen = plain + [
        name for name in ids if count_matches([name, *plain]) >= _LEAST_AGREEMENT * count_matches([name])
    ]
    coincidence = coincidence_probability(columns[name][: own.n_rows] for name in chosen)
    originals, rows = fingerprints(chosen)
    return match_rows(originals, rows, coincidence, seed=0)


def _as_numbers(first: Column, second: Column) -> FloatArray:
    """Return two columns of one type end to end, with the same number for the same value."""
    if column_type(first) in ("numeric", "date"):
        return np.append(column_numbers(first), column_numbers(second))
    words = pa.chunked_array([*first.cast(pa.large_string()).chunks, *second.cast(pa.large_string()).chunks])
    return column_numbers(pc.index_in(words, pc.unique(words)))


def _match_fingerprints(plan: Plan, seen: SeenRows, prints: RowHashes) -> BoolArray:
    """Return the rows that are copied from the training rows, as far as the stored fingerprints tell."""
    is_separate = bool(plan.holdout and plan.holdout.dataset_id)
    originals = seen.training if is_separate else np.append(seen.training, seen.holdout)
    for part, is_trained in (seen.training, True), (seen.holdout, False):
        if np.array_equal(np.sort(part), np.sort(prints)):
            return np.full(len(prints), is_trained)
    positions = match_rows(originals, prints, seen.coincidence, plan.seed)
    return np.asarray((positions != NO_MATCH) & (positions < len(seen.training)))


def _with_groups(chosen: BoolArray, groups: IntArray | None) -> BoolArray:
    """Return the chosen rows, and all that share a group with one."""
    return chosen if groups is None else np.isin(groups, groups[chosen])
