"""Bar charts: importance, one prediction's contributions, and drift."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from markupsafe import Markup

from app.engine.inference.additive import apply_link
from app.errors import Conflict
from app.lending.monitoring.schemas import Drift, Stability
from app.models.model import Model
from app.models.schemas import ModelDetails
from app.predictions.contributions import choose_explained_class, find_contributions
from app.tabular.encoding.encoded import Encoded
from app.tabular.values.labels import Scalar
from app.web.formatting import BASES, cell, counted, number, percent, short_bins
from app.web.plots.drawing.axes import axis_between
from app.web.plots.drawing.palette import BLUE, GRID, INK, LINE, MUTED, ORANGE, VERMILION
from app.web.plots.drawing.svg import WIDTH, LegendEntry, Picture, line, rect, text, with_tooltip
from app.web.plots.drawing.text_layout import shorten, text_width
from app.web.plots.outline import name_score

Measure = Literal["permutation", "impurity"]

_MAX_BARS = 20
_MAX_STEPS = 12
_ROW_HEIGHT, _BAR_HEIGHT, _MAX_LABEL_WIDTH = 24, 14, 180
_STATUS_COLOURS = {"too_few": LINE, "stable": BLUE, "moderate": ORANGE, "major": VERMILION}


class _Bar(NamedTuple):
    start: float
    end: float
    colour: str


class _Row(NamedTuple):
    label: str
    note: str
    bars: Sequence[_Bar]
    whisker: tuple[float, float] | None = None


def draw_importance(model: ModelDetails, wanted: Measure | None = None) -> Picture:
    """Draw feature importance, by default by permutation: impurity favours features with many values."""
    importance = model.importance
    assert importance is not None
    if wanted == "permutation" and not importance.permutation:
        raise Conflict(
            "The model has no permutation importance. Train it with a `holdout`, "
            "or import it with reference data."
        )
    if importance.permutation and importance.permutation_basis and wanted != "impurity":
        errors = importance.permutation_standard_error or {}
        rows = [
            _permutation_row(name, rise or 0, errors.get(name) or 0)
            for name, rise in importance.permutation.items()
        ]
        loss = "Brier score" if model.classes else "mean squared error"
        caption = (
            f"The rise in {BASES[importance.permutation_basis]} {loss} when a feature is shuffled, ± 1 s.e."
        )
    else:
        rows = [
            _Row(name, percent(share), [_Bar(0, share, BLUE)]) for name, share in importance.impurity.items()
        ]
        caption = "Each feature's share of the gain of all splits."
    return _chart("Feature importance", caption, rows[:_MAX_BARS], footnote=_omitted_note(rows))


def draw_contributions(model: Model, encoded: Encoded, asked_class: Scalar | None = None) -> Picture:
    """Draw a waterfall from the baseline to the prediction for the one row in `encoded`."""
    found = find_contributions(model, encoded.matrix, choose_explained_class(model, asked_class))
    is_probability, level = model.scale == "probability", found.baselines.item()
    rows = [_Row("Average", _score_text(model, level), [_Bar(level, level, INK)])]
    for label, change in _steps(encoded, found.values[0].tolist()):
        note = f"{change * 100:+.2f} pp" if is_probability else number(change, "+")
        rows.append(_Row(label, note, [_Bar(level, level + change, VERMILION if change > 0 else BLUE)]))
        level += change
    rows.append(_Row("This prediction", _score_text(model, round(level, 12)), [_Bar(level, level, INK)]))
    what = name_score(model, model.classes[found.outputs.item()] if model.classes else None)
    legend = [LegendEntry("Raises it", VERMILION), LegendEntry("Lowers it", BLUE)]
    return _chart("Contributions", f"How each value moves {what}: exact Shapley values.", rows, legend)


def draw_drift(drift: Drift) -> Picture:
    """Draw the PSI of the score and of the most shifted features, with a bar for each window."""
    _check_decisions(drift)
    named = [("The probability", _score_windows(drift))] if drift.score else []
    named += [(name, _feature_windows(drift, name)) for name in drift.features]
    rows = [
        _Row(
            name,
            "; ".join(map(_psi_and_status, windows)),
            [_Bar(0, each.largest_psi, _STATUS_COLOURS[each.status]) for each in windows],
        )
        for name, windows in named
    ]
    recent = f", and then of the latest {drift.recent.decisions:,}," if drift.recent else ""
    caption = (
        f"The population stability index of {counted(drift.decisions, 'decision')}{recent} against training. "
        "From 0.10 a shift is moderate, and from 0.25 major."
    )
    notes = _omitted_note(rows), _too_few_note([each for _, windows in named[:_MAX_BARS] for each in windows])
    return _chart("Drift", caption, rows[:_MAX_BARS], footnote=" ".join(notes).strip(), min_extent=0.25)


def draw_shift(drift: Drift, feature: str | None) -> Picture:
    """Draw each bin's share in the baseline and in each window, for a feature or, if None, the score."""
    _check_decisions(drift)
    whole, *_ = windows = _score_windows(drift) if feature is None else _feature_windows(drift, feature)
    legend = [
        LegendEntry("Held-out rows" if feature is None else "Training", LINE),
        LegendEntry(counted(drift.decisions, "decision"), BLUE),
    ]
    caption = f"PSI {_psi_and_status(whole)}{_minority_note(whole)}."
    if drift.recent:
        legend.append(LegendEntry(f"The latest {drift.recent.decisions:,}", INK))
        caption += f" In the latest: {_psi_and_status(windows[1])}{_minority_note(windows[1])}."
    rows = [
        _Row(
            label,
            " → ".join(map(percent, shares)),
            [_Bar(0, share or 0, key.colour) for share, key in zip(shares, legend, strict=True)],
        )
        for label, *shares in zip(
            short_bins(whole.bins), whole.expected, *(each.observed for each in windows), strict=True
        )
        if any(shares)
    ]
    return _chart(
        f"Drift of {shorten(feature or 'the probability', 260)}",
        caption,
        rows,
        legend,
        _too_few_note(windows),
    )


