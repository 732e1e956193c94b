"""Approval rates, impact ratios and error rates by group."""

import math

import numpy as np
from numpy.typing import NDArray

from app.engine.stats.intervals import ratio_interval, wilson_interval
from app.errors import InvalidInput, Notice, suggest
from app.lending.impact.groups import OTHERS, Groups
from app.lending.impact.proxies import FeatureSample, find_proxies
from app.lending.impact.rates import UNKNOWN, Verdicts, to_rate
from app.lending.impact.schemas import Fairness, Group, GroupStatus, Repaid
from app.lending.policy.outcomes import APPROVE, DECLINE, OUTCOMES, REFER
from app.lending.policy.protected import field_key
from app.tabular.values.labels import match_key, quoted, rounded_down

MIN_GROUP_SIZE = 30
_FOUR_FIFTHS = 0.8
_MUCH_MISSING = 0.1


def measure_fairness(
    field: str,
    groups: Groups,
    automatic: Verdicts,
    outcomes: NDArray[np.int8],
    went_bad: NDArray[np.int8],
    sample: FeatureSample,
    reference: str | None = None,
) -> Fairness:
    """Return the report on some applicants. The approval rates are those of `outcomes`."""
    n_groups = len(groups.names)
    counts = _cross_counts((groups.codes, outcomes), (n_groups, len(OUTCOMES)))
    base = _find_reference(groups, counts, reference)
    repaid = _measure_repaid(groups, automatic, went_bad)
    described = []
    for code in np.flatnonzero(counts.any(axis=1)).tolist():
        name, approved, total = groups.names[code], int(counts[code, APPROVE]), int(counts[code].sum())
        ratio = interval = None
        if base is not None:
            of_base = int(counts[base, APPROVE]), int(counts[base].sum())
            ratio = (approved / total) / (of_base[0] / of_base[1])
            interval = None if code == base else ratio_interval(approved, total, *of_base)
        described.append(
            Group(
                value=name,
                spellings=groups.spellings.get(name or "", []),
                decisions=total,
                approved=approved,
                referred=counts[code, REFER],
                declined=counts[code, DECLINE],
                approval_rate=approved / total,
                approval_interval=wilson_interval(approved, total),
                impact_ratio=ratio,
                interval=interval,
                status="reference" if code == base else _status(name, total, interval),
                repaid=repaid[code],
            )
        )
    as_feature = next(
        (each.name for each in sample.features if field_key(each.name) == field_key(field)), None
    )
    report = Fairness(
        by=field,
        decisions=len(outcomes),
        reference=None if base is None else groups.names[base],
        groups=described,
        proxies=find_proxies(sample, groups, as_feature),
        notices=[],
    )
    report.notices = _group_notices(report, groups) + _selection_notices(automatic, went_bad)
    if as_feature:
        report.notices.append(Notice("is_feature", field, f"The model itself uses {quoted(as_feature)}."))
    return report


def shown_ratio(impact: float) -> str:
    """Return an impact ratio for people. It is rounded down, so that 0.799 never looks like four fifths."""
    return rounded_down(impact, 2)


def _cross_counts(positions: tuple[NDArray[np.integer], ...], shape: tuple[int, ...]) -> NDArray[np.intp]:
    return np.bincount(np.ravel_multi_index(positions, shape), minlength=math.prod(shape)).reshape(shape)


def _find_reference(groups: Groups, counts: NDArray[np.intp], wanted: str | None) -> int | None:
    """Return the group to compare with. It must be large enough and have an approval."""
    sizes, approved = counts.sum(axis=1), counts[:, APPROVE]
    usable = {
        name: code
        for code, name in enumerate(groups.names[:-2])
        if name and sizes[code] >= MIN_GROUP_SIZE and approved[code]
    }
    if wanted is None:
        return max(
            usable.values(), key=lambda code: (approved[code] / sizes[code], sizes[code]), default=None
        )
    for name, code in usable.items():
        if match_key(wanted).casefold() in (
            match_key(each).casefold() for each in groups.spellings.get(name, [name])
        ):
            return code
    message = f"{quoted(wanted)} is not a group with {MIN_GROUP_SIZE} or more decisions and an approval."
    raise InvalidInput.at("reference", f"{message} {suggest(wanted, usable)}")


