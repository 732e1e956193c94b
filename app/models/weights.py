"""Row weights, which say how much of the population each row stands for."""

import numpy as np
import pyarrow as pa

from app.engine.jit import Flags, Floats
from app.errors import Fault, InvalidInput
from app.models.source import Source
from app.tabular.labels import quoted
from app.tabular.table import Column, column_numbers, column_type

# Beyond these, sums of squared weights lose the lighter rows or overflow.
_LIGHTEST, _HEAVIEST = 1e-15, 1e15


def row_weights(weight_column: str | None, table: pa.Table) -> Floats:
    """The weight of each row of a table of the model's own dataset."""
    if weight_column is None:
        return np.ones(table.num_rows)
    return column_numbers(table[weight_column]).copy()


def read_weights(weight_column: str | None, source: Source, usable: Flags) -> Floats:
    """The weight of each row of another dataset. Without that column, its rows count once each."""
    if weight_column is None or weight_column not in source.columns:
        return np.ones(source.n_rows)
    return checked_weights(weight_column, source.read([weight_column])[weight_column], usable)


def checked_weights(name: str, column: Column, usable: Flags) -> Floats:
    """A column of weights as numbers, or a 422 if one of the `usable` rows has none that can be used."""
    if column_type(column) != "numeric":
        message = f"The weights in {quoted(name)} are not numbers. Choose a numeric column."
        raise InvalidInput.at("weight_column", message)
    weights = column_numbers(column)
    faults = {
        "blank": np.isnan(weights),
        "negative": weights < 0,
        "out of range": (weights > _HEAVIEST) | ((weights > 0) & (weights < _LIGHTEST)),
    }
    for what, is_wrong in faults.items():
        if len(rows := np.flatnonzero(is_wrong & usable)):
            message = (
                f"The weight in {quoted(name)} is {what} in {len(rows):,} of the rows, "
                f"first in row {rows[0]}. Give each row a weight from {_LIGHTEST:g} to {_HEAVIEST:g}, "
                "or 0 to leave it out."
            )
            raise InvalidInput(message, [Fault(int(rows[0]), "weight_column", message)])
    return weights
