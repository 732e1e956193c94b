"""The checks of a request's `prepare` steps against the dataset, and their expansion to one column each."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from app.errors import InvalidInput, Notice, suggest
from app.models.dataset_reader import DatasetReader
from app.models.planning.features import resolve_feature
from app.tabular.encoding.feature import Feature
from app.tabular.preparation.fitting import find_missing_markers
from app.tabular.preparation.steps import FillStep, MapStep, MissingStep, PoolStep, Step, by_column
from app.tabular.table import column_labels, column_numbers
from app.tabular.values.column_format import BadValue
from app.tabular.values.labels import Scalar, Vocabulary, label, quoted, written_label
from app.tabular.values.missing import is_missing_word
from app.tabular.values.special_codes import find_special_codes

MAX_STEPS_PER_COLUMN = 20


def resolve_steps(steps: Sequence[Step], features: Sequence[str], dataset: DatasetReader) -> list[Step]:
    """Return one step for each step and column, with exact names, or raise a 422 if a step can't work."""
    resolved, columns, n_steps = (
        list[Step](),
        dict[str, "_NumericColumn | _CategoricalColumn"](),
        Counter[str](),
    )
    known = set(features)
    for number, step in enumerate(steps):
        field = f"prepare.{number}"
        canonical = (
            resolve_feature(name, known, dataset.columns, f"{field}.columns") for name in step.columns
        )
        names = list(dict.fromkeys(canonical))
        n_steps.update(names)
        for name in names:
            if n_steps[name] > MAX_STEPS_PER_COLUMN:
                message = f"{quoted(name)} has more than {MAX_STEPS_PER_COLUMN} steps. Combine some of them."
                raise InvalidInput.at(field, message)
            if name not in columns:
                columns[name] = _open_column(name, dataset)
        try:
            resolved += _resolve_step(step, {name: columns[name] for name in names})
        except BadValue as error:
            raise InvalidInput.at(field, f"In `{field}`: {error}") from None
    return resolved


def mask_special_codes(
    steps: Sequence[Step], monotone: Iterable[str], dataset: DatasetReader
) -> tuple[list[Step], list[Notice]]:
    """Return the steps, preceded by a `missing` step for each monotone feature's special codes, and notices.

    An unconstrained tree gives a special code a leaf of its own. A monotone tree would have to score 99999999
    as the highest income, whereas it may send a missing value either way.
    """
    added, notices, steps_of = list[Step](), list[Notice](), by_column(steps)
    for name in monotone:
        feature = _with_special_codes(name, dataset)
        already_missing = find_missing_markers(feature, steps_of.get(name, []))
        if codes := [
            code for code in feature.spelling.special_codes if feature.encode(code) not in already_missing
        ]:
            added.append(MissingStep(step="missing", columns=[name], values=list(codes)))
            message = (
                f"In {quoted(name)}, {', '.join(map(str, codes))} is taken for a code, which has no place in "
                "the order that `monotone` asks for. A `missing` step was added to `prepare`. If it is a "
                "real value, list it in the upload's `keep_values`."
            )
            notices.append(Notice("special_codes", name, message))
    return [*added, *steps], notices


def _with_special_codes(name: str, dataset: DatasetReader) -> Feature:
    """Return the unfitted feature of a numeric or date column, with its special codes listed."""
    spelling, is_date = dataset.columns[name].spelling, dataset.columns[name].type == "date"
    feature = Feature(name, "date" if is_date else "numeric", spelling=spelling)
    if spelling.lists_special_codes:
        return feature
    codes = map(feature.display, find_special_codes(column_numbers(dataset.read([name])[name]), is_date))
    return replace(feature, spelling=spelling.model_copy(update={"special_codes": tuple(codes)}))


class _NumericColumn:
    """A numeric or date column, which checks the steps that apply to it."""

    def __init__(self, feature: Feature) -> None:
        self._feature = feature

    def resolve(self, step: Step) -> Step:
        name, is_date = quoted(self._feature.name), self._feature.kind == "date"
        if isinstance(step, MapStep | PoolStep):
            raise BadValue(
                f"`{step.step}` is for categories, and {name} holds {'dates' if is_date else 'numbers'}. "
                'If they are codes, upload the file with that column as "categorical" in `types`.'
            )
        if isinstance(step, FillStep) and step.method == "mean" and is_date:
            raise BadValue(f'{name} holds dates. Fill it by "median", "mode" or "random".')
        if isinstance(step, FillStep) and step.value is not None and not self._can_hold(step.value):
            raise BadValue(
                f"{quoted(step.value)} can't fill {name}. Give a {'date' if is_date else 'number'}."
            )
        return step

    def _can_hold(self, value: Scalar) -> bool:
        try:
            return not math.isnan(self._feature.encode(value) or 0)
        except BadValue:
            return False


