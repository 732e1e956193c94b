"""Decision regions: a model's predictions over two features, with the others held fixed."""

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
from app.tabular.values.dates import FIRST_DAY, LAST_DAY
from app.web.formatting import cell, counted
from app.web.plots.drawing.axes import Axis, Plot, axis_around, axis_between, percent_tick, plain_tick
from app.web.plots.drawing.palette import BLUE, GRID, INK, PAPER, SERIES, VERMILION, class_colours, tint
from app.web.plots.drawing.svg import LegendEntry, Picture, element, text
from app.web.plots.drawing.text_layout import shorten, text_width, unbroken
from app.web.plots.outline import name_class

_CELLS_PER_AXIS = 96
_MAX_LISTED_VALUES = 24
_CATEGORY_HEIGHT = 16
_FEW_DAYS = 4

Levels = NDArray[np.intp]
"""Each cell's position in the legend, indexed by [y, x]."""


class GridAxis(NamedTuple):
    """One of the two features, and its value in each of the equal cells along its axis."""

    position: int
    axis: Axis
    values: FloatArray

    def locate(self, value: float) -> float | None:
        """Return the value's position on the axis, or None if it is not on it."""
        if self.axis.is_categorical:
            return self.values.tolist().index(value) + 0.5 if value in self.values else None
        return value if self.axis.low <= value <= self.axis.high else None


def grid_axis(position: int, feature: Feature, distribution: Distribution) -> GridAxis:
    """Return an axis over the feature's training range, or over its commonest categories."""
    if codes := distribution.categories:
        ticks = [(index + 0.5, feature.categories[code]) for index, code in enumerate(codes)]
        return GridAxis(position, Axis(feature.name, 0, len(codes), ticks, True), np.array(codes, np.float64))
    axis = feature_axis(feature, feature.min or 0, feature.max or 0)
    shares = (np.arange(_CELLS_PER_AXIS) + 0.5) / _CELLS_PER_AXIS
    return GridAxis(position, axis, axis.low * (1 - shares) + axis.high * shares)


def feature_axis(feature: Feature, low: float, high: float) -> Axis:
    """Return an axis over a range of a feature's numbers or dates."""
    if feature.kind != "date":
        return axis_between(feature.name, low, high)
    axis = axis_between(feature.name, max(low, FIRST_DAY), min(high, LAST_DAY))
    return axis._replace(ticks=[(days, _date_tick(feature, days, axis)) for days, _ in axis.ticks])


def draw_regions(model: Model, x: GridAxis, y: GridAxis, held: Encoded, is_given: bool) -> Picture:
    """Draw the predictions with the other features as in the one row `held`, marked if `is_given`."""
    scores = np.stack([_score_line(model, held, x, y.position, value) for value in y.values])
    plot = Plot(x.axis, y.axis, max(240, y.axis.is_categorical * len(y.values) * _CATEGORY_HEIGHT))
    predicted = model.predictor.predict_class(scores)
    what, levels, legend = (
        _shade_amounts(model, scores) if scores.shape[2] <= 2 else _shade_classes(model, predicted)
    )
    shapes = [*_draw_cells(plot, levels, legend), _draw_borders(plot, predicted), *plot.labels()]
    if len(model.classes) > 2:
        shapes += _name_regions(plot, predicted, model.classes)
    caption = f"{what}{' A line parts the predicted classes.' if np.ptp(predicted) else ''}"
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
    footnote = _held_at(others, is_given, _MAX_LISTED_VALUES)
    return Picture(
        "Decision regions", caption, findings, shapes, plot.height, legend=legend, footnote=footnote
    )


def _date_tick(feature: Feature, days: float, axis: Axis) -> str:
    """Return a tick's date, or its time of day if the axis spans only a few days."""
    day, _, time = str(feature.display(days)).partition("T")
    return time[:8] if time and axis.high - axis.low < _FEW_DAYS else day


def _score_line(model: Model, held: Encoded, x: GridAxis, y_position: int, y_value: float) -> FloatArray:
    matrix = np.repeat(held.matrix, len(x.values), axis=0)
    matrix[:, x.position], matrix[:, y_position] = x.values, y_value
    return model.predictor.predict(matrix)


