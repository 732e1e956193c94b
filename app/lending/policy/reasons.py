"""Reason codes: the principal reasons against an applicant, from their Shapley values."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypedDict

from app.errors import InvalidInput, Notice, suggest
from app.lending.policy.schemas import Materiality, ReasonCode, ValueText
from app.tabular.conditions import BoundCondition
from app.tabular.encoding.feature import Feature
from app.tabular.names import find_name
from app.tabular.preparation.operations import raw_feature
from app.tabular.values.column_format import BadValue
from app.tabular.values.labels import quoted

MAX_REASONS = 4
# Beyond this, a contribution is rounding error, which must neither make a reason nor break a tie.
_DECIMALS = 12

# These are true whether a value is high or low. Changing them would make stored decisions fail to replay.
DEFAULT_TEXTS = {
    None: "The value of {} counted against the application",
    "missing": "No value was given for {}",
    "unseen": "The value given for {} is not one that the model can assess",
}
_TOO_MANY_MISSING = "Too many values are missing for the model to assess the application"

ValueTexts = Mapping[int, Sequence[tuple[BoundCondition, str]]]
"""The wordings of `text_by_value` with their conditions, by the position of the feature that they test."""
_NO_TEXTS: Mapping[int, str] = {}


class Reason(TypedDict):
    """One reason, as a decision's answer holds it."""

    code: str
    text: str
    features: list[str]
    contribution: float | None


class _Group(NamedTuple):
    """A reason code with the positions of its features. A feature without a code has no `wording`."""

    code: str
    positions: list[int]
    wording: ReasonCode | None


class ReasonCodes:
    """A version's reason codes, which turn an applicant's Shapley values into reasons."""

    def __init__(
        self, codes: Sequence[ReasonCode], features: Sequence[str], materiality: Materiality
    ) -> None:
        self._features, self._materiality = features, materiality
        self._positions = position = {name: index for index, name in enumerate(features)}
        self._groups = [_Group(each.code, [position[name] for name in each.features], each) for each in codes]
        self._groups += [
            _Group(name, [position[name]], None) for name in _features_without_code(codes, features)
        ]

    def reasons(
        self,
        contributions: Sequence[float],
        unusable: Mapping[int, str],
        texts: Mapping[int, str] = _NO_TEXTS,
    ) -> list[Reason]:
        """Return the material reasons that raise the risk most. Ties are broken by code.

        `unusable` says which features are "missing" or "unseen". `texts` has the wording from `text_by_value`
        of each feature whose value has one.
        """
        totals = ((_total(contributions, group.positions), group) for group in self._groups)
        adverse = sorted((-total, group) for total, group in totals if total > 0)
        if not adverse:
            return []
        share_of_first = round(self._materiality.min_share * -adverse[0][0], _DECIMALS)
        threshold = max(self._materiality.min_contribution, share_of_first)
        by_text: dict[str, Reason] = {}
        for negated, group in adverse:
            if len(by_text) == MAX_REASONS or (by_text and -negated < threshold):
                break
            text = self._text(group, contributions, unusable, texts)
            features = [self._features[index] for index in group.positions]
            by_text.setdefault(
                text, Reason(code=group.code, text=text, features=features, contribution=-negated)
            )
        return list(by_text.values())

    def unusual_input_reasons(
        self, unusual: Sequence[Notice], contributions: Sequence[float], unusable: Mapping[int, str]
    ) -> list[Reason]:
        """Return the reasons of an applicant who is referred only because of `unusual` inputs."""
        missing = [index for index, problem in unusable.items() if problem == "missing"]
        reasons = []
        # "Too many values are missing" has no field, and comes first because it says most.
        for notice in sorted(unusual, key=lambda notice: notice.field is not None)[:MAX_REASONS]:
            if notice.field is None:
                positions, text = missing, _TOO_MANY_MISSING
            else:
                positions = [self._positions[notice.field]]
                text = DEFAULT_TEXTS["missing" if positions[0] in missing else "unseen"].format(notice.field)
            features = [self._features[index] for index in positions]
            total = _total(contributions, positions)
            reasons.append(Reason(code=notice.code, text=text, features=features, contribution=total))
        return reasons

    def _text(
        self,
        group: _Group,
        contributions: Sequence[float],
        unusable: Mapping[int, str],
        texts: Mapping[int, str],
    ) -> str:
        """Return the wording that is true of the group's most adverse feature."""
        most_adverse = max(group.positions, key=contributions.__getitem__)
        problem = unusable.get(most_adverse)
        if group.wording and problem is None:
            return texts.get(most_adverse, group.wording.text)
        if group.wording and problem == "missing" and group.wording.missing_text:
            return group.wording.missing_text
        return DEFAULT_TEXTS[problem].format(self._features[most_adverse])


