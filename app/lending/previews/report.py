"""A preview's report, summed from its comparisons."""

from collections import Counter
from collections.abc import Iterable

from app.errors import InvalidInput, Notice
from app.lending.policy.assessment import Assessment
from app.lending.policy.outcomes import OUTCOMES
from app.lending.policy.rules import RULE_NOT_CHECKED
from app.lending.policy.schemas import VersionConfig
from app.lending.previews.comparison import Comparison
from app.lending.previews.schemas import Change, PreviewReport

_MAX_LISTED_CHANGES = 100


class ReportBuilder:
    """The running totals of a preview."""

    def __init__(self, candidate: VersionConfig) -> None:
        zeros = dict.fromkeys(OUTCOMES, 0)
        transitions = {outcome: dict(zeros) for outcome in zeros}
        self._report = PreviewReport(
            rules={rule.code: 0 for rule in candidate.rules},
            grades={grade.name: 0 for grade in candidate.grades},
            outcomes=zeros,
            transitions=transitions,
            notices=list(candidate.notices),
        )
        self._unchecked_fields = Counter[str]()
        self._refused_fields = Counter[str | None]()

    def add(self, comparisons: Iterable[Comparison]) -> list[Change]:
        """Count the comparisons, and return those whose outcome, grade or reasons change."""
        changes = [change for comparison in comparisons if (change := self._count(comparison))]
        self._report.changes += changes[: _MAX_LISTED_CHANGES - len(self._report.changes)]
        return changes

    def report(self) -> PreviewReport:
        """Return the report, with notices of fields that refuse applicants or leave rules unchecked."""
        refusals = [
            Notice(
                "unscorable",
                field,
                f"The candidate would refuse {count:,} of the applicants over "
                + ("this field." if field else "their many missing values."),
            )
            for field, count in self._refused_fields.most_common()
        ]
        unchecked = [
            Notice(
                RULE_NOT_CHECKED,
                field,
                f"A rule can't be checked for {count:,} of the applicants, who lack a usable value for this "
                "field. The candidate approves none of them.",
            )
            for field, count in self._unchecked_fields.most_common()
        ]
        return self._report.model_copy(update={"notices": refusals + unchecked + self._report.notices})

    def _count(self, comparison: Comparison) -> Change | None:
        report, (decision_id, reference, before, after, assessment) = self._report, comparison
        row = report.rows + report.unscorable
        if isinstance(after, InvalidInput):
            report.unscorable += 1
            self._refused_fields.update(fault.field for fault in after.errors)
            return None
        report.rows += 1
        assert isinstance(assessment, Assessment)
        self._count_causes(assessment)
        report.outcomes[after.outcome] += 1
        if before is None:
            return None
        report.transitions[before.outcome][after.outcome] += 1
        report.grade_changed += before.grade != after.grade
        if before.outcome != after.outcome:
            report.outcome_changed += 1
        elif before.reasons != after.reasons:
            report.reasons_changed += 1
        elif before.grade == after.grade:
            return None
        return Change(row=row, decision_id=decision_id, reference=reference, before=before, after=after)

    def _count_causes(self, assessment: Assessment) -> None:
        self._report.unusual += assessment.is_referred_as_unusual
        if assessment.grade and assessment.outcome == "approve":
            self._report.grades[assessment.grade.name] += 1
        if assessment.findings:
            self._unchecked_fields.update(assessment.findings.unchecked.keys())
            for code in assessment.rules:
                self._report.rules[code] += 1
