"""Knock-out and referral rules.

A condition is true, false or, without a usable value, undecided. A rule fires if all of its conditions are
true, and is passed if one is false. Any other rule is *unchecked*, which refers the application: it might
have fired, so the applicant can't be approved, and it might not, so its reason can't be given.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray
from app.errors import Notice
from app.lending.policy.inputs import UNKNOWN, InputFields
from app.lending.policy.outcomes import APPROVE, OUTCOMES, REFER
from app.lending.policy.reasons import DEFAULT_TEXTS, Reason
from app.lending.policy.schemas import Outcome, PolicyRule
from app.tabular.conditions import BoundCondition
from app.tabular.values.labels import quoted

RULE_NOT_CHECKED = "rule_not_checked"
_UNKNOWN_TEXT = "The application has no value for {} that can be checked"


class FieldTest(NamedTuple):
    """One condition of a rule, with the position of its field."""

    position: int
    condition: BoundCondition
    needs_value: bool
    """Whether a missing value leaves the condition undecided."""

    def is_undecided(self, value: Any) -> Any:
        """Return whether one encoded value, or each of an array, leaves the condition undecided."""
        is_unknown = value == UNKNOWN
        return is_unknown | (value != value) if self.needs_value else is_unknown

    def may_hold(self, value: Any) -> Any:
        """Return whether one encoded value, or each of an array, leaves the condition true or undecided."""
        return self.condition.holds(value) | self.is_undecided(value)


class UncheckedField(NamedTuple):
    """A field whose value keeps some rules from being checked."""

    is_missing: bool
    codes: list[str]


class Findings(NamedTuple):
    """What the rules found in one application."""

    fired: list[PolicyRule]
    unchecked: dict[str, UncheckedField]

    @property
    def least_outcome(self) -> int:
        """The mildest outcome that the rules allow, as a position in `OUTCOMES`."""
        fired = (OUTCOMES.index(rule.then) for rule in self.fired)
        return max(fired, default=REFER if self.unchecked else APPROVE)

    def reasons(self, outcome: Outcome) -> list[Reason]:
        """Return the reasons that would give `outcome` by themselves. A referral rule explains no decline."""
        reasons = [
            Reason(code=rule.code, text=rule.text, features=rule.fields, contribution=None)
            for rule in self.fired
            if rule.then == outcome
        ]
        if outcome == "refer":
            for name, field in self.unchecked.items():
                text = (DEFAULT_TEXTS["missing"] if field.is_missing else _UNKNOWN_TEXT).format(name)
                reasons.append(Reason(code=RULE_NOT_CHECKED, text=text, features=[name], contribution=None))
        return reasons

    def notices(self) -> list[Notice]:
        """Return a notice for each field that keeps a rule from being checked."""
        notices = []
        for name, field in self.unchecked.items():
            why = (
                "value is missing" if field.is_missing else "field is absent, or its value is not a known one"
            )
            rules = f"rule{'s' if len(field.codes) > 1 else ''} {', '.join(map(quoted, field.codes))}"
            message = f"The {why}, so the {rules} can't be checked, and the application can't be approved."
            notices.append(Notice(RULE_NOT_CHECKED, name, message))
        return notices


class PolicyRules:
    """A version's rules, bound to its fields."""

    def __init__(self, rules: Sequence[PolicyRule], inputs: InputFields) -> None:
        self.tests = [(rule, list(bind_rule(rule, inputs))) for rule in rules]

    def check(self, matrix: FloatArray) -> dict[int, Findings]:
        """Return the findings of those rows of `FieldValues.matrix` that have any."""
        findings: dict[int, Findings] = {}
        is_one_row = len(matrix) == 1  # plain floats are then many times as fast as arrays
        columns = matrix.tolist()[0] if is_one_row else matrix.T
        for rule, tests in self.tests:
            may_fire: Any = True
            for test in tests:
                may_fire &= test.may_hold(columns[test.position])
                if may_fire is False:
                    break
            else:
                for row in [0] if is_one_row else np.flatnonzero(may_fire).tolist():
                    _record(findings.setdefault(row, Findings([], {})), rule, tests, matrix[row])
        return findings


def bind_rule(rule: PolicyRule, inputs: InputFields) -> Iterator[FieldTest]:
    """Yield the rule's tests, or raise BadValue if a condition doesn't suit its field."""
    for each in rule.when:
        position = inputs.positions[each.feature]
        needs_value = not each.takes_missing and each.operator not in ("is_missing", "is_present")
        yield FieldTest(position, each.bind(inputs.fields[position].feature), needs_value)


def least_outcomes(findings: dict[int, Findings], n_rows: int) -> NDArray[np.intp]:
    """Return the mildest outcome that the rules allow each row."""
    outcomes = np.zeros(n_rows, np.intp)
    for row, each in findings.items():
        outcomes[row] = each.least_outcome
    return outcomes


def _record(findings: Findings, rule: PolicyRule, tests: Sequence[FieldTest], values: FloatArray) -> None:
    """Add a rule that has no false condition to the findings, as fired or as unchecked."""
    undecided = {
        test.condition.feature.name: math.isnan(value)
        for test in tests
        if test.is_undecided(value := values.item(test.position))
    }
    if not undecided:
        findings.fired.append(rule)
    for name, is_missing in undecided.items():
        findings.unchecked.setdefault(name, UncheckedField(is_missing, [])).codes.append(rule.code)