def _shade_amounts(model: Model, scores: FloatArray) -> tuple[str, Levels, list[LegendEntry]]:
    if model.positive_class is None:
        what, amounts, colour, show = "The predicted value.", scores[..., 0], BLUE, plain_tick
    else:
        what = f"The probability of {name_class(model.target, model.positive_class)}."
        amounts, colour, show = (
            scores[..., model.classes.index(model.positive_class)],
            VERMILION,
            percent_tick,
        )
    axis = axis_around("", [amounts.min(), amounts.max()])
    edges = [axis.low, *(value for value, _ in axis.ticks if 1e-6 < axis.share(value) < 1 - 1e-6), axis.high]
    legend = [
        LegendEntry(
            f"{show(edges[level])} to {show(edges[level + 1])}",
            tint(colour, (level + 0.5) / (len(edges) - 1)),
        )
        for level in range(len(edges) - 1)
    ]
    return what, np.searchsorted(edges[1:-1], amounts, side="right"), legend


def _shade_classes(model: Model, predicted: Levels) -> tuple[str, Levels, list[LegendEntry]]:
    """Return the caption, levels and legend. The largest classes get colours, and the rest grey."""
    areas = np.bincount(predicted.ravel())
    present = np.argsort(-areas, kind="stable")[: np.count_nonzero(areas)].tolist()
    own, levels, legend = class_colours(model), np.full(predicted.shape, len(SERIES)), list[LegendEntry]()
    for class_index, colour in zip(present, SERIES, strict=False):
        levels[predicted == class_index] = len(legend)
        legend.append(
            LegendEntry(model.classes[class_index], tint(own.get(model.classes[class_index], colour), 0.55))
        )
    if others := present[len(SERIES) :]:
        legend.append(LegendEntry(f"{len(others)} more", GRID))
    return "The predicted class.", levels, legend


def _draw_cells(plot: Plot, levels: Levels, legend: Sequence[LegendEntry]) -> Iterator[Markup]:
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


def _draw_borders(plot: Plot, predicted: Levels) -> Markup:
    upright = (f"M{column + 1} {row}v1" for row, column in np.argwhere(np.diff(predicted, axis=1)))
    level = (f"M{column} {row + 1}h1" for row, column in np.argwhere(np.diff(predicted, axis=0)))
    outline, transform = "".join([*upright, *level]), _from_cells(plot, predicted)
    return element("path", d=outline, stroke=INK, transform=transform, vector_effect="non-scaling-stroke")


def _name_regions(plot: Plot, predicted: Levels, classes: Sequence[str]) -> Iterator[Markup]:
    """Yield each class's name at a spot where it fits within that class's area, if there is one."""
    across, up = _cell_size(plot, predicted)
    for class_index in np.unique(predicted).tolist():
        name = shorten(classes[class_index], 100)
        rows, columns = math.ceil(14 / -up), math.ceil((text_width(name) + 4) / across)
        if len(
            places := np.argwhere(sliding_window_view(predicted == class_index, (rows, columns)).all((2, 3)))
        ):
            row, column = places[np.abs(places - np.median(places, axis=0)).sum(axis=1).argmin()].tolist()
            yield text(
                plot.left + (column + columns / 2) * across,
                plot.bottom + (row + rows / 2) * up,
                name,
                "middle",
            )


def _cell_size(plot: Plot, cells: Levels) -> tuple[float, float]:
    """Return a cell's width and height. The height is negative, since rows count upward."""
    return (plot.right - plot.left) / cells.shape[1], (plot.top - plot.bottom) / cells.shape[0]


def _from_cells(plot: Plot, cells: Levels) -> str:
    across, up = _cell_size(plot, cells)
    return f"translate({plot.left:.2f} {plot.bottom:.2f}) scale({across:.5f} {up:.5f})"


def _held_at(others: Sequence[str], is_given: bool, max_listed: int) -> str:
    if not others:
        return "The model has no other feature."
    more = f", and {counted(len(others) - max_listed, 'other')}" if others[max_listed:] else ""
    return f"Held at {'the given' if is_given else 'typical'} values: {', '.join(others[:max_listed])}{more}."
