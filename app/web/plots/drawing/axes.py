"""Scales with round ticks, and the plotting area that two of them span."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from markupsafe import Markup

from app.web.plots.drawing.palette import GRID, LINE, MUTED
from app.web.plots.drawing.svg import WIDTH, Point, line, text
from app.web.plots.drawing.text_layout import measure, shorten

_STEPS = 5
# An axis reaches at least this far from zero, since steps among subnormal numbers would round to nothing.
_SMALLEST = 1e-290
_LONGEST_TICK = 110


class Axis(NamedTuple):
    label: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    is_categorical: bool = False
    """Then no tick can be guessed from its neighbours, so each must have its label."""

    def share(self, value: float) -> float:
        """From 0 at the low end to 1. Halving first keeps the widest range finite."""
        return (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2)


def plain_tick(value: float) -> str:
    return f"{value:,.12g}"


def percent_tick(value: float) -> str:
    return f"{value * 100:.6g}%"


def axis_between(label: str, low: float, high: float, show: Callable[[float], str] = plain_tick) -> Axis:
    low, high = float(low), float(high)
    if low == high == 0:
        high = 1.0
    elif max(abs(low), abs(high)) < _SMALLEST:
        low, high = -_SMALLEST if low < 0 else 0.0, _SMALLEST if high > 0 else 0.0
    elif high - low <= abs(high) * 1e-12:
        low, high = low - abs(low) / 10, high + abs(high) / 10
    low, high = max(low, -sys.float_info.max), min(high, sys.float_info.max)
    step = _round_step(high / _STEPS - low / _STEPS)
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return Axis(label, low, high, [(each * step, show(each * step)) for each in multiples])


def axis_around(label: str, values: Iterable[float], show: Callable[[float], str] = plain_tick) -> Axis:
    """It ends on round numbers."""
    _, low, high, *_ = axis_between(label, min(values := list(values)), max(values))
    step = _round_step(high / _STEPS - low / _STEPS)
    return axis_between(label, math.floor(low / step) * step, math.ceil(high / step) * step, show)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * 0.75)


class Plot:
    """A plotting area of that height, as wide as its labels leave room for."""

    def __init__(self, x: Axis, y: Axis, height: float = 230) -> None:
        self.x, self.y, self.top, self.bottom = x, y, 24.0, 24 + height
        self.left = 8 + min(max(measure(label) for _, label in y.ticks), _LONGEST_TICK)
        self.right = WIDTH - 12.0
        widest = max(measure(label) for _, label in x.ticks)
        self._turns_ticks = x.is_categorical and (widest + 4) * len(x.ticks) > self.right - self.left
        self.height = self.bottom + 28 + (min(widest, _LONGEST_TICK) if self._turns_ticks else 12)

    def at(self, x: float, y: float) -> Point:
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
            shapes.append(text(self.left - 8, y, shorten(label, _LONGEST_TICK), "end", fill=MUTED))
        return shapes + self._x_ticks()

    def _x_ticks(self) -> list[Markup]:
        """A label that would touch the one before it, or the edge, is left out."""
        shapes, taken = [], -12.0
        for value, label in self.x.ticks:
            x, half = self.at(value, self.y.low)[0], measure(label) / 2
            shapes.append(line([(x, self.bottom), (x, self.bottom + 4)], LINE))
            if self._turns_ticks:
                turn = f"rotate(-90 {x:.1f} {self.bottom + 8:.1f})"
                label = shorten(label, _LONGEST_TICK)
                shapes.append(text(x, self.bottom + 8, label, "end", fill=MUTED, transform=turn))
            elif taken <= x - half and x + half <= WIDTH + 14:
                shapes.append(text(x, self.bottom + 14, label, "middle", fill=MUTED))
                taken = x + half + 4
        return shapes
