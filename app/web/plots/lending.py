"""A deployment's charts: approval rate against bad rate, drift, and repayments."""

from collections.abc import Sequence
from itertools import cycle

from markupsafe import Markup

from app.lending.deployments.schemas import Cutoff, Cutoffs
from app.lending.monitoring.schemas import BadRate, Drift, Monitoring, Vintage
from app.web.formatting import BASES, counted, percent
from app.web.plots.bars import draw_drift, draw_shift
from app.web.plots.drawing.axes import Axis, Plot, axis_around, axis_between, percent_tick
from app.web.plots.drawing.palette import BLUE, GREEN, INK, SERIES, VERMILION
from app.web.plots.drawing.svg import LegendEntry, Picture, element, line, with_tooltip

_MAX_FEATURE_CHARTS = 4
_MAX_MONTHS = 24
_MARKERS = {
    "approve_below": LegendEntry("Approve below", GREEN, "6 3"),
    "decline_from": LegendEntry("Decline from", VERMILION, "2 2"),
}


def draw_cutoffs(table: Cutoffs, in_force: Sequence[Cutoff] | None = None) -> Picture:
    """Draw the bad rate among the approved against the approval rate.

    A version's table marks the cutoff `in_force`. On a model's, `cutoffs.js` places the two markers.
    """
    bad_rates = [each.bad_rate for each in (*table.items, *(in_force or ()))]
    plot = Plot(
        axis_between("Approval rate", 0, 1, percent_tick),
        axis_around("Bad rate of the approved", [0, *bad_rates], percent_tick),
    )
    points = [plot.at(each.approval_rate, each.bad_rate) for each in table.items]
    shapes = [*plot.grid(), *plot.labels(), line(points, BLUE, stroke_width=2)]
    for each, (x, y) in zip(table.items, points, strict=True):
        approving, declining = _describe_cutoff(each)
        data = {"data_approve_below": approving, "data_decline_from": declining}
        dot = element("circle", cx=x, cy=y, r=2.5, fill=BLUE, data_cutoff=str(each.approve_below), **data)
        shapes.append(with_tooltip(approving, dot))
    rows = counted(table.rows, f"{BASES[table.measured_on]} row")
    if in_force is None:
        caption, legend = f"{rows}, before any inputs and rules.", list(_MARKERS.values())
        for name, (_, colour, dashes) in _MARKERS.items():
            upright = line([(0, plot.top), (0, plot.bottom)], colour, stroke_width=2, stroke_dasharray=dashes)
            shapes.append(element("g", upright, _ring(0, 0, colour), data_marker=name, visibility="hidden"))
    else:
        caption, legend = f"{rows}, at other cutoffs.", [LegendEntry("This version", GREEN)][: len(in_force)]
        shapes += [_ring(*plot.at(each.approval_rate, each.bad_rate), GREEN) for each in in_force]
    findings = " ".join(_describe_cutoff(each)[0] for each in table.items[:: len(table.items) // 5 + 1])
    return Picture("Approval rate against bad rate", caption, findings, shapes, plot.height, legend=legend)


def drift_charts(drift: Drift | None) -> list[Picture]:
    """Draw the overview of the drift, then the probability's, then that of the most shifted features."""
    if not drift or not drift.decisions:
        return []
    shown = [*([None] if drift.score else []), *list(drift.features)[:_MAX_FEATURE_CHARTS]]
    return [draw_drift(drift), *(draw_shift(drift, name) for name in shown)]


def repayment_charts(report: Monitoring) -> list[Picture]:
    """Draw the bad rates by month, by band of probability and by age, as far as the report has them."""
    charts = []
    if months := [(each.month, each.performance) for each in report.vintages if each.performance]:
        charts.append(
            _draw_rates("Bad rate by month", "Month in which the loan began", months[-_MAX_MONTHS:])
        )
    if report.performance:
        bands = [(str(number), each) for number, each in enumerate(report.performance.bands, 1)]
        charts.append(_draw_rates("Bad rate by band", "Band of probability, the safest first", bands))
    if aged := [each for each in report.vintages if each.performance and len(each.bad_rate_by_age or ()) > 1]:
        charts.append(_draw_ages(aged))
    return charts


def _ring(x: float, y: float, colour: str) -> Markup:
    return element("circle", cx=x, cy=y, r=6, fill="none", stroke=colour, stroke_width=3)


def _describe_cutoff(cutoff: Cutoff) -> tuple[str, str]:
    """Return what a cutoff means as the one that approves, and as the one that declines."""
    at, approved, others = cutoff.approve_below, cutoff.approval_rate, cutoff.bad_rate_of_others
    return (
        f"Below {at}, {percent(approved)} are approved; {percent(cutoff.bad_rate)} of those went bad.",
        f"From {at}, nobody is declined."
        if others is None
        else f"From {at}, up to {percent(1 - approved)} are declined; {percent(others)} of those went bad.",
    )


def _draw_rates(title: str, label: str, groups: Sequence[tuple[str, BadRate]]) -> Picture:
    highest = max(max(rate.high, rate.predicted) for _, rate in groups)
    plot = Plot(
        Axis(label, -0.5, len(groups) - 0.5, [(x, name) for x, (name, _) in enumerate(groups)], True),
        axis_around("Bad rate", [0, highest], percent_tick),
    )
    shapes, findings = plot.grid() + plot.labels(), []
    for x, (name, rate) in enumerate(groups):
        findings.append(f"{name}: {percent(rate.observed)} went bad, {percent(rate.predicted)} predicted.")
        (cx, cy), (_, predicted) = plot.at(x, rate.observed), plot.at(x, rate.predicted)
        interval = line([plot.at(x, rate.low), plot.at(x, rate.high)], VERMILION, stroke_width=1.5)
        dot = element("circle", cx=cx, cy=cy, r=4, fill=VERMILION)
        dash = line([(cx - 8, predicted), (cx + 8, predicted)], INK, stroke_width=2.5)
        shapes.append(with_tooltip(findings[-1], interval, dash, dot))
    legend = [
        LegendEntry("Observed, with its 95% interval", VERMILION),
        LegendEntry("Predicted", INK, "none"),
    ]
    caption = "Among the loans whose repayment is reported."
    return Picture(title, caption, " ".join(findings), shapes, plot.height, legend=legend)


def _draw_ages(vintages: Sequence[Vintage]) -> Picture:
    """Draw each month's cumulative bad rate. Of many months, an even choice that ends with the latest."""
    step = (len(vintages) - 1) // len(SERIES) + 1
    curves = {each.month: each.bad_rate_by_age or [] for each in vintages[::-step][::-1]}
    plot = Plot(
        axis_between("Months since the loan began", 0, max(5, *(len(each) - 1 for each in curves.values()))),
        axis_around("Gone bad so far", [0, *(each[-1] for each in curves.values())], percent_tick),
    )
    legend = list(map(LegendEntry, curves, SERIES, cycle(("none", "6 3", "2 2"))))
    shapes: list[Markup] = plot.grid() + plot.labels()
    for month, colour, dashes in legend:
        points = [plot.at(age, rate) for age, rate in enumerate(curves[month])]
        shapes.append(line(points, colour, stroke_width=2, stroke_dasharray=dashes))
    caption = "The share of all of a month's loans, reported or not."
    findings = " ".join(f"{month}: {percent(rates[-1])} so far." for month, rates in curves.items())
    footnote = f"Drawn: one month in {step}." if step > 1 else ""
    return Picture(
        "Bad rate as loans age", caption, findings, shapes, plot.height, legend=legend, footnote=footnote
    )
