"""What a model predicts over two features, while the others are held still."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from app.engine.arrays import FloatArray
from app.engine.stats.drift.distribution import Distribution
from app.models.model import Model
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.feature import Feature
from app.web.formatting import cell, counted
from app.web.plots.drawing.axes import Axis, Plot, axis_around, axis_between, percent_tick, plain_tick
from app.web.plots.drawing.palette import BLUE, GRID, INK, PAPER, SERIES, VERMILION, class_colours, tint
from app.web.plots.drawing.svg import Key, Picture, element, text
from app.web.plots.drawing.text_layout import measure, shorten, unbroken

_STEPS = 96
_MOST_HELD = 24
_CATEGORY_ROOM = 16
_FEW_DAYS = 4

Levels = NDArray[np.intp]
"""[y, x]: each cell's position in the legend."""


class Sweep(NamedTuple):
    """One of the two features, and its value in each of the equal cells along its axis."""

    position: int
    axis: Axis
    values: FloatArray

    def locate(self, value: float) -> float | None:
        """Where a value is on the axis, if it is."""
        if self.axis.is_categorical:
            return self.values.tolist().index(value) + 0.5 if value in self.values else None
        return value if self.axis.low <= value <= self.axis.high else None


def sweep(position: int, feature: Feature, distribution: Distribution) -> Sweep:
    """Over the training range, or over the commonest categories."""
    if codes := distribution.categories:
        ticks = [(place + 0.5, feature.categories[code]) for place, code in enumerate(codes)]
        return Sweep(position, Axis(feature.name, 0, len(codes), ticks, True), np.array(codes, np.float64))
    axis = axis_between(feature.name, feature.min or 0, feature.max or 0)
    if feature.kind == "date":
        axis = axis._replace(ticks=[(days, _date_tick(feature, days, axis)) for days, _ in axis.ticks])
    shares = (np.arange(_STEPS) + 0.5) / _STEPS
    return Sweep(position, axis, axis.low * (1 - shares) + axis.high * shares)


def draw_regions(model: Model, x: Sweep, y: Sweep, held: Encoded, is_given: bool) -> Picture:
    """`held` is one row. If the caller gave it, it is marked."""
    scores = np.stack([_score_line(model, held, x, y.position, value) for value in y.values])
    plot = Plot(x.axis, y.axis, max(240, y.axis.is_categorical * len(y.values) * _CATEGORY_ROOM))
    winners = model.predictor.predict_class(scores)
    what, levels, legend = (
        _shade_amounts(model, scores) if scores.shape[2] <= 2 else _shade_classes(model, winners)
    )
    shapes = [*_draw_cells(plot, levels, legend), _draw_borders(plot, winners), *plot.labels()]
    if len(model.classes) > 2:
        shapes += _name_regions(plot, winners, model.classes)
    caption = f"{what}{' A line parts the predicted classes.' if np.ptp(winners) else ''}"
    across, up = (each.locate(held.matrix.item(0, each.position)) for each in (x, y))
    if is_given and across is not None and up is not None:
        cx, cy = plot.at(across, up)
        shapes.append(element("circle", cx=cx, cy=cy, r=6, fill=INK, stroke=PAPER, stroke_width=2))
        caption += " The dot is the given row."
    elif is_given:
        caption += " The given row has no dot: its value is missing or off an axis."
    others = [
        unbroken(f"{shorten(name, 200)} = {shorten(cell(held.observed(0, position)), 200)}")
        for position, name in enumerate(model.encoder.names)
        if position not in (x.position, y.position)
    ]
    findings = f"{x.axis.label} runs across, and {y.axis.label} up. {_held_at(others, is_given, len(others))}"
    footnote = _held_at(others, is_given, _MOST_HELD)
    return Picture(
        "Decision regions", caption, findings, shapes, plot.height, legend=legend, footnote=footnote
    )


def _date_tick(feature: Feature, days: float, axis: Axis) -> str:
    """Within a day, only the time tells the ticks apart."""
    day, _, time = str(feature.display(days)).partition("T")
    return time[:8] if time and axis.high - axis.low < _FEW_DAYS else day


def _score_line(model: Model, held: Encoded, x: Sweep, y_position: int, y_value: float) -> FloatArray:
    matrix = np.repeat(held.matrix, len(x.values), axis=0)
    matrix[:, x.position], matrix[:, y_position] = x.values, y_value
    return model.predictor.predict(matrix)


