"""The rows of a raw export that a model is about, and their classes: a request's `where` and `target_map`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field

from app.engine.arrays import BoolArray
from app.errors import InvalidInput, Notice
from app.models.dataset_reader import DatasetReader
from app.models.planning.features import MAX_CATEGORIES
from app.models.planning.request import TargetMap
from app.schemas import RequestBody
from app.tabular.conditions import BoundCondition, Condition, encode_column
from app.tabular.encoding.feature import Feature
from app.tabular.names import resolve_column
from app.tabular.table import Column, column_labels
from app.tabular.values.column_format import BadValue
from app.tabular.values.labels import Scalar, Vocabulary, quoted, written_label

_MAX_NAMED_VALUES = 5


class SelectedRows(NamedTuple):
    """A mask of the rows that a filter keeps, with the notices that count the others."""

    kept: BoolArray
    notices: list[Notice]

    def refuse_if_empty(self, field: str) -> None:
        """Raise a 422 if no row is kept. `field` is the part of the request that names the dataset."""
        if not self.kept.any():
            why = " ".join(notice.message for notice in self.notices)
            raise InvalidInput.at(field, f"No row of the dataset is one that the model is for. {why}")


class RowFilter(RequestBody):
    """A model's `where` and `target_map`, with every column named exactly as in its dataset."""

    target: str
    target_map: TargetMap | None = None
    where: list[Condition] = Field(default_factory=list)
    readings: dict[str, Feature] = Field(default_factory=dict)
    """How each column that the filter tests was read, so that another dataset's is read in the same way."""

    def select(self, table: pa.Table, field: str | None = None) -> SelectedRows:
        """Return the rows that meet `where` and have a value that `target_map` lists.

        The notices are filed under `field`, or else under the setting that left the rows out.
        """
        kept, n_missing = np.ones(table.num_rows, np.bool_), 0
        for condition in self.where:
            bound = condition.bind(self.readings[condition.feature])
            values = encode_column(bound.feature, table[condition.feature])
            holds = bound.holds(values)
            n_missing += int(np.count_nonzero(kept & ~holds & np.isnan(values)))
            kept &= holds
        why = "they do not meet `where`" + (f" ({n_missing:,} for a missing value)" if n_missing else "")
        notices = left_out_notices("filtered_rows", field or "where", int(np.count_nonzero(~kept)), why)
        if self.target_map:
            unmapped = kept & np.asarray(self.target_column(table).is_null())
            why = f"`target_map` does not list {_count_values(table[self.target].filter(unmapped))}"
            notices += left_out_notices("unmapped_target", field or "target_map", int(unmapped.sum()), why)
            kept &= ~unmapped
        return SelectedRows(kept, notices)

    def select_from(self, dataset: DatasetReader, field: str | None = None) -> SelectedRows:
        """Return what `select` does, for another dataset. It is a 422 if that lacks a tested column."""
        if not self.readings:
            return SelectedRows(np.ones(dataset.n_rows, np.bool_), [])
        for name in self.readings.keys() - {self.target}:
            try:
                resolve_column(name, dataset.columns)
            except InvalidInput as problem:
                message = f"The model is for the rows that meet its `where`. {problem.detail}"
                raise InvalidInput.at(field or "dataset_id", message) from None
        return self.select(dataset.read_for(list(self.readings.values())), field)

    def target_column(self, table: pa.Table) -> Column:
        """Return the table's target after `target_map`, with null where that gives no class."""
        if not self.target_map:
            return table[self.target]
        codes = np.full(table.num_rows, -1, np.int32)
        for code, values in enumerate(self.target_map.values()):
            codes[_membership(self.readings[self.target], values).test_column(table[self.target])] = code
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), list(self.target_map))


def left_out_notices(code: str, field: str, count: int, why: str) -> list[Notice]:
    """Return the notice for rows that are left out, or no notice if `count` is 0."""
    rows = "1 row is" if count == 1 else f"{count:,} rows are"
    return [Notice(code, field, f"{rows} left out: {why}.")] if count else []


def resolve_row_filter(
    target: str, target_map: TargetMap | None, where: Sequence[Condition], dataset: DatasetReader
) -> RowFilter:
    """Return the filter under the dataset's own names, or raise a 422 for a name or a value that it lacks."""
    conditions = [
        each.model_copy(update={"feature": resolve_column(each.feature, dataset.columns, f"where.{number}")})
        for number, each in enumerate(where)
    ]
    table = dataset.read([*(each.feature for each in conditions), *([target] if target_map else [])])
    readings = {name: Feature.fit(table[name], dataset.columns[name]) for name in table.column_names}
    for number, condition in enumerate(conditions):
        try:
            condition.check_categories(readings[condition.feature])
            condition.bind(readings[condition.feature])
        except BadValue as error:
            raise InvalidInput.at(f"where.{number}", f"In `where.{number}`: {error}") from None
    if target_map:
        try:
            target_map = _resolve_target_map(target_map, readings[target], table[target])
        except BadValue as error:
            raise InvalidInput.at("target_map", f"In `target_map`: {error}") from None
    # A column of ids is too long to keep in the plan. Its conditions name the values that matter.
    readings = {
        name: each if len(each.categories) <= MAX_CATEGORIES else replace(each, categories=())
        for name, each in readings.items()
    }
    return RowFilter(target=target, target_map=target_map, where=conditions, readings=readings)


def _resolve_target_map(target_map: TargetMap, feature: Feature, column: Column) -> TargetMap:
    """Return the map with canonical class labels, or raise BadValue unless each value has one class."""
    classes = [written_label(name) for name in target_map]
    known = Vocabulary(classes)
    if not all(classes) or known.needs_exact_spelling or len(known.codes) < len(classes):
        raise BadValue("Give each class a name of its own, which differs by more than case or spacing.")
    present, owners = set(np.unique(encode_column(feature, column)).tolist()), dict[float | None, str]()
    for name, values in zip(classes, target_map.values(), strict=True):
        for value in values:
            code = None if value is None else _encode_listed(feature, value, present)
            if owners.setdefault(code, name) != name:
                raise BadValue(f"{quoted(value)} is under both {quoted(owners[code])} and {quoted(name)}.")
    return dict(zip(classes, target_map.values(), strict=True))


def _encode_listed(feature: Feature, value: Scalar, present: set[float]) -> float:
    condition = Condition(feature=feature.name, operator="in", values=[value])
    condition.check_categories(feature)
    code = feature.encode(value)
    if code is None or code != code:
        raise BadValue(f"{quoted(value)} is read as a missing value. To give those a class, list null.")
    if code not in present:
        raise BadValue(f"No row's {quoted(feature.name)} is {quoted(value)}. Take it out.")
    return code


def _membership(feature: Feature, values: Sequence[Scalar | None]) -> BoundCondition:
    """Return the condition that a value is one of `values`, in which None stands for a missing value."""
    if listed := [value for value in values if value is not None]:
        condition = Condition(
            feature=feature.name, operator="in", values=listed, takes_missing=None in values
        )
        return condition.bind(feature)
    return Condition(feature=feature.name, operator="is_missing").bind(feature)


def _count_values(column: Column) -> str:
    """Return the most common values with their counts, as in "'Current' (1,200), a missing value (3)"."""
    labels, codes = column_labels(column)
    counts: Mapping[str, int] = dict(
        zip(["a missing value", *map(quoted, labels)], np.bincount(codes + 1).tolist(), strict=False)
    )
    ranked = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
    named = ", ".join(f"{name} ({counts[name]:,})" for name in ranked[:_MAX_NAMED_VALUES])
    return named + ", and others" * (len(ranked) > _MAX_NAMED_VALUES)
