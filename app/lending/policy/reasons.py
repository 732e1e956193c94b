"""From an applicant's Shapley values to the principal reasons against them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from app.errors import InvalidInput, Notice, suggest
from app.lending.policy.schemas import Materiality, ReasonCode
from app.tabular.names import group_names, name_key
from app.tabular.values.labels import quoted

MOST_REASONS = 4
# Beyond this, a contribution is rounding error, which must neither make a reason nor break a tie.
_DECIMALS = 12

# True whichever way the value points. Stored decisions replay against these very words.
_PLAIN_TEXTS = {
    None: "The value of {} counted against the application",
    "missing": "No value was given for {}",
    "unseen": "The value given for {} is not one that the model can assess",
}
_TOO_MANY_MISSING = "Too many values are missing for the model to assess the application"


class Reason(TypedDict):
    code: str
    text: str
    features: list[str]
    contribution: float


class _Group(NamedTuple):
    code: str
    positions: list[int]
    wording: ReasonCode | None


class ReasonCodes:
    """Turns an applicant's Shapley values into reasons, with a version's codes and wording."""

    def __init__(
        self, codes: Sequence[ReasonCode], features: Sequence[str], materiality: Materiality
    ) -> None:
        self._features, self._materiality = features, materiality
        self._positions = position = {name: place for place, name in enumerate(features)}
        self._groups = [_Group(each.code, [position[name] for name in each.features], each) for each in codes]
        self._groups += [_Group(name, [position[name]], None) for name in _unworded(codes, features)]

    def reasons(self, contributions: Sequence[float], absences: Mapping[int, str]) -> list[Reason]:
        """The material codes that raise the risk most; of equals, the first in order of code point.

        `absences` says which features are "missing" or "unseen".
        """
        totals = ((_total(contributions, group.positions), group) for group in self._groups)
        adverse = sorted((-total, group) for total, group in totals if total > 0)
        if not adverse:
            return []
        share_of_first = round(self._materiality.min_share * -adverse[0][0], _DECIMALS)
        least = max(self._materiality.min_contribution, share_of_first)
        by_text: dict[str, Reason] = {}
        for negated, group in adverse:
            if len(by_text) == MOST_REASONS or (by_text and -negated < least):
                break
            text = self._text(group, contributions, absences)
            features = [self._features[place] for place in group.positions]
            by_text.setdefault(
                text, Reason(code=group.code, text=text, features=features, contribution=-negated)
            )
        return list(by_text.values())

    def unusual_input_reasons(
        self, unusual: Sequence[Notice], contributions: Sequence[float], absences: Mapping[int, str]
    ) -> list[Reason]:
        """The reasons of an applicant whom the cutoffs approve, and whose `unusual` inputs refer."""
        blanks = [place for place, absence in absences.items() if absence == "missing"]
        reasons = []
        # That the row as a whole lacks too much says more than any one blank.
        for notice in sorted(unusual, key=lambda notice: notice.field is not None)[:MOST_REASONS]:
            if notice.field is None:
                positions, text = blanks, _TOO_MANY_MISSING
            else:
                positions = [self._positions[notice.field]]
                text = _PLAIN_TEXTS["missing" if positions[0] in blanks else "unseen"].format(notice.field)
            features = [self._features[place] for place in positions]
            total = _total(contributions, positions)
            reasons.append(Reason(code=notice.code, text=text, features=features, contribution=total))
        return reasons

    def _text(self, group: _Group, contributions: Sequence[float], absences: Mapping[int, str]) -> str:
        """The code's own wording, unless the value that counted most is absent and it has none for that."""
        worst = max(group.positions, key=contributions.__getitem__)
        absence = absences.get(worst)
        if group.wording and absence is None:
            return group.wording.text
        if group.wording and absence == "missing" and group.wording.missing_text:
            return group.wording.missing_text
        return _PLAIN_TEXTS[absence].format(self._features[worst])


class Format1ReasonCodes(ReasonCodes):
    """Gives reasons as decisions of format 1 got them, so that those replay."""

    def __init__(self, codes: Sequence[ReasonCode], features: Sequence[str]) -> None:
        super().__init__(codes, features, Materiality(min_contribution=0, min_share=0))

    def _text(self, group: _Group, contributions: Sequence[float], absences: Mapping[int, str]) -> str:
        worst = max(group.positions, key=contributions.__getitem__)
        if worst not in absences and not absences.keys().isdisjoint(group.positions):
            return _PLAIN_TEXTS[None].format(self._features[worst])
        return super()._text(group, contributions, absences)


def _total(contributions: Sequence[float], positions: Sequence[int]) -> float:
    return round(sum([contributions[place] for place in positions]), _DECIMALS)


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