def _shade_amounts(model: Model, scores: FloatArray) -> tuple[str, Levels, list[Key]]:
    if model.positive_class is None:
        what, amounts, colour, show = "The predicted value.", scores[..., 0], BLUE, plain_tick
    else:
        what = f"The probability of “{shorten(model.positive_class, 160)}”."
        amounts, colour, show = (
            scores[..., model.classes.index(model.positive_class)],
            VERMILION,
            percent_tick,
        )
    axis = axis_around("", [amounts.min(), amounts.max()])
    edges = [axis.low, *(value for value, _ in axis.ticks if 1e-6 < axis.share(value) < 1 - 1e-6), axis.high]
    legend = [
        Key(
            f"{show(edges[level])} to {show(edges[level + 1])}",
            tint(colour, (level + 0.5) / (len(edges) - 1)),
        )
        for level in range(len(edges) - 1)
    ]
    return what, np.searchsorted(edges[1:-1], amounts, side="right"), legend


def _shade_classes(model: Model, winners: Levels) -> tuple[str, Levels, list[Key]]:
    """The classes that cover most get a colour each, and the others share grey."""
    areas = np.bincount(winners.ravel())
    present = np.argsort(-areas, kind="stable")[: np.count_nonzero(areas)].tolist()
    own, levels, legend = class_colours(model), np.full(winners.shape, len(SERIES)), list[Key]()
    for winner, colour in zip(present, SERIES, strict=False):
        levels[winners == winner] = len(legend)
        legend.append(Key(model.classes[winner], tint(own.get(model.classes[winner], colour), 0.55)))
    if others := present[len(SERIES) :]:
        legend.append(Key(f"{len(others)} more", GRID))
    return "The predicted class.", levels, legend


def _draw_cells(plot: Plot, levels: Levels, legend: Sequence[Key]) -> Iterator[Markup]:
    runs: list[list[str]] = [[] for _ in legend]
    for row, cells in enumerate(levels.tolist()):
        column = 0
        for level, run in groupby(cells):
            length = len(list(run))
            runs[level].append(f"M{column} {row}h{length}v1h-{length}z")
            column += length
    for key, outline in zip(legend, runs, strict=True):
        transform = _from_cells(plot, levels)
        yield element(
            "path", d="".join(outline), fill=key.colour, transform=transform, shape_rendering="crispEdges"
        )


def _draw_borders(plot: Plot, winners: Levels) -> Markup:
    upright = (f"M{column + 1} {row}v1" for row, column in np.argwhere(np.diff(winners, axis=1)))
    level = (f"M{column} {row + 1}h1" for row, column in np.argwhere(np.diff(winners, axis=0)))
    outline, transform = "".join([*upright, *level]), _from_cells(plot, winners)
    return element("path", d=outline, stroke=INK, transform=transform, vector_effect="non-scaling-stroke")


def _name_regions(plot: Plot, winners: Levels, classes: Sequence[str]) -> Iterator[Markup]:
    """Each class's name goes where it fits within that class's area, if anywhere."""
    across, up = _cell_size(plot, winners)
    for winner in np.unique(winners).tolist():
        name = shorten(classes[winner], 100)
        rows, columns = math.ceil(14 / -up), math.ceil((measure(name) + 4) / across)
        if len(places := np.argwhere(sliding_window_view(winners == winner, (rows, columns)).all((2, 3)))):
            row, column = places[np.abs(places - np.median(places, axis=0)).sum(axis=1).argmin()].tolist()
            yield text(
                plot.left + (column + columns / 2) * across,
                plot.bottom + (row + rows / 2) * up,
                name,
                "middle",
            )


def _cell_size(plot: Plot, cells: Levels) -> tuple[float, float]:
    """The height is negative, since rows count upward."""
    return (plot.right - plot.left) / cells.shape[1], (plot.top - plot.bottom) / cells.shape[0]


def _from_cells(plot: Plot, cells: Levels) -> str:
    across, up = _cell_size(plot, cells)
    return f"translate({plot.left:.2f} {plot.bottom:.2f}) scale({across:.5f} {up:.5f})"


def _held_at(others: Sequence[str], is_given: bool, most: int) -> str:
    if not others:
        return "The model has no other feature."
    more = f", and {counted(len(others) - most, 'other')}" if others[most:] else ""
    return f"Held at {'the given' if is_given else 'typical'} values: {', '.join(others[:most])}{more}."
