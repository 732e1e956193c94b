"""DataFrames as the tables that the server takes and gives."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import IO, Any

from leafpath.values import refuse_repeated, to_json

_PARQUET_MAGIC = b"PAR1"
_INSTALL = "Install the client with its extra `pandas`, or install pandas and pyarrow."
# The columns of a CSV of results that hold the caller's own codes, where 007 is not 7.
_TEXT_COLUMNS = ("id", "decision_id", "reference", "deployment", "grade")


def import_pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise ImportError(f"This call needs pandas. {_INSTALL}") from None
    return pandas


def columns_of(frame: Any) -> dict[str, Any]:
    """Return the frame's columns by name, after the levels of its index that have a name."""
    if frame.columns.nlevels > 1:
        raise ValueError("The DataFrame's columns have several levels. Give each column one name.")
    names = list(map(str, frame.columns))
    refuse_repeated(names, "The DataFrame", "column")
    levels = {
        str(name): frame.index.get_level_values(level).to_series(index=frame.index)
        for level, name in enumerate(frame.index.names)
        if name is not None and str(name) not in names
    }
    return levels | {name: column for name, (_, column) in zip(names, frame.items(), strict=True)}


def choose_columns(frame: Any, names: Iterable[Any], purpose: str) -> dict[str, Any]:
    """Return some of the frame's columns or index levels, or raise a ValueError for one that it lacks."""
    columns, chosen = columns_of(frame), list(map(str, names))
    for name in chosen:
        if name not in columns:
            raise ValueError(f"The DataFrame has no column {name!r} {purpose}.{suggest(name, columns)}")
    return {name: columns[name] for name in chosen}


def suggest(name: str, names: Iterable[str]) -> str:
    """Return a sentence, after a space, that names the nearest of `names`. If none is near, return ""."""
    return "".join(f" Is it {near!r}?" for near in get_close_matches(name, list(names), n=1))


def to_values(column: Any) -> list[Any]:
    """Return a column as JSON values, converting each distinct value once."""
    import numpy as np

    values: list[Any]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub":
        values = column.tolist()
    elif column.dtype == object:  # factorizing would take True for 1
        values = list(map(to_json, column.tolist()))
    else:
        codes, distinct = column.factorize()
        values = np.array([*map(to_json, np.asarray(distinct)), None], object)[codes].tolist()
    return values


def to_rows(frame: Any) -> list[dict[str, Any]]:
    """Return each row as a JSON object. Unlike `iterrows`, this leaves an integer beside a float exact."""
    columns = columns_of(frame)
    return [
        dict(zip(columns, row, strict=True)) for row in zip(*map(to_values, columns.values()), strict=True)
    ]


def write_parquet(frame: Any, file: IO[bytes]) -> dict[str, Any]:
    """Write the frame, and return the options of an upload that keep its rows and its categories."""
    pandas = import_pandas()
    try:
        import pyarrow
    except ImportError:
        raise ImportError(f"Uploading a DataFrame needs pyarrow. {_INSTALL}") from None
    columns = columns_of(frame)
    table = pandas.DataFrame({name: _storable(column, pyarrow).array for name, column in columns.items()})
    if levels := list(columns)[: len(columns) - frame.shape[1]]:
        table = table.set_index(levels)
    table.to_parquet(file, index=bool(levels))
    # Parquet itself marks only categories that are text.
    types = {name: "categorical" for name, column in columns.items() if column.dtype == "category"}
    return {"keep_all_rows": True, "types": types}


def _storable(column: Any, pyarrow: Any) -> Any:
    """Return the column in a form that the server reads from Parquet as it reads `to_values` from JSON."""
    pandas = import_pandas()
    if column.dtype == "category":
        categories = column.cat.categories.to_series()
        if (stored := _storable(categories, pyarrow)) is not categories:
            return column.cat.rename_categories(stored.tolist())
    elif column.dtype == object or isinstance(column.dtype, pandas.IntervalDtype | pandas.SparseDtype):
        try:
            is_plain = column.dtype == object and not isinstance(
                pyarrow.array(column).type, pyarrow.ExtensionType
            )
        except (pyarrow.ArrowException, OverflowError):  # numbers among words, or ids of over 64 bits
            is_plain = False
        if not is_plain:
            texts = [
                value if isinstance(value, str | None) else json.dumps(value) for value in to_values(column)
            ]
            return pandas.Series(texts, dtype="string")
    return column


def is_parquet(file: IO[bytes]) -> bool:
    start = file.read(len(_PARQUET_MAGIC))
    file.seek(0)
    return start == _PARQUET_MAGIC


def read_table(file: IO[bytes], media_type: str) -> Any:
    pandas = import_pandas()
    if is_parquet(file):
        return pandas.read_parquet(file)
    if media_type == "text/csv":
        text = dict.fromkeys(_TEXT_COLUMNS, str)
        return pandas.read_csv(file, dtype=text, keep_default_na=False, na_values=[""])
    if media_type == "application/jsonl":
        return pandas.json_normalize(list(map(json.loads, file)))
    raise TypeError(
        f"A file of the type {media_type} is not a table of results. For a dataset, use `read_dataset`."
    )


def apply_types(frame: Any, types: Mapping[str, str]) -> Any:
    """Return the frame with the dtypes that stand for the server's types of column."""
    pandas = import_pandas()
    for name in types.keys() & set(frame.columns):
        if types[name] == "date":
            frame[name] = pandas.to_datetime(frame[name], format="ISO8601")
        elif dtype := {"categorical": "category", "numeric": "float64"}.get(types[name]):
            frame[name] = frame[name].astype(dtype)
    return frame


def prepend_columns(kept: Mapping[str, Any], results: Any) -> Any:
    """Insert the kept columns before the results. One whose name is taken gets the prefix `input_`."""
    for position, (name, column) in enumerate(kept.items()):
        while name in results.columns:
            name = f"input_{name}"
        results.insert(position, name, column.array)
    return results