class _CategoricalColumn:
    """A categorical column, which checks its steps and tracks the categories that remain after them."""

    def __init__(self, feature: Feature) -> None:
        self._feature, self.known = feature, feature.vocabulary

    def resolve(self, step: Step) -> Step | None:
        """Return the step with exact labels, or None if it does nothing to this column."""
        match step:
            case MissingStep():
                return step.model_copy(update={"values": [self._label_of(value) for value in step.values]})
            case FillStep(method="median" | "mean"):
                name = quoted(self._feature.name)
                raise BadValue(f'{name} holds categories. Fill it by "mode" or "random", or with a `value`.')
            case FillStep():
                return (
                    step
                    if step.value is None
                    else step.model_copy(update={"value": self._add_category(step.value)})
                )
            case PoolStep():
                return step.model_copy(update={"into": self._add_category(step.into)})
            case MapStep():
                return self._resolve_map(step)

    def _resolve_map(self, step: MapStep) -> Step | None:
        matched = [
            (self._label_of(old), new) for old, new in step.map.items() if self.known.find(old) is not None
        ]
        if twice := [old for old, count in Counter(old for old, _ in matched).items() if count > 1]:
            raise BadValue(f"The map names {quoted(twice[0])} twice. Give it once.")
        renamed = dict(matched)
        self.known = Vocabulary([name for name in self.known.labels if name not in renamed])
        canonical = {old: self._new_label(new) for old, new in matched}
        self.known = Vocabulary(list(dict.fromkeys([*self.known.labels, *canonical.values()])))
        return step.model_copy(update={"map": canonical}) if canonical else None

    def _label_of(self, value: Scalar) -> str:
        """Return the label of the category that a value matches, or else the value as a new label."""
        code = self.known.find(value)
        return written_label(value) if code is None else self.known.labels[code]

    def _new_label(self, value: Scalar) -> str:
        """Return the label that a step may assign, which must not read as a missing value."""
        name = self._label_of(value)
        if math.isnan(self._feature.encode(name) or 0):
            raise BadValue(
                f"{quoted(name)} stands for a missing value. Choose another name, such as 'Unknown'."
            )
        return name

    def _add_category(self, value: Scalar) -> str:
        name = self._new_label(value)
        self.known = Vocabulary(list(dict.fromkeys([*self.known.labels, name])))
        return name


def _open_column(name: str, dataset: DatasetReader) -> _NumericColumn | _CategoricalColumn:
    profile = dataset.columns[name]
    if profile.type == "numeric" or profile.type == "date":
        return _NumericColumn(Feature(name, profile.type, spelling=profile.spelling))
    categories = tuple(column_labels(dataset.read([name])[name])[0])
    return _CategoricalColumn(Feature(name, "categorical", categories, spelling=profile.spelling))


def _resolve_step(step: Step, columns: dict[str, _NumericColumn | _CategoricalColumn]) -> list[Step]:
    vocabularies = [column.known for column in columns.values() if isinstance(column, _CategoricalColumn)]
    resolved = [
        column.resolve(step.model_copy(update={"columns": [name]})) for name, column in columns.items()
    ]
    if isinstance(step, MapStep):
        _check_map_keys(step, vocabularies)
    return [each for each in resolved if each]


def _check_map_keys(step: MapStep, vocabularies: Sequence[Vocabulary]) -> None:
    """Raise `BadValue` unless each key of the map is a category of at least one of the step's columns."""
    for old in step.map:
        if all(known.find(old) is None for known in vocabularies):
            remedy = (
                "It is read as a missing value: give those a name with a `fill` step."
                if is_missing_word(label(old))
                else suggest(old, (name for known in vocabularies for name in known.labels))
            )
            raise BadValue(f"The map's key {quoted(old)} matches no category at this step. {remedy}")
