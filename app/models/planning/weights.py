"""Row weights, which say how much of the population each row stands for."""

import numpy as np
import pyarrow as pa

from app.engine.arrays import BoolArray, FloatArray
from app.errors import Fault, InvalidInput, Notice
from app.models.dataset_reader import DatasetReader
from app.models.results import Metrics
from app.models.tables import ModelRecord
from app.tabular.names import group_names, name_key, resolve_column
from app.tabular.table import Column, column_numbers, column_type
from app.tabular.values.labels import quoted

# Beyond these, sums of squared weights lose the lighter rows or overflow.
_MIN_WEIGHT, _MAX_WEIGHT = 1e-15, 1e15


def row_weights(weight_column: str | None, table: pa.Table) -> FloatArray:
    """Return the weight of each row of a table from the model's own dataset."""
    if weight_column is None:
        return np.ones(table.num_rows)
    return column_numbers(table[weight_column]).copy()


def find_weight_column(weight_column: str | None, dataset: DatasetReader, field: str) -> str | None:
    """Return another dataset's own name for a model's weight column, or None if it has no such column."""
    if weight_column is None or name_key(weight_column) not in group_names(dataset.columns):
        return None
    return resolve_column(weight_column, dataset.columns, field)


def read_weights(
    weight_column: str | None, dataset: DatasetReader, usable: BoolArray, field: str = "holdout.dataset_id"
) -> FloatArray:
    """Return the weight of each row of another dataset, or 1 for each if it lacks that column.

    `field` is the part of the request that names the dataset.
    """
    name = find_weight_column(weight_column, dataset, field)
    if name is None:
        return np.ones(dataset.n_rows)
    try:
        weights = parse_weights(name, dataset.read([name])[name], usable)
    except InvalidInput as problem:
        message = f"In the dataset of `{field}`: {problem.detail}"
        raise InvalidInput(message, [Fault(problem.errors[0].row, field, message)]) from None
    if not np.any(weights[usable]):
        message = f"In the dataset of `{field}`, the weight in {quoted(name)} is 0 in every row."
        raise InvalidInput.at(field, f"{message} Give weights above 0, or choose another dataset.")
    return weights


def check_weights(
    weight_column: str | None, dataset: DatasetReader, usable: BoolArray, field: str
) -> list[Notice]:
    """Return the notice for another dataset that lacks the weight column. Unusable weights are a 422."""
    if weight_column is None or find_weight_column(weight_column, dataset, field):
        read_weights(weight_column, dataset, usable, field)
        return []
    message = (
        f"The dataset of `{field}` has no column {quoted(weight_column)}, so each of its rows counts once. "
        "If it is a weighted sample too, add that column."
    )
    return [Notice("no_weights", weight_column, message)]


def unweighted_notices(record: ModelRecord) -> list[Notice]:
    """Return the notice for a weighted model from a release that kept no weights beside its scores."""
    if (weight_column := record.plan["weight_column"]) is None or record.findings is None:
        return []
    blocks = [block for _, block in Metrics.model_validate(record.findings["metrics"]) if block]
    if all("weighted" in block.model_fields_set for block in blocks):
        return []
    message = (
        f"The model's metrics, curves and bands ignore {quoted(weight_column)} and count every row once, "
        "as Leafpath 0.1.0 measured them. For weighted ones, train it again or evaluate it on its dataset."
    )
    return [Notice("unweighted_metrics", weight_column, message)]


def parse_weights(name: str, column: Column, usable: BoolArray) -> FloatArray:
    """Return a column of weights as numbers, or raise a 422 if a `usable` row has an invalid one."""
    if column_type(column) != "numeric":
        message = f"The weights in {quoted(name)} are not numbers. Correct them, or use a numeric column."
        raise InvalidInput.at("weight_column", message)
    weights = column_numbers(column)
    faults = {
        "blank": np.isnan(weights),
        "negative": weights < 0,
        "out of range": (weights > _MAX_WEIGHT) | ((weights > 0) & (weights < _MIN_WEIGHT)),
    }
    for what, is_wrong in faults.items():
        if len(rows := np.flatnonzero(is_wrong & usable)):
            message = (
                f"The weight in {quoted(name)} is {what} in {len(rows):,} of the rows, "
                f"first in row {rows[0]}. Give each row a weight from {_MIN_WEIGHT:g} to {_MAX_WEIGHT:g}, "
                "or 0 to leave it out."
            )
            raise InvalidInput(message, [Fault(int(rows[0]), "weight_column", message)])
    return weights
