"""A preview's report, summed from its comparisons."""

from collections import Counter
from collections.abc import Iterable, Sequence

from app.errors import InvalidInput, Notice
from app.lending.policy.outcomes import OUTCOMES
from app.lending.previews.comparison import Comparison
from app.lending.previews.schemas import Change, PreviewReport

_MAX_LISTED_CHANGES = 100


class ReportBuilder:
    """The running totals of a preview."""

    def __init__(self, notices: Sequence[Notice]) -> None:
        zeros = dict.fromkeys(OUTCOMES, 0)
        transitions = {outcome: dict(zeros) for outcome in zeros}
        self._report = PreviewReport(outcomes=zeros, transitions=transitions, notices=list(notices))
        self._refused_fields = Counter[str | None]()

    def add(self, comparisons: Iterable[Comparison]) -> list[Change]:
        """Count the comparisons, and return those whose outcome or reasons change."""
        changes = [change for comparison in comparisons if (change := self._count(comparison))]
        self._report.changes += changes[: _MAX_LISTED_CHANGES - len(self._report.changes)]
        return changes

    def report(self) -> PreviewReport:
        """Return the report, with a notice for each field over which applicants would be rejected."""
        refusals = [
            Notice(
                "unscorable",
                field,
                f"The candidate would refuse {count:,} of the applicants over "
                + ("this field." if field else "their many missing values."),
            )
            for field, count in self._refused_fields.most_common()
        ]
        return self._report.model_copy(update={"notices": refusals + self._report.notices})

    def _count(self, comparison: Comparison) -> Change | None:
        report, (decision_id, reference, before, after, is_overridden) = self._report, comparison
        row = report.rows + report.unscorable
        if isinstance(after, InvalidInput):
            report.unscorable += 1
            self._refused_fields.update(fault.field for fault in after.errors)
            return None
        report.rows += 1
        report.unusual += is_overridden
        report.outcomes[after.outcome] += 1
        if before is None:
            return None
        report.transitions[before.outcome][after.outcome] += 1
        if before.outcome != after.outcome:
            report.outcome_changed += 1
        elif before.reasons != after.reasons:
            report.reasons_changed += 1
        else:
            return None
        return Change(row=row, decision_id=decision_id, reference=reference, before=before, after=after)
