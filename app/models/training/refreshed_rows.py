"""The search, by id, for training rows whose values have changed, as in a later export of the same loans."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.engine.arrays import BoolArray, FloatArray
from app.engine.stats.metrics import Counts
from app.errors import InvalidInput
from app.models.dataset_reader import DatasetReader
from app.models.planning.holdout import split_rows
from app.models.planning.plan import Plan
from app.tabular.names import name_key
from app.tabular.table import Column, column_numbers, column_type

_MIN_MATCHES = 10
_MAX_CHECKED_COLUMNS = 16
# Row numbers restart in each file. So an id names the same rows in two datasets only if its matches mostly
# agree in columns whose values would, taken together, agree by chance at most this often.
_MIN_AGREEMENT, _MAX_CHANCE = 0.5, 0.01
_MAX_CHANCE_PER_COLUMN = 0.25


def find_refreshed_rows(
    plan: Plan, n_training: int, original: DatasetReader, dataset: DatasetReader
) -> BoolArray:
    """Return which rows of `dataset` have the id of a row of `original` that the model was trained on."""
    shared, found = shared_columns(original, dataset), np.zeros(dataset.n_rows, np.bool_)
    others = sorted(
        (name for name in shared if not original.columns[name].identifier and name != plan.target),
        key=lambda name: -original.columns[name].distinct,
    )[:_MAX_CHECKED_COLUMNS]
    for name, profile in original.columns.items():
        is_key = profile.distinct == original.n_rows - profile.missing or name == plan.group_column
        if not (profile.identifier and is_key and name in shared and others):
            continue
        ids = as_comparable(original.read([name])[name], dataset.read([shared[name]])[shared[name]])
        known, given = np.split(ids, [original.n_rows])
        order = np.argsort(known)
        positions = order[np.searchsorted(known, given, sorter=order) % len(known)]
        rows = np.flatnonzero(known[positions] == given)
        if len(rows) < _MIN_MATCHES:
            continue
        ours, theirs = original.read(others), dataset.read(shared[each] for each in others)
        if _are_same_rows(ours.take(positions[rows]), theirs.take(rows)):
            found |= np.isin(given, known[_training_rows(plan, n_training, original)])
    return found


def shared_columns(original: DatasetReader, dataset: DatasetReader) -> dict[str, str]:
    """Return the name in `dataset` of each column of `original` that it has too, with the same type."""
    by_key = {(name_key(name), column.type): name for name, column in dataset.columns.items()}
    return {
        name: by_key[key]
        for name, each in original.columns.items()
        if (key := (name_key(name), each.type)) in by_key
    }


def as_comparable(first: Column, second: Column) -> FloatArray:
    """Return two columns of one type, concatenated, with the same number for the same value."""
    if column_type(first) in ("numeric", "date"):
        return np.append(column_numbers(first), column_numbers(second))
    texts = pa.chunked_array([*first.cast(pa.large_string()).chunks, *second.cast(pa.large_string()).chunks])
    return column_numbers(pc.index_in(texts, pc.unique(texts)))


def _are_same_rows(first: pa.Table, second: pa.Table) -> bool:
    """Return whether two tables agree, row by row, in values that chance would not make agree."""
    chance = 1.0
    for pair in zip(first.columns, second.columns, strict=True):
        ours, theirs = np.split(as_comparable(*pair), 2)
        shares = np.unique(ours, return_counts=True)[1] / len(ours)
        by_chance = float(np.sum(shares**2))
        if np.mean(ours == theirs) >= _MIN_AGREEMENT and by_chance <= _MAX_CHANCE_PER_COLUMN:
            chance *= by_chance
    return chance <= _MAX_CHANCE


def _training_rows(plan: Plan, n_training: int, original: DatasetReader) -> Counts:
    """Return the positions of the training rows. If the split can't be repeated, they are all the rows."""
    table = original.read([*plan.features, *plan.split_columns])
    try:
        rows = np.flatnonzero(split_rows(plan, table, original.columns, plan.features).training)
    except InvalidInput:
        return np.arange(original.n_rows)
    return rows if len(rows) == n_training else np.arange(original.n_rows)
