"""Scales with round ticks, and the plotting area that two of them span."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from markupsafe import Markup

from app.web.plots.drawing.palette import GRID, LINE, MUTED
from app.web.plots.drawing.svg import WIDTH, Point, line, text
from app.web.plots.drawing.text_layout import shorten, text_width

_N_STEPS = 5
# An axis reaches at least this far from zero, since steps among subnormal numbers would round to nothing.
_MIN_EXTENT = 1e-290
_MAX_TICK_WIDTH = 110


class Axis(NamedTuple):
    label: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    is_categorical: bool = False
    """Whether the ticks are categories. Each then needs its label, since none can be guessed."""

    def share(self, value: float) -> float:
        """Return the value's position from 0 (low) to 1 (high). Halving keeps the widest range finite."""
        return (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2)


def plain_tick(value: float) -> str:
    return f"{value:,.12g}"


def percent_tick(value: float) -> str:
    return f"{value * 100:.6g}%"


def axis_between(label: str, low: float, high: float, show: Callable[[float], str] = plain_tick) -> Axis:
    """Return an axis from `low` to `high`, widened if that range is empty, with round ticks."""
    low, high = float(low), float(high)
    if low == high == 0:
        high = 1.0
    elif max(abs(low), abs(high)) < _MIN_EXTENT:
        low, high = -_MIN_EXTENT if low < 0 else 0.0, _MIN_EXTENT if high > 0 else 0.0
    elif high - low <= abs(high) * 1e-12:
        low, high = low - abs(low) / 10, high + abs(high) / 10
    low, high = max(low, -sys.float_info.max), min(high, sys.float_info.max)
    step = _round_step(high / _N_STEPS - low / _N_STEPS)
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return Axis(label, low, high, [(each * step, show(each * step)) for each in multiples])


def axis_around(label: str, values: Iterable[float], show: Callable[[float], str] = plain_tick) -> Axis:
    """Return an axis that covers the values and ends on round numbers."""
    _, low, high, *_ = axis_between(label, min(values := list(values)), max(values))
    step = _round_step(high / _N_STEPS - low / _N_STEPS)
    return axis_between(label, math.floor(low / step) * step, math.ceil(high / step) * step, show)


def _round_step(min_step: float) -> float:
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step * 0.75)


class Plot:
    """A plotting area of a given height, as wide as its axis labels allow."""

    def __init__(self, x: Axis, y: Axis, height: float = 230) -> None:
        self.x, self.y, self.top, self.bottom = x, y, 24.0, 24 + height
        self.left = 8 + min(max(text_width(label) for _, label in y.ticks), _MAX_TICK_WIDTH)
        self.right = WIDTH - 12.0
        widest = max(text_width(label) for _, label in x.ticks)
        self._turns_ticks = x.is_categorical and (widest + 4) * len(x.ticks) > self.right - self.left
        self.height = self.bottom + 28 + (min(widest, _MAX_TICK_WIDTH) if self._turns_ticks else 12)

    def at(self, x: float, y: float) -> Point:
        """Return the position on the canvas of a point in the data's units."""
        return (
            self.left + self.x.share(x) * (self.right - self.left),
            self.bottom - self.y.share(y) * (self.bottom - self.top),
        )

    def grid(self) -> list[Markup]:
        levels = (self.at(self.x.low, value)[1] for value, _ in self.y.ticks)
        return [line([(self.left, y), (self.right, y)], GRID) for y in levels]

    def labels(self) -> list[Markup]:
        shapes = [
            line([(self.left, self.bottom), (self.right, self.bottom)], LINE),
            text(0, 6, shorten(self.y.label, WIDTH)),
            text((self.left + self.right) / 2, self.height - 6, shorten(self.x.label, 300), "middle"),
        ]
        for value, label in self.y.ticks:
            y = self.at(self.x.low, value)[1]
            shapes.append(text(self.left - 8, y, shorten(label, _MAX_TICK_WIDTH), "end", fill=MUTED))
        return shapes + self._x_ticks()

    def _x_ticks(self) -> list[Markup]:
        """Return the ticks, leaving out a label that would touch the one before it or the edge."""
        shapes, taken = [], -12.0
        for value, label in self.x.ticks:
            x, half = self.at(value, self.y.low)[0], text_width(label) / 2
            shapes.append(line([(x, self.bottom), (x, self.bottom + 4)], LINE))
            if self._turns_ticks:
                turn = f"rotate(-90 {x:.1f} {self.bottom + 8:.1f})"
                label = shorten(label, _MAX_TICK_WIDTH)
                shapes.append(text(x, self.bottom + 8, label, "end", fill=MUTED, transform=turn))
            elif taken <= x - half and x + half <= WIDTH + 14:
                shapes.append(text(x, self.bottom + 14, label, "middle", fill=MUTED))
                taken = x + half + 4
        return shapes
