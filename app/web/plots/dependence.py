"""Step charts of an answer over one feature: what-if curves and partial dependence."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from markupsafe import Markup

from app.counterfactuals import curves
from app.counterfactuals.fields import VariedField, model_field
from app.counterfactuals.service import choose_output
from app.lending.decisions import alternatives
from app.lending.policy.assessment import Assessor
from app.lending.policy.offers import policy_field, raw_cutoff
from app.models.model import Model
from app.schemas import Json
from app.tabular.values.dates import to_days
from app.tabular.values.labels import Scalar
from app.web.formatting import cell, counted, number, percent
from app.web.plots.drawing.axes import Axis, Plot, axis_around, percent_tick, plain_tick
from app.web.plots.drawing.palette import BLUE, GREEN, INK, LINE, ORANGE, PAPER, VERMILION
from app.web.plots.drawing.svg import LegendEntry, Picture, element, line, rect, with_tooltip
from app.web.plots.drawing.text_layout import shorten
from app.web.plots.outline import name_class
from app.web.plots.regions import feature_axis

_MAX_CATEGORIES = 24
_MARGIN = 0.06
# Each outcome has a colour, and a height for its strip, so that colour is not the only sign.
_OUTCOMES = {
    "approve": ("Approved (low strip)", GREEN, 4),
    "refer": ("Referred", ORANGE, 9),
    "decline": ("Declined (high strip)", VERMILION, 14),
    None: ("Refused", LINE, 1.5),
}


class _Step(NamedTuple):
    """The part of a segment that is on the horizontal axis."""

    start: float
    end: float
    height: float
    segment: Json


class _Chart(NamedTuple):
    """What the vertical axis shows."""

    label: str
    heights: Sequence[float]  # per segment
    is_probability: bool
    cutoffs: Sequence[tuple[LegendEntry, float]] = ()


def draw_what_if(model: Model, row: Mapping[str, Any], name: str, label: Scalar | None) -> Picture:
    """Draw one row's answer over a feature."""
    curve = curves.what_if(model, row, name)
    caption = "The model's answer for this row, with every other value unchanged."
    return _draw(
        "What if", caption, model_field(model, name, "feature"), curve, _model_chart(model, curve, label)
    )


def draw_policy_what_if(assessor: Assessor, applicant: Mapping[str, Any], name: str) -> Picture:
    """Draw one applicant's calibrated probability and outcome over a field, with the cutoffs."""
    curve, config = alternatives.what_if(assessor, applicant, name), assessor.config
    heights = [each["probability"] for each in curve["segments"]]
    cutoffs = _cutoffs(assessor, (config.policy.approve_below, config.policy.decline_from))
    chart = _Chart(_probability_of(assessor.model, config.bad_class), heights, True, cutoffs)
    caption = (
        "The decision with every other value unchanged. The strip is the outcome, rules and guards included."
    )
    return _draw("What if", caption, policy_field(assessor, name, "feature"), curve, chart)


def draw_partial_dependence(
    model: Model, curve: Json, label: Scalar | None, assessor: Assessor | None
) -> Picture:
    """Draw a `PartialDependence`. With an assessor, it is of the bad class and has the cutoffs."""
    chart = _model_chart(model, curve, assessor.config.bad_class if assessor else label)
    if curve["rows"]:
        caption = f"The mean answer for {counted(curve['rows'], 'row')}, with this feature set to each value."
    else:
        caption = "An approximate mean answer, from the weights of the trees' branches and not from rows."
    if assessor:
        policy = assessor.config.policy
        raw = [raw_cutoff(assessor.calibrate, each) for each in (policy.approve_below, policy.decline_from)]
        chart = chart._replace(cutoffs=_cutoffs(assessor, raw))
        if assessor.config.calibration.method != "none":
            caption += " Each cutoff is drawn where the model's uncalibrated probability reaches it."
    return _draw("Partial dependence", caption, model_field(model, curve["feature"], "feature"), curve, chart)


def _model_chart(model: Model, curve: Json, label: Scalar | None) -> _Chart:
    output = choose_output(model, label, "class")
    if not model.classes:
        return _Chart("Prediction", [each["prediction"] for each in curve["segments"]], False)
    name = model.classes[output]
    return _Chart(
        _probability_of(model, name), [each["probabilities"][name] for each in curve["segments"]], True
    )


def _probability_of(model: Model, label: str) -> str:
    return f"Probability of {name_class(model.target, label)}"


def _cutoffs(assessor: Assessor, heights: Sequence[float]) -> list[tuple[LegendEntry, float]]:
    policy = assessor.config.policy
    keys = (
        LegendEntry(f"Approve below {percent_tick(policy.approve_below)}", GREEN, "6 3"),
        LegendEntry(f"Decline from {percent_tick(policy.decline_from)}", VERMILION, "2 2"),
    )
    return [(key, min(height, 1)) for key, height in zip(keys, heights, strict=True)]


