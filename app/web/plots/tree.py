"""A tree as SVG. It grows from left to right, so that long conditions and many branches fit on a page."""

from collections.abc import Iterator
from itertools import accumulate, zip_longest
from typing import NamedTuple

from markupsafe import Markup

from app.web.plots.drawing.palette import GRID, INK, LINE, LIT, MUTED, PAPER
from app.web.plots.drawing.svg import LegendEntry, Picture, element, rect, text, with_tooltip
from app.web.plots.drawing.text_layout import LINE_HEIGHT, shorten, text_width
from app.web.plots.outline import LABEL_WIDTH, Node, Outline

_CARD_HEIGHT, _MIN_WIDTH, _PADDING = 50, 116, 9
_COLUMN_GAP, _ROW_GAP = 38, 14
_BADGE_HEIGHT = 20
_BOLD_WIDTH_FACTOR = 1.06


class _Subtree(NamedTuple):
    """A subtree's layout. Vertical positions are relative to the middle of its root's box."""

    node: Node
    children: list[tuple[float, "_Subtree"]]
    contour: list[tuple[float, float]]
    """The top and the bottom of the space that it takes in each column."""


def draw_tree(outline: Outline) -> Picture:
    layout = _lay_out(outline.nodes[0])
    top, bottom = min(top for top, _ in layout.contour), max(bottom for _, bottom in layout.contour)
    widths = _column_widths(outline.nodes[0])
    lefts = list(accumulate((width + _COLUMN_GAP for width in widths), initial=0.0))
    placed = list(_place(layout, 0, -top))
    branches = [
        (child.node.lit, _draw_branch(child.node, lefts[column] + widths[column], y, y + offset))
        for subtree, column, y in placed
        for offset, child in subtree.children
    ]
    shapes = [shape for _, shape in sorted(branches, key=lambda branch: branch[0])]  # the lit on top
    shapes += (_draw_node(each.node, lefts[column], y, widths[column]) for each, column, y in placed)
    findings = " ".join(
        f"{_summary(node)}." for node in outline.nodes if node.lit or not outline.nodes[0].lit
    )
    legend = [LegendEntry(shorten(label, LABEL_WIDTH), colour) for label, colour in outline.colours.items()]
    return Picture(
        outline.title, outline.caption, findings, shapes, bottom - top, lefts[-1] - _COLUMN_GAP, legend
    )


def _lay_out(node: Node) -> _Subtree:
    """Lay out a subtree. Each child moves up to its earlier siblings until they touch in some column."""
    children, contour = list[tuple[float, _Subtree]](), list[tuple[float, float]]()
    for child in map(_lay_out, node.children):
        overlaps = (
            above[1] - below[0] + _ROW_GAP for above, below in zip(contour, child.contour, strict=False)
        )
        offset = max(overlaps, default=0.0)
        moved = [(top + offset, bottom + offset) for top, bottom in child.contour]
        contour = [((above or below)[0], (below or above)[1]) for above, below in zip_longest(contour, moved)]
        children.append((offset, child))
    middle = children[-1][0] / 2 if children else 0.0
    own = (-_CARD_HEIGHT / 2 - _height_above(node), _CARD_HEIGHT / 2 + LINE_HEIGHT * bool(node.hidden))
    return _Subtree(
        node,
        [(offset - middle, child) for offset, child in children],
        [own, *((top - middle, bottom - middle) for top, bottom in contour)],
    )


def _height_above(node: Node) -> float:
    return LINE_HEIGHT * len(node.label) + _BADGE_HEIGHT * bool(node.observed) + 3


def _place(subtree: _Subtree, column: int, y: float) -> Iterator[tuple[_Subtree, int, float]]:
    yield subtree, column, y
    for offset, child in subtree.children:
        yield from _place(child, column + 1, y + offset)


def _column_widths(root: Node) -> list[float]:
    widths, column = [], [root]
    while column:
        widths.append(max(map(_width, column)))
        column = [child for node in column for child in node.children]
    return widths


def _width(node: Node) -> float:
    outcome = min(
        _BOLD_WIDTH_FACTOR * text_width(f"{node.prediction}  {node.probability}") + 2 * _PADDING, LABEL_WIDTH
    )
    labels = (text_width(words) * (_BOLD_WIDTH_FACTOR if node.lit else 1) for words in node.label)
    return max(_MIN_WIDTH, outcome, text_width(node.observed) + 12, text_width(node.more), *labels)


def _draw_branch(node: Node, x: float, parent_y: float, y: float) -> Markup:
    bend = x + _COLUMN_GAP / 2
    curve = (
        f"M{x:.1f} {parent_y:.1f}C{bend:.1f} {parent_y:.1f} {bend:.1f} {y:.1f} {x + _COLUMN_GAP:.1f} {y:.1f}"
    )
    colour, width = (LIT, 2 + 2 * node.lit) if node.lit else (LINE, 1.25)
    return element("path", d=curve, fill="none", stroke=colour, stroke_width=width)


def _draw_node(node: Node, x: float, y: float, width: float) -> Markup:
    top, left, right = y - _CARD_HEIGHT / 2, x + _PADDING, x + width - _PADDING
    prediction = shorten(
        node.prediction, (right - left - text_width(f" {node.probability}")) / _BOLD_WIDTH_FACTOR
    )
    border, thickness = (LIT, 2.25) if node.lit else (LINE, 1)
    shapes = [
        *_draw_label(node, x, top - _height_above(node)),
        rect(x, top, width, _CARD_HEIGHT, node.fill, rx=6, stroke=border, stroke_width=thickness),
        text(left, top + 13, prediction, font_weight="bold"),
        text(right, top + 13, node.probability, "end"),
        *_draw_shares(node, left, top + 23, right - left),
        text(left, top + 38, node.rows, fill=MUTED),
    ]
    if node.hidden:
        shapes.append(text(left, top + _CARD_HEIGHT + 9, node.more, fill=MUTED, font_style="italic"))
    return with_tooltip(
        _summary(node), *shapes, data_node=node.id, data_lit=f"{node.lit:.6g}" if node.lit else None
    )


def _draw_label(node: Node, x: float, top: float) -> Iterator[Markup]:
    for index, words in enumerate(node.label):
        middle = top + (index + 0.5) * LINE_HEIGHT
        yield text(x + 1, middle, words, fill=INK, font_weight="bold" if node.lit else None)
    if node.observed:
        top += len(node.label) * LINE_HEIGHT
        width = text_width(node.observed) + 12
        yield rect(x, top + 1, width, _BADGE_HEIGHT - 3, LIT, rx=8.5)
        yield text(x + width / 2, top + _BADGE_HEIGHT / 2 - 0.5, node.observed, "middle", fill=PAPER)


def _draw_shares(node: Node, x: float, y: float, width: float) -> Iterator[Markup]:
    yield rect(x, y, width, 5, GRID)
    for share, colour in node.shares:
        yield rect(x, y, width * share, 5, colour)
        x += width * share


def _summary(node: Node) -> str:
    outcome = f"{node.prediction} {node.probability}".strip()
    return ", ".join(
        filter(None, [f"Node {node.id}", node.branch, node.observed, outcome, node.rows, node.more])
    )
