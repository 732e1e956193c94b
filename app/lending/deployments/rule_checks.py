"""The checks of a new version's `inputs` and `rules`: fields must exist, and rules be able to fire."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray
from app.errors import InvalidInput, Notice, suggest
from app.lending.policy.inputs import InputField, InputFields
from app.lending.policy.rules import FieldTest, bind_rule
from app.lending.policy.schemas import Input, PolicyRule
from app.models.dataset_reader import DatasetReader
from app.tabular.conditions import UNSEEN
from app.tabular.encoding.feature import Feature
from app.tabular.names import find_name
from app.tabular.values.column_format import BadValue, ColumnFormat
from app.tabular.values.labels import quoted

_MAX_CATEGORIES_FROM_DATASET = 1000
# A new field's name that is this similar to a known one is taken for a typing error.
_TYPO_SIMILARITY = 0.8


class ResolvedRules(NamedTuple):
    """A request's inputs and rules, with each field spelled as in the model or in its dataset."""

    inputs: dict[str, Input]
    rules: list[PolicyRule]
    other_fields: list[Feature]
    notices: list[Notice]


def resolve_rules(
    inputs: Mapping[str, Input],
    rules: Sequence[PolicyRule],
    features: Sequence[Feature],
    dataset: DatasetReader | None,
    target: str,
) -> ResolvedRules:
    """Return the checked inputs and rules, or raise a 422. `dataset` is the model's own, if it is kept."""
    by_name = {each.name: each for each in features}
    known = list(dict.fromkeys([*by_name, *(dataset.columns if dataset else ())]))
    inputs, notices = _resolve_inputs(inputs, known)
    rules = [_resolve_rule(rule, number, [*known, *inputs]) for number, rule in enumerate(rules)]
    tested = dict.fromkeys(name for rule in rules for name in rule.fields)
    if target in tested or target in inputs:
        message = f"{quoted(target)} is the model's target, which is not known when an application comes."
        raise InvalidInput.at("rules" if target in tested else "inputs", message)
    for name in inputs.keys() & by_name.keys():
        _check_type(by_name[name], inputs[name])
    others = [
        _other_field(name, inputs.get(name), dataset, is_tested=name in tested)
        for name in dict.fromkeys([*inputs, *tested])
        if name not in by_name
    ]
    fields = InputFields(inputs, rules, [*features, *others])
    for number, rule in enumerate(rules):
        try:
            _check_rule(rule, fields)
        except BadValue as error:
            raise InvalidInput.at(f"rules.{number}", f"The rule {quoted(rule.code)}: {error}") from None
    return ResolvedRules(inputs, rules, others, notices)


def _resolve_inputs(inputs: Mapping[str, Input], known: list[str]) -> tuple[dict[str, Input], list[Notice]]:
    resolved: dict[str, Input] = {}
    for written, spec in inputs.items():
        name = find_name(written, known) or find_name(written, resolved) or written
        if name in resolved:
            raise InvalidInput.at(f"inputs.{written}", f"`inputs` has the field {quoted(name)} twice.")
        resolved[name] = spec
    unlisted = {name.casefold(): name for name in known if name not in resolved}
    notices = []
    for name in (name for name in resolved if name not in known):
        problem = f"Neither the model nor its dataset has a field {quoted(name)}."
        if resolved[name].type is None:
            remedy = f"{suggest(name, known)} If it is a new field, give its `type`."
            raise InvalidInput.at(f"inputs.{name}", f"{problem} {remedy}")
        for similar in get_close_matches(name.casefold(), unlisted, n=1, cutoff=_TYPO_SIMILARITY):
            remedy = f"Did you mean {quoted(unlisted[similar])}? If both exist, list both in `inputs`."
            raise InvalidInput.at(f"inputs.{name}", f"{problem} {remedy}")
        notices.append(Notice("new_field", name, f"{problem} Check that applications spell it this way."))
    return resolved, notices