def _draw(title: str, caption: str, field: VariedField, curve: Json, chart: _Chart) -> Picture:
    is_categorical, show = field.source.kind == "categorical", percent if chart.is_probability else number
    x, steps, own, footnote = (_place_categories if is_categorical else _place_intervals)(field, curve, chart)
    heights = [step.height for step in steps]
    on_axis = [*heights, *(height for _, height in chart.cutoffs), *[0.0] * chart.is_probability]
    y = axis_around(chart.label, on_axis, percent_tick if chart.is_probability else plain_tick)
    has_outcomes = "outcome" in steps[0].segment
    plot = Plot(x, y._replace(low=y.low - (y.high - y.low) * 0.09) if has_outcomes else y)
    shapes, legend = plot.grid(), [key for key, _ in chart.cutoffs]
    if has_outcomes:
        shapes += (_outcome_strip(plot, step) for step in steps)
        shown = {step.segment["outcome"] for step in steps}
        legend += (LegendEntry(*style[:2]) for outcome, style in _OUTCOMES.items() if outcome in shown)
    shapes += plot.labels() + _draw_steps(plot, steps, is_categorical)
    for (_, colour, dashes), height in chart.cutoffs:
        ends = plot.at(x.low, height), plot.at(x.high, height)
        shapes.append(line(ends, colour, stroke_width=1.5, stroke_dasharray=dashes))
    if own is not None:
        cx, cy = plot.at(own, next((step for step in steps if own < step.end), steps[-1]).height)
        shapes.append(element("circle", cx=cx, cy=cy, r=5, fill=INK, stroke=PAPER, stroke_width=2))
        caption += f" The dot is the given value, {shorten(cell(curve['value']), 160)}."
    elif "value" in curve:
        caption += f" The given value, {shorten(cell(curve['value']), 160)}, is not on the axis."
    findings = f"It ranges from {show(min(heights))} to {show(max(heights))}."
    footnote = " ".join([footnote, *(notice.message for notice in curve["notices"])]).strip()
    title = f"{title}: {shorten(field.name, 240)}"
    return Picture(title, caption, findings, shapes, plot.height, legend=legend, footnote=footnote)


def _place_intervals(
    field: VariedField, curve: Json, chart: _Chart
) -> tuple[Axis, list[_Step], float | None, str]:
    """Return an axis over the steps and the given value, the steps, that value's place, and a footnote."""
    edges = [_as_number(each["from"]) for each in curve["segments"][1:]]
    given = field.read({field.name: curve.get("value")})[0]
    own = [given] if given == given else []
    first, last = field.source.min, field.source.max
    # Past the last threshold the curve is flat, and a policy's limits may be far from any real value.
    inside = [each for each in edges if first is None or last is None or first <= each <= last]
    known = inside if len(inside) > 2 else [*inside, *(each for each in (first, last) if each is not None)]
    low, high = min(known + own, default=0.0), max(known + own, default=0.0)
    margin = (high * _MARGIN - low * _MARGIN) or 1
    axis = feature_axis(field.feature, low - margin, high + margin)
    ends = [min(max(edge, axis.low), axis.high) for edge in (axis.low, *edges, axis.high)]
    steps = map(_Step, ends, ends[1:], chart.heights, curve["segments"])
    return axis, [step for step in steps if step.start < step.end], own[0] if own else None, ""


def _place_categories(
    field: VariedField, curve: Json, chart: _Chart
) -> tuple[Axis, list[_Step], float | None, str]:
    """Return the same for categories, which rise by their answer. Of many, only both ends are kept."""
    pairs = zip(chart.heights, curve["segments"], strict=True)
    ranked = sorted(
        ((height, name, each) for height, each in pairs for name in each["values"]), key=lambda e: e[:2]
    )
    half = _MAX_CATEGORIES // 2
    kept = [
        each
        for rank, each in enumerate(ranked)
        if not half <= rank < len(ranked) - half or each[1] == curve.get("value")
    ]
    names = [name for _, name, _ in kept]
    axis = Axis(field.name, 0, len(kept), [(index + 0.5, name) for index, name in enumerate(names)], True)
    steps = [_Step(index, index + 1, height, segment) for index, (height, _, segment) in enumerate(kept)]
    own = names.index(curve["value"]) + 0.5 if curve.get("value") in names else None
    footnote = f"Not drawn: {len(ranked) - len(kept):,} between these." if len(kept) < len(ranked) else ""
    return axis, steps, own, footnote


def _as_number(shown: float | str) -> float:
    return to_days(datetime.fromisoformat(shown)) if isinstance(shown, str) else shown


def _draw_steps(plot: Plot, steps: Sequence[_Step], is_categorical: bool) -> list[Markup]:
    if is_categorical:
        bars = (
            [plot.at(step.start + 0.15, step.height), plot.at(step.end - 0.15, step.height)] for step in steps
        )
        return [line(ends, BLUE, stroke_width=3) for ends in bars]
    corners = (plot.at(x, step.height) for step in steps for x in (step.start, step.end))
    return [line(corners, BLUE, stroke_width=2, stroke_linejoin="round")]


def _outcome_strip(plot: Plot, step: _Step) -> Markup:
    label, colour, height = _OUTCOMES[step.segment["outcome"]]
    left, right = (plot.at(x, plot.y.low)[0] for x in (step.start, step.end))
    strip = rect(left, plot.bottom - height, right - left, height, colour, shape_rendering="crispEdges")
    return with_tooltip(", ".join([label.split()[0], *step.segment["rules"]]), strip)
