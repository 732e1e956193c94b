"""Shapes, and the frame that every picture shares. All text is escaped here, and nothing has a style."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup, escape

from app.web.plots.drawing.palette import INK, MUTED, PAPER
from app.web.plots.drawing.text_layout import LINE_HEIGHT, SIZE, printable, shorten, text_width, wrap

MARGIN = 16
WIDTH = 392
"""The width of a chart, inside its margins. On a phone, its text is then still 11 pixels high."""

Attribute = str | float | None
Point = tuple[float, float]

_TITLE_SIZE = 15
_SWATCH = 24
_MAX_LINE_WIDTH = 1000


def element(name: str, *children: str, **attributes: Attribute) -> Markup:
    """Return an SVG element. Children are escaped unless they are `Markup`; `a_b` is written `a-b`."""
    written = "".join(_attribute(key, value) for key, value in attributes.items() if value is not None)
    content = "".join(child if isinstance(child, Markup) else escape(printable(child)) for child in children)
    return Markup(f"<{name}{written}>{content}</{name}>")


def _attribute(name: str, value: str | float) -> str:
    written = escape(value) if isinstance(value, str) else f"{round(value, 2):.10g}"
    return f' {name.replace("_", "-")}="{written}"'


def text(x: float, y: float, content: str, anchor: str | None = None, **attributes: Attribute) -> Markup:
    """Return a line of text whose vertical middle is at `y`."""
    return element("text", content, x=x, y=y + 4, text_anchor=anchor, **attributes)


def rect(x: float, y: float, width: float, height: float, fill: str, **attributes: Attribute) -> Markup:
    return element("rect", x=x, y=y, width=width, height=height, fill=fill, **attributes)


def line(points: Iterable[Point], stroke: str, **attributes: Attribute) -> Markup:
    written = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return element("polyline", points=written, fill="none", stroke=stroke, **attributes)


def with_tooltip(tooltip: str, *shapes: Markup, **attributes: Attribute) -> Markup:
    return element("g", element("title", tooltip), *shapes, **attributes)


class LegendEntry(NamedTuple):
    """An entry of a legend: a patch, or with `dashes` a line."""

    label: str
    colour: str
    dashes: str | None = None


@dataclass(frozen=True)
class Picture:
    """A finished plot. A template can insert it as it is."""

    title: str
    caption: str
    findings: str
    """What a reader who can't see the picture would learn from it."""
    shapes: Sequence[Markup]
    height: float
    width: float = WIDTH
    legend: Sequence[LegendEntry] = ()
    footnote: str = ""

    def svg(self) -> Markup:
        canvas = _Canvas(max(self.width, WIDTH))
        canvas.write(self.title, _TITLE_SIZE, font_size=_TITLE_SIZE, font_weight="bold")
        canvas.write(self.caption, fill=MUTED)
        canvas.add_legend(self.legend)
        canvas.place(self.shapes, self.height)
        canvas.write(self.footnote, fill=MUTED)
        width, height = round(canvas.width + 2 * MARGIN), round(canvas.bottom + MARGIN)
        return element(
            "svg",
            element("title", self.title),
            element("desc", f"{self.caption} {self.findings}"),
            rect(0, 0, width, height, PAPER, rx=8),
            *canvas.shapes,
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {width} {height}",
            width=width,
            height=height,
            role="img",
            font_family="Arial, Helvetica, sans-serif",
            font_size=SIZE,
            fill=INK,
        )

    __html__ = svg


class _Canvas:
    """A canvas on which text, legends and shapes are stacked from the top down."""

    def __init__(self, width: float) -> None:
        self.width, self.bottom, self.shapes = width, float(MARGIN), list[Markup]()

    def write(self, paragraph: str, size: int = SIZE, **attributes: Attribute) -> None:
        for each in wrap(paragraph, min(self.width, _MAX_LINE_WIDTH), size):
            self.shapes.append(text(MARGIN, self.bottom + size / 2 + 1, each, None, **attributes))
            self.bottom += size + 5

    def add_legend(self, keys: Sequence[LegendEntry]) -> None:
        left = self.width
        for label, colour, dashes in keys:
            label = shorten(label, WIDTH - _SWATCH)
            if left + _SWATCH + text_width(label) > self.width:
                left, self.bottom = 0, self.bottom + LINE_HEIGHT + 3
            x, y = MARGIN + left, self.bottom - 6
            swatch = (
                line([(x, y), (x + 18, y)], colour, stroke_width=2.5, stroke_dasharray=dashes)
                if dashes
                else rect(x, y - 5, 18, 10, colour, rx=2)
            )
            self.shapes += swatch, text(x + _SWATCH, y, label)
            left += _SWATCH + text_width(label) + 14

    def place(self, shapes: Sequence[Markup], height: float) -> None:
        self.shapes.append(element("g", *shapes, transform=f"translate({MARGIN} {self.bottom + 12:g})"))
        self.bottom += height + 18