class Format1ReasonCodes(ReasonCodes):
    """The reason codes as they worked for decisions of format 1, so that those still replay."""

    def __init__(self, codes: Sequence[ReasonCode], features: Sequence[str]) -> None:
        super().__init__(codes, features, Materiality(min_contribution=0, min_share=0))

    def _text(
        self,
        group: _Group,
        contributions: Sequence[float],
        unusable: Mapping[int, str],
        texts: Mapping[int, str],
    ) -> str:
        most_adverse = max(group.positions, key=contributions.__getitem__)
        if most_adverse not in unusable and not unusable.keys().isdisjoint(group.positions):
            return DEFAULT_TEXTS[None].format(self._features[most_adverse])
        return super()._text(group, contributions, unusable, texts)


def _total(contributions: Sequence[float], positions: Sequence[int]) -> float:
    return round(sum([contributions[index] for index in positions]), _DECIMALS)


def first_reasons(reasons: Iterable[Reason]) -> list[Reason]:
    """Return as many of the reasons as a decision gives, without any that repeats an earlier wording."""
    by_text: dict[str, Reason] = {}
    for reason in reasons:
        by_text.setdefault(reason["text"], reason)
    return list(by_text.values())[:MAX_REASONS]


def bind_value_texts(codes: Sequence[ReasonCode], features: Sequence[Feature]) -> ValueTexts:
    """Return the codes' `text_by_value`, ready to test values as they were before any preparation.

    A special code such as 99999999 is neither high nor low, so it gets a neutral wording unless one lists it.
    """
    positions = {feature.name: position for position, feature in enumerate(features)}
    bound: dict[int, list[tuple[BoundCondition, str]]] = {}
    for each in (each for code in codes for each in code.text_by_value):
        position = positions[each.feature]
        bound.setdefault(position, []).append((each.bind(raw_feature(features[position])), each.text))
    for position, feature in enumerate(map(raw_feature, features)):
        if special := frozenset(feature.special_codes):
            wordings = bound.get(position, [])
            listed = (test.values for test, _ in wordings if test.operator == "in")
            is_special = BoundCondition(feature, "in", math.nan, special.difference(*listed), False)
            bound[position] = [(is_special, DEFAULT_TEXTS[None].format(feature.name)), *wordings]
    return bound


def resolve_codes(codes: Sequence[ReasonCode], model_features: Sequence[Feature]) -> list[ReasonCode]:
    """Return the codes with features spelled as in the model. Raise a 422 if a reason could repeat."""
    features = {each.name: raw_feature(each) for each in model_features}
    resolved = []
    for code in codes:
        own = [features[_resolve_feature(name, features)] for name in code.features]
        texts = [_resolve_value_text(each, code.code, own) for each in code.text_by_value]
        resolved.append(
            code.model_copy(update={"features": [each.name for each in own], "text_by_value": texts})
        )
    _refuse_repeats("feature", [name for each in resolved for name in each.features])
    _refuse_repeats("code", [each.code for each in resolved])
    _refuse_repeats("text", [each.text for each in resolved])
    if taken := {each.code for each in resolved}.intersection(_features_without_code(resolved, features)):
        message = f"The code {quoted(min(taken))} is also that of a feature without wording."
        raise InvalidInput.at("reasons", f"{message} Rename the code, or give that feature a reason.")
    return resolved


def wording_notices(codes: Sequence[ReasonCode], used_features: Sequence[str]) -> list[Notice]:
    """Return a notice for each feature that the model uses and no reason code covers."""
    return [
        Notice(
            "no_wording", name, f'It has no reason code, so it reads "{DEFAULT_TEXTS[None].format(name)}".'
        )
        for name in _features_without_code(codes, used_features)
    ]


def _features_without_code(codes: Sequence[ReasonCode], features: Iterable[str]) -> list[str]:
    worded = {name for each in codes for name in each.features}
    return [name for name in features if name not in worded]


def _resolve_value_text(wording: ValueText, code: str, features: Sequence[Feature]) -> ValueText:
    by_name = {each.name: each for each in features}
    try:
        if (name := find_name(wording.feature, by_name)) is None:
            hint = suggest(wording.feature, by_name)
            raise BadValue(f"{quoted(wording.feature)} is not among the code's `features`. {hint}")
        if wording.takes_missing or wording.operator == "is_missing":
            raise BadValue("The wording for a missing value belongs in `missing_text`.")
        wording.check_categories(by_name[name])
        wording.bind(by_name[name])
    except BadValue as error:
        raise InvalidInput.at("reasons", f"The `text_by_value` of {quoted(code)}: {error}") from None
    return wording.model_copy(update={"feature": name})


def _resolve_feature(name: str, features: Mapping[str, Feature]) -> str:
    if (found := find_name(name, features)) is not None:
        return found
    raise InvalidInput.at("reasons", f"The model has no feature {quoted(name)}. {suggest(name, features)}")


def _refuse_repeats(what: str, values: list[str]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            message = f"`reasons` has the {what} {quoted(value)} more than once, so a reason could repeat."
            raise InvalidInput.at("reasons", f"{message} Put all the features of one reason under one code.")
