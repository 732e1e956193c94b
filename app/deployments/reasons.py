"""From an applicant's Shapley values to the principal reasons against them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from app.deployments.schemas import ReasonCode
from app.errors import InvalidInput, Notice, suggest
from app.tabular.labels import quoted
from app.tabular.names import group_names, name_key

MOST_REASONS = 4
# Beyond this, a contribution is rounding error, which must neither make a reason nor break a tie.
_DECIMALS = 12

# True whichever way the value points. Stored decisions replay against these very words.
_PLAIN_TEXTS = {
    None: "The value of {} counted against the application",
    "missing": "No value was given for {}",
    "unseen": "The value given for {} is not one that the model can assess",
}


class Reason(TypedDict):
    code: str
    text: str
    features: list[str]
    contribution: float


class _Group(NamedTuple):
    code: str
    positions: list[int]
    wording: ReasonCode | None


class Reasoner:
    def __init__(self, codes: Sequence[ReasonCode], features: Sequence[str]) -> None:
        self._features = features
        position = {name: place for place, name in enumerate(features)}
        self._groups = [_Group(each.code, [position[name] for name in each.features], each) for each in codes]
        self._groups += [_Group(name, [position[name]], None) for name in _unworded(codes, features)]

    def reasons(self, contributions: Sequence[float], absences: Mapping[int, str]) -> list[Reason]:
        """The codes that raise the risk most; of equals, the first in order of code point.

        `absences` says which features are "missing" or "unseen".
        """
        totals = (
            (round(sum([contributions[place] for place in group.positions]), _DECIMALS), group)
            for group in self._groups
        )
        adverse = sorted((-total, group) for total, group in totals if total > 0)
        by_text: dict[str, Reason] = {}
        for negated, group in adverse:
            text = self._text(group, contributions, absences)
            features = [self._features[place] for place in group.positions]
            by_text.setdefault(
                text, Reason(code=group.code, text=text, features=features, contribution=-negated)
            )
            if len(by_text) == MOST_REASONS:
                break
        return list(by_text.values())

    def _text(self, group: _Group, contributions: Sequence[float], absences: Mapping[int, str]) -> str:
        """A code's own `text` may call any of its features low, so it needs a value for each of them."""
        if group.wording and absences.keys().isdisjoint(group.positions):
            return group.wording.text
        worst = max(group.positions, key=contributions.__getitem__)
        absence = absences.get(worst)
        if absence == "missing" and group.wording and group.wording.missing_text:
            return group.wording.missing_text
        return _PLAIN_TEXTS[absence].format(self._features[worst])


def resolve_codes(codes: Sequence[ReasonCode], features: Sequence[str]) -> list[ReasonCode]:
    """The codes with features spelled as in the model, or a 422 if a reason could be given twice."""
    known = group_names(features)
    resolved = [
        each.model_copy(update={"features": [_feature(name, features, known) for name in each.features]})
        for each in codes
    ]
    _refuse_repeats("feature", [name for each in resolved for name in each.features])
    _refuse_repeats("code", [each.code for each in resolved])
    _refuse_repeats("text", [each.text for each in resolved])
    if taken := {each.code for each in resolved}.intersection(_unworded(resolved, features)):
        message = f"The code {quoted(min(taken))} is also that of a feature without wording."
        raise InvalidInput.at("reasons", f"{message} Rename the code, or give that feature a reason.")
    return resolved


def wording_notices(codes: Sequence[ReasonCode], used_features: Sequence[str]) -> list[Notice]:
    return [
        Notice("no_wording", name, f'It has no reason code, so it reads "{_PLAIN_TEXTS[None].format(name)}".')
        for name in _unworded(codes, used_features)
    ]


def _unworded(codes: Sequence[ReasonCode], features: Sequence[str]) -> list[str]:
    worded = {name for each in codes for name in each.features}
    return [name for name in features if name not in worded]


def _feature(name: str, features: Sequence[str], known: Mapping[str, list[str]]) -> str:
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
