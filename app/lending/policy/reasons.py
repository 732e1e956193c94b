"""Reason codes: the principal reasons against an applicant, from their Shapley values."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from app.errors import InvalidInput, Notice, suggest
from app.lending.policy.schemas import Materiality, ReasonCode
from app.tabular.names import group_names, name_key
from app.tabular.values.labels import quoted

MAX_REASONS = 4
# Beyond this, a contribution is rounding error, which must neither make a reason nor break a tie.
_DECIMALS = 12

# These are true whether a value is high or low. Changing them would make stored decisions fail to replay.
_DEFAULT_TEXTS = {
    None: "The value of {} counted against the application",
    "missing": "No value was given for {}",
    "unseen": "The value given for {} is not one that the model can assess",
}
_TOO_MANY_MISSING = "Too many values are missing for the model to assess the application"


class Reason(TypedDict):
    """One reason, as a decision's answer holds it."""

    code: str
    text: str
    features: list[str]
    contribution: float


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

    def reasons(self, contributions: Sequence[float], unusable: Mapping[int, str]) -> list[Reason]:
        """Return the material reasons that raise the risk most. Ties are broken by code.

        `unusable` says which features are "missing" or "unseen".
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
            text = self._text(group, contributions, unusable)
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
                text = _DEFAULT_TEXTS["missing" if positions[0] in missing else "unseen"].format(notice.field)
            features = [self._features[index] for index in positions]
            total = _total(contributions, positions)
            reasons.append(Reason(code=notice.code, text=text, features=features, contribution=total))
        return reasons

    def _text(self, group: _Group, contributions: Sequence[float], unusable: Mapping[int, str]) -> str:
        """Return the wording that is true of the group's most adverse feature."""
        most_adverse = max(group.positions, key=contributions.__getitem__)
        problem = unusable.get(most_adverse)
        if group.wording and problem is None:
            return group.wording.text
        if group.wording and problem == "missing" and group.wording.missing_text:
            return group.wording.missing_text
        return _DEFAULT_TEXTS[problem].format(self._features[most_adverse])


class Format1ReasonCodes(ReasonCodes):
    """The reason codes as they worked for decisions of format 1, so that those still replay."""

    def __init__(self, codes: Sequence[ReasonCode], features: Sequence[str]) -> None:
        super().__init__(codes, features, Materiality(min_contribution=0, min_share=0))

    def _text(self, group: _Group, contributions: Sequence[float], unusable: Mapping[int, str]) -> str:
        most_adverse = max(group.positions, key=contributions.__getitem__)
        if most_adverse not in unusable and not unusable.keys().isdisjoint(group.positions):
            return _DEFAULT_TEXTS[None].format(self._features[most_adverse])
        return super()._text(group, contributions, unusable)


def _total(contributions: Sequence[float], positions: Sequence[int]) -> float:
    return round(sum([contributions[index] for index in positions]), _DECIMALS)


def resolve_codes(codes: Sequence[ReasonCode], features: Sequence[str]) -> list[ReasonCode]:
    """Return the codes with features spelled as in the model. Raise a 422 if a reason could repeat."""
    known = group_names(features)
    resolved = [
        each.model_copy(
            update={"features": [_resolve_feature(name, features, known) for name in each.features]}
        )
        for each in codes
    ]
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
            "no_wording", name, f'It has no reason code, so it reads "{_DEFAULT_TEXTS[None].format(name)}".'
        )
        for name in _features_without_code(codes, used_features)
    ]


def _features_without_code(codes: Sequence[ReasonCode], features: Sequence[str]) -> list[str]:
    worded = {name for each in codes for name in each.features}
    return [name for name in features if name not in worded]


def _resolve_feature(name: str, features: Sequence[str], known: Mapping[str, list[str]]) -> str:
    matches = known.get(name_key(name), [])
    if name in matches:
        return name
    if len(matches) == 1:
        return matches[0]
    raise InvalidInput.at("reasons", f"The model has no feature {quoted(name)}. {suggest(name, features)}")


def _refuse_repeats(what: str, values: list[str]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            message = f"`reasons` has the {what} {quoted(value)} more than once, so a reason could repeat."
            raise InvalidInput.at("reasons", f"{message} Put all the features of one reason under one code.")