def _status(name: str | None, size: int, interval: tuple[float, float] | None) -> GroupStatus:
    if size < MIN_GROUP_SIZE:
        return "too_few"
    if name in (None, OTHERS) or interval is None:
        return "not_judged"
    if interval[1] < _FOUR_FIFTHS:
        return "below_four_fifths"
    return "above_four_fifths" if interval[0] >= _FOUR_FIFTHS else "inconclusive"


def _measure_repaid(groups: Groups, automatic: Verdicts, went_bad: NDArray[np.int8]) -> list[Repaid | None]:
    is_known, n_groups = went_bad != UNKNOWN, len(groups.names)
    codes, is_approved = groups.codes[is_known], automatic.outcomes[is_known] == APPROVE
    counts = _cross_counts((codes, went_bad[is_known], is_approved.view(np.int8)), (n_groups, 2, 2))
    expected = np.bincount(codes, automatic.probabilities[is_known], n_groups)
    return [
        Repaid(
            bad_rate=bad_rate,
            predicted=expected[code] / bad_rate.total,
            good_not_approved=to_rate(good[0], good.sum()),
            bad_approved=to_rate(bad[1], bad.sum()),
        )
        if (bad_rate := to_rate(bad.sum(), good.sum() + bad.sum()))
        else None
        for code, (good, bad) in enumerate(counts)
    ]


def _group_notices(report: Fairness, groups: Groups) -> list[Notice]:
    field, notices = report.by, []
    for group in report.groups:
        if group.status == "below_four_fifths" and group.interval:
            ratio, low, high = map(shown_ratio, (group.impact_ratio or 0, *group.interval))
            message = (
                f"{quoted(group.value)} is approved {ratio} times as often as "
                f"{quoted(report.reference)} (from {low} to {high})."
            )
            notices.append(Notice("below_four_fifths", field, message))
        elif group.value is None and group.decisions >= _MUCH_MISSING * report.decisions:
            message = (
                f"{group.decisions:,} of {report.decisions:,} applicants have no usable {quoted(field)}. "
                "The others may not be typical of their groups."
            )
            notices.append(Notice("much_missing", field, message))
        elif group.value == OTHERS:
            message = f"{group.decisions:,} applicants with rare values are pooled as {quoted(OTHERS)}."
            notices.append(Notice("values_pooled", field, message))
    if groups.n_unreadable:
        message = f"{groups.n_unreadable:,} values are not possible numbers, and count as missing."
        notices.append(Notice("unreadable_values", field, message))
    if not any(
        group.status in ("above_four_fifths", "inconclusive", "below_four_fifths") for group in report.groups
    ):
        message = f"Nothing is judged: that takes two groups of {MIN_GROUP_SIZE} or more, and an approval."
        notices.append(Notice("nothing_judged", field, message))
    return notices


def _selection_notices(automatic: Verdicts, went_bad: NDArray[np.int8]) -> list[Notice]:
    """Return a notice if repayments are known, but far more often for approvals than for the others."""
    is_approved, is_known = automatic.outcomes == APPROVE, went_bad != UNKNOWN
    if not is_known.any() or is_approved.all() or not is_approved.any():
        return []
    of_approved, of_others = is_known[is_approved].mean(), is_known[~is_approved].mean()
    if of_others >= 0.9 * of_approved:
        return []
    message = (
        f"The repayment is known for {of_approved:.0%} of approvals, but for {of_others:.0%} of other "
        "applicants. So `good_not_approved` is too low, and `bad_approved` too high, in every group."
    )
    return [Notice("selective_outcomes", "repaid", message)]