def _resolve_rule(rule: PolicyRule, number: int, known: Collection[str]) -> PolicyRule:
    conditions = []
    for condition in rule.when:
        if (name := find_name(condition.feature, dict.fromkeys(known))) is None:
            raise InvalidInput.at(
                f"rules.{number}",
                f"The rule {quoted(rule.code)} tests {quoted(condition.feature)}, which is no known field. "
                f"{suggest(condition.feature, known)} If it is a new field, give its `type` in `inputs`.",
            )
        conditions.append(condition.model_copy(update={"feature": name}))
    return rule.model_copy(update={"when": conditions})


def _check_type(feature: Feature, spec: Input) -> None:
    if spec.type and _kind(spec.type) != feature.kind:
        message = f"The model reads {quoted(feature.name)} as {feature.kind}. Leave out its `type`."
        raise InvalidInput.at(f"inputs.{feature.name}.type", message)


def _kind(column_type: str) -> str:
    return "categorical" if column_type == "text" else column_type


def _other_field(name: str, spec: Input | None, dataset: DatasetReader | None, *, is_tested: bool) -> Feature:
    """Return how to read a field that is not a feature. What `spec` leaves open is taken from the dataset."""
    column = dataset.columns.get(name) if dataset else None
    declared = (spec and spec.type) or (column and column.type)
    assert declared
    is_like_column = column and _kind(column.type) == _kind(declared)
    spelling = column.spelling if column and is_like_column else ColumnFormat()
    if declared == "numeric" or declared == "date":
        return Feature(name, declared, spelling=spelling)
    if not is_tested or (spec and (spec.values or spec.type == "text")):
        return Feature(name, "categorical", spelling=spelling)
    if (
        dataset
        and column
        and column.type == "categorical"
        and column.distinct <= _MAX_CATEGORIES_FROM_DATASET
    ):
        return Feature.fit(dataset.read([name])[name], column)
    raise InvalidInput.at(
        f"inputs.{name}",
        f"A rule tests {quoted(name)}, so list its `values` in `inputs`: a misspelt value can then not pass "
        'the rule. If it can be any text, as an id can, give it the `type` "text".',
    )


def _check_rule(rule: PolicyRule, inputs: InputFields) -> None:
    """Raise BadValue if the rule names an unknown category, or if no valid application can fire it."""
    for condition in rule.when:
        try:
            condition.check_categories(inputs.fields[inputs.positions[condition.feature]].feature)
        except BadValue as error:
            raise BadValue(f"{error} If it is a new one, list the field's `values` in `inputs`.") from None
    tests = list(bind_rule(rule, inputs))
    for name in rule.fields:
        position = inputs.positions[name]
        own = [test for test in tests if test.position == position]
        values = _telling_values(inputs.fields[position], own)
        if not np.logical_and.reduce([test.condition.holds(values) for test in own]).any():
            raise BadValue(
                f"It can never fire, because no value that {quoted(name)} may have meets its conditions. "
                "All of a rule's conditions must hold, and `inputs` refuses an application before any rule."
            )


def _telling_values(field: InputField, tests: Iterable[FieldTest]) -> FloatArray:
    """Return valid values of the field, among which one passes all the tests if any valid value does."""
    if field.allowed:
        values = np.array(list(field.allowed))
    elif field.feature.kind == "categorical":
        values = np.arange(UNSEEN if field.spec.type == "text" else 0.0, len(field.feature.categories))
    else:
        edges = np.array([0, field.low, field.high])
        for _, condition, _ in tests:
            edges = np.append(edges, [condition.threshold, *condition.values])
        edges = edges[np.isfinite(edges)]
        values = np.concatenate([edges, np.nextafter(edges, -math.inf), np.nextafter(edges, math.inf)])
    values = values[(values >= field.low) & (values <= field.high)]
    return values if field.spec.required else np.append(values, math.nan)