def _score_text(model: Model, score: float) -> str:
    """Format a score on the model's scale, followed by the probability or number that it stands for."""
    link = model.ensemble.link
    if link not in ("logit", "log"):
        return percent(score) if model.scale == "probability" else number(score)
    linked = apply_link(link, np.array([[score]])).item(-1)
    return f"{number(score)} ({percent(linked) if model.classes else number(linked)})"


def _score_windows(drift: Drift) -> list[Stability]:
    return [window.score for window in (drift, drift.recent) if window and window.score]


def _feature_windows(drift: Drift, name: str) -> list[Stability]:
    return [window.features[name] for window in (drift, drift.recent) if window]


def _minority_note(stability: Stability) -> str:
    return ", among the less common values" if stability.is_led_by_minority else ""


def _permutation_row(name: str, rise: float, error: float) -> _Row:
    return _Row(name, number(float(f"{rise:.3g}")), [_Bar(0, rise, BLUE)], (rise - error, rise + error))


def _steps(encoded: Encoded, changes: list[float]) -> list[tuple[str, float]]:
    """Return the largest contributions with their labels, and then the sum of the others."""
    moved = sorted(
        (index for index, change in enumerate(changes) if change), key=lambda at: -abs(changes[at])
    )
    steps = [(_name_value(encoded, index), changes[index]) for index in moved[:_MAX_STEPS]]
    if others := moved[_MAX_STEPS:]:
        steps.append((counted(len(others), "other feature"), sum(changes[index] for index in others)))
    return steps


def _name_value(encoded: Encoded, position: int) -> str:
    value = f" = {shorten(cell(encoded.sent(0, position)), _MAX_LABEL_WIDTH / 2)}"
    return shorten(encoded.features[position].name, _MAX_LABEL_WIDTH - text_width(value)) + value


def _check_decisions(drift: Drift) -> None:
    if not drift.decisions:
        raise Conflict("There are no decisions to measure drift on. Make some, or widen the window.")


def _psi_and_status(stability: Stability) -> str:
    return f"{stability.shown_psi}, {stability.status.replace('_', ' ')}"


def _too_few_note(windows: Sequence[Stability]) -> str:
    """Return a sentence that says how many decisions the windows with too few need, if there are any."""
    needed = [each.decisions_needed or 0 for each in windows if each.status == "too_few"]
    if not all(needed):
        return "Too few: chance could explain the shift, even with ten times as many decisions."
    return f"Too few: a window needs about {max(needed):,} decisions to rule out chance." if needed else ""


def _omitted_note(rows: Sequence[_Row]) -> str:
    return f"Not shown: {counted(len(rows) - _MAX_BARS, 'lesser feature')}." if rows[_MAX_BARS:] else ""


def _chart(
    title: str,
    caption: str,
    rows: Sequence[_Row],
    legend: Sequence[LegendEntry] = (),
    footnote: str = "",
    min_extent: float | None = None,
) -> Picture:
    """Draw bars with labels on the left and figures on the right. The scale reaches `min_extent`."""
    values = [value for row in rows for bar in row.bars for value in (*bar[:2], *(row.whisker or ()))]
    axis = axis_between("", min(values), max(values if min_extent is None else [*values, min_extent]))
    left = min(max(text_width(row.label) for row in rows), _MAX_LABEL_WIDTH) + 10
    plot_width = WIDTH - left - max(text_width(row.note) for row in rows) - 12
    shapes = [
        _draw_row(row, index * _ROW_HEIGHT, left, lambda value: left + plot_width * axis.share(value))
        for index, row in enumerate(rows)
    ]
    findings = " ".join(f"{row.label}: {row.note}." for row in rows)
    return Picture(
        title, caption, findings, shapes, len(rows) * _ROW_HEIGHT, legend=legend, footnote=footnote
    )


def _draw_row(row: _Row, top: float, left: float, x_of: Callable[[float], float]) -> Markup:
    middle, thickness = top + _ROW_HEIGHT / 2, _BAR_HEIGHT / len(row.bars)
    shapes = [
        line([(0, top), (WIDTH, top)], GRID),
        text(left - 10, middle, shorten(row.label, _MAX_LABEL_WIDTH), "end"),
        text(WIDTH, middle, row.note, "end", fill=MUTED),
    ]
    for index, bar in enumerate(row.bars):
        start, end = sorted((x_of(bar.start), x_of(bar.end)))
        y = middle - _BAR_HEIGHT / 2 + index * thickness
        shapes.append(rect(start, y, max(end - start, 1.5), thickness, bar.colour, rx=1.5))
    if row.whisker:
        shapes.append(line([(x_of(value), middle) for value in row.whisker], INK, stroke_width=1.5))
    return with_tooltip(f"{row.label}: {row.note}", *shapes)
