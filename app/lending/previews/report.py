"""Add up a preview's pairs into its report."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from app.errors import InvalidInput, Notice
from app.lending.deployments.schemas import Outcome
from app.lending.previews.comparison import Pair
from app.lending.previews.schemas import Change, PreviewReport

_MOST_SHOWN = 100


class ReportBuilder:
    def __init__(self, notices: Sequence[Notice]) -> None:
        zeros = dict.fromkeys(get_args(Outcome), 0)
        transitions = {outcome: dict(zeros) for outcome in zeros}
        self._report = PreviewReport(outcomes=zeros, transitions=transitions, notices=list(notices))
        self._refused_fields = Counter[str | None]()

    def add(self, pairs: Iterable[Pair]) -> list[Change]:
        """Returns those that change."""
        changes = [change for pair in pairs if (change := self._count(pair))]
        self._report.changes += changes[: _MOST_SHOWN - len(self._report.changes)]
        return changes

    def report(self) -> PreviewReport:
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

    def _count(self, pair: Pair) -> Change | None:
        report, (decision_id, reference, before, after, is_unusual) = self._report, pair
        row = report.rows + report.unscorable
        if isinstance(after, InvalidInput):
            report.unscorable += 1
            self._refused_fields.update(fault.field for fault in after.errors)
            return None
        report.rows += 1
        report.unusual += is_unusual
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
