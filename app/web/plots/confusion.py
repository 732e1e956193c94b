"""The plot of a confusion matrix."""

import numpy as np
from markupsafe import Markup

from app.models.results import Confusion
from app.web.formatting import number, percent
from app.web.plots.drawing.palette import BLUE, GRID, MUTED, VERMILION, tint
from app.web.plots.drawing.svg import WIDTH, LegendEntry, Picture, rect, text, with_tooltip
from app.web.plots.drawing.text_layout import shorten, text_width

_MAX_LABEL_WIDTH = 120
_MATRIX_HEIGHT = 220
_MAX_TINT = 0.6


def draw_confusion(confusion: Confusion, rows: str) -> Picture:
    """Draw the matrix as shaded cells. `rows` describes the counted rows, for the caption."""
    counts, labels = (
        np.array(confusion.counts),
        [shorten(each, _MAX_LABEL_WIDTH) for each in confusion.labels],
    )
    longest = max(map(text_width, labels))
    left = max(longest, text_width("Actual")) + 10
    width = max(
        (WIDTH - left) / len(labels),
        max(map(text_width, map(_format_count, np.unique(counts).tolist()))) + 6,
        20,
    )
    height = max(_MATRIX_HEIGHT / len(labels), 22)
    is_upright = longest + 6 <= width
    top = 40 if is_upright else longest + 28
    right, bottom = left + width * len(labels), top + height * len(labels)

    shapes = [
        text((left + right) / 2, 6, "Predicted", "middle", fill=MUTED),
        text(left - 10, top - 12, "Actual", "end", fill=MUTED),
    ]
    for index, label in enumerate(labels):
        x = left + (index + 0.5) * width
        turned = text(x, top - 6, label, transform=f"rotate(-90 {x:.1f} {top - 6:.1f})")
        shapes.append(text(x, top - 12, label, "middle") if is_upright else turned)
        shapes.append(text(left - 10, top + (index + 0.5) * height, label, "end"))
        shapes.append(rect(left, top + index * height, right - left, height, "none", stroke=GRID))
    shapes += (
        _draw_cell(confusion, row, column, (left + column * width, top + row * height, width, height))
        for row, column in np.argwhere((counts > 0) | (len(labels) <= 10)).tolist()
    )
    weighted = ", as sums of weights" if counts.dtype.kind == "f" else ""
    caption = f"{rows}{weighted}. The shade is the share of the actual class."
    findings = f"{percent(counts.trace() / counts.sum())} are predicted rightly."
    legend = [LegendEntry("Right", tint(BLUE, _MAX_TINT)), LegendEntry("Wrong", tint(VERMILION, _MAX_TINT))]
    return Picture("Confusion matrix", caption, findings, shapes, bottom, right, legend)


def _draw_cell(confusion: Confusion, row: int, column: int, box: tuple[float, float, float, float]) -> Markup:
    x, y, width, height = box
    count, total = confusion.counts[row][column], sum(confusion.counts[row])
    share, centre, middle = count / (total or 1), x + width / 2, y + height / 2
    shade = tint(BLUE if row == column else VERMILION, _MAX_TINT * share**0.5)
    shapes = [rect(x + 1, y + 1, width - 2, height - 2, shade, rx=2)]
    if height > 50 and total:
        shapes.append(
            text(centre, middle - 9, _format_count(count), "middle", font_weight="bold", font_size=15)
        )
        shapes.append(text(centre, middle + 10, percent(share), "middle"))
    else:
        shapes.append(text(centre, middle, _format_count(count), "middle"))
    return with_tooltip(
        f"{confusion.labels[row]} predicted as {confusion.labels[column]}: {_format_count(count)}", *shapes
    )


def _format_count(count: float) -> str:
    return f"{count:,}" if isinstance(count, int) else number(count)
