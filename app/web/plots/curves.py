"""Line charts: out-of-bag error, boosting's loss, error against cp, ROC and calibration."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Literal, NamedTuple

from markupsafe import Markup

from app.errors import Conflict
from app.evaluations.schemas import Report
from app.models.results import ClassificationMetrics, Subtree
from app.models.schemas import ModelDetails
from app.web.formatting import counted, number, percent
from app.web.plots.drawing.axes import Axis, Plot, axis_around, axis_between, percent_tick, plain_tick
from app.web.plots.drawing.palette import BLUE, INK, LINE, SERIES, VERMILION, tint
from app.web.plots.drawing.svg import LegendEntry, Picture, Point, element, line
from app.web.plots.drawing.text_layout import shorten
from app.web.plots.outline import name_class

NamedReports = Sequence[tuple[str, Report]]
"""Each model's name, and its report."""
Against = Literal["size", "cp"]

_ENOUGH_ROWS = 30
_LOSSES = {"errors": "Error", "brier": "Brier score", "squared_error": "Squared error"}
_SOLID, _DASHED = "none", "6 3"
_DASHES = (_SOLID, _DASHED, "2 2", "9 3 2 3")


class _Series(NamedTuple):
    key: LegendEntry
    points: Sequence[Point]
    dotted: bool = False


def draw_oob_error(model: ModelDetails) -> Picture:
    """Draw a forest's out-of-bag error against its number of trees."""
    points = [(each.trees, each.error) for each in model.oob_curve or [] if each.error is not None]
    if not points:
        raise Conflict("The model has no out-of-bag error. Only a forest whose trees leave rows out has one.")
    what, show = ("Rows misclassified", percent) if model.classes else ("Mean squared error", number)
    trees, error = points[-1]
    plot = Plot(
        axis_between("Trees", 0, max(trees, 5)),
        axis_around(what, [y for _, y in points], percent_tick if model.classes else plain_tick),
    )
    shapes = _draw(plot, [_Series(LegendEntry(what, BLUE, _SOLID), points, len(points) < 10)])
    caption = f"{show(error)} with {counted(trees, 'tree')}. A flat end means that more would not help."
    return Picture("Out-of-bag error", caption, f"It starts at {show(points[0][1])}.", shapes, plot.height)


def draw_loss(model: ModelDetails) -> Picture:
    """Draw a boosted model's training and validation loss against its number of trees."""
    training = [(each.trees, each.training) for each in model.loss_curve or [] if each.training is not None]
    if not model.loss_curve or not training:
        raise Conflict('The model has no loss curve. Only a "gradient_boosting" model trained here has one.')
    validation = [(each.trees, each.validation) for each in model.loss_curve if each.validation is not None]
    what, each_class = "Log loss" if model.classes else "Mean squared error", len(model.classes or ()) > 2
    plot = Plot(
        axis_between(
            "Trees for each class" if each_class else "Trees", 0, max(model.loss_curve[-1].trees, 5)
        ),
        axis_around(what, [loss for _, loss in training + validation]),
    )
    series = [_Series(LegendEntry("Training", BLUE, _DASHED), training, len(training) < 10)]
    trees, loss = training[-1]
    caption = "The number of trees was given, so no rows were set aside to stop early."
    if validation:
        series += [
            _Series(LegendEntry("Validation", VERMILION, _SOLID), validation, len(validation) < 10),
            _Series(LegendEntry("Served", INK, "2 2"), [(trees, plot.y.low), (trees, plot.y.high)]),
        ]
        lowest = number(dict(validation)[trees])
        caption = f"Early stopping chose {counted(trees, 'tree')}, at a validation loss of {lowest}."
    findings, legend = f"The training loss ends at {number(loss)}.", [each.key for each in series]
    return Picture("Loss curve", caption, findings, _draw(plot, series), plot.height, legend=legend)


def draw_pruning(model: ModelDetails, against: Against | None = None) -> Picture:
    """Draw a CART tree's error against its size or cp, by default against whichever chose the tree.

    Only `cp_table` has the values of cp that a training request takes.
    """
    if not model.cp_table:
        raise Conflict('The model has no cp table. Only a "cart" tree has one.')
    if model.pruning and against != "cp":
        loss, table, served = _LOSSES[model.pruning.loss], model.pruning.table, model.pruning.chosen
        caption = (
            f"Cross-validation chose the served tree, which has {counted(table[served].splits, 'split')}."
        )
        return _draw_subtrees(table, "size", loss, served, caption)
    if model.pruning:
        caption = "The trees that a given cp would give. Cross-validation chose the served one, without a cp."
        return _draw_subtrees(model.cp_table, "cp", "Error", None, caption)
    caption = f"The served tree has {counted(model.cp_table[-1].splits, 'split')}."
    return _draw_subtrees(model.cp_table, against or "cp", "Error", len(model.cp_table) - 1, caption)


def draw_roc(reports: NamedReports, target: str | None, positive_class: str | None, rows: str) -> Picture:
    """Draw each model's ROC curve. `rows` describes the scored rows, for the caption."""
    series = []
    for (name, report), key in zip(reports, _legend_entries(), strict=False):
        if not report.roc or not isinstance(report.metrics, ClassificationMetrics):
            raise Conflict("A ROC curve needs classes and, with more than two, a `positive_class`.")
        auc = next(each.auc for each in report.per_class or [] if each.label == positive_class)
        if auc is None:
            raise Conflict("A ROC curve needs rows both of the positive class and of another.")
        points = [(each.false_positive_rate or 0, each.true_positive_rate or 0) for each in report.roc]
        series.append(_Series(key._replace(label=f"{shorten(name, 300)}: AUC {auc:.3f}"), points))
    plot = Plot(
        axis_between("False positive rate", 0, 1, percent_tick),
        axis_between("True positive rate", 0, 1, percent_tick),
    )
    sought = name_class(target, str(positive_class))
    caption = f"Finding {sought} among {_weighted(rows, reports)}. The diagonal is chance."
    findings = " ".join(f"{each.key.label}." for each in series)
    shapes = [_diagonal(plot), *_draw(plot, series)]
    return Picture("ROC curve", caption, findings, shapes, plot.height, legend=[each.key for each in series])


def draw_calibration(
    reports: NamedReports, target: str | None, positive_class: str | None, rows: str
) -> Picture:
    """Draw each model's observed against its predicted values, in bands of prediction."""
    series, n_small_bands = [], 0
    for (name, report), key in zip(reports, _legend_entries(), strict=False):
        if not report.bands:
            raise Conflict("With more than two classes, calibration needs a `positive_class`.")
        # Tied scores can leave a band of a row or two, whose share is mere chance.
        min_rows = min(report.metrics.rows / len(report.bands) / 5, _ENOUGH_ROWS)
        bands = [band for band in report.bands if band.rows >= min_rows]
        n_small_bands += len(report.bands) - len(bands)
        points = [(band.predicted, band.observed) for band in bands if band.observed is not None]
        series.append(_Series(key._replace(label=name), points, dotted=True))
    values = [value for each in series for point in each.points for value in point]
    if positive_class is None:
        axis, observed = axis_around("Mean prediction", values), "Mean observed"
    else:
        axis = axis_around("Mean predicted probability", [0, *values], percent_tick)
        observed = f"Observed share of {name_class(target, positive_class)}"
    plot = Plot(axis, axis._replace(label=observed))
    caption = f"{_weighted(rows, reports)}, in bands of prediction. The diagonal is perfect."
    if n_small_bands:
        caption += f" Not drawn: {counted(n_small_bands, 'band')} of too few rows."
    gaps = ((each.key.label, max(abs(x - y) for x, y in each.points)) for each in series)
    findings = " ".join(f"{name} is off by at most {number(gap)}." for name, gap in gaps)
    shapes = [_diagonal(plot), *_draw(plot, series)]
    return Picture(
        "Calibration", caption, findings, shapes, plot.height, legend=[each.key for each in series]
    )


def _draw_subtrees(
    table: Sequence[Subtree], against: Against, loss: str, served: int | None, caption: str
) -> Picture:
    trained = [(x, row.relative_error) for x, row in enumerate(table) if row.relative_error is not None]
    tested = [(x, row.cv_error, row.cv_std or 0) for x, row in enumerate(table) if row.cv_error is not None]
    band = [(x, y + std) for x, y, std in tested] + [(x, y - std) for x, y, std in reversed(tested)]
    label = "cp (the tree grows to the right)" if against == "cp" else "Splits"
    names = [f"{row.cp:.2g}" if against == "cp" else f"{row.splits:,}" for row in table]
    plot = Plot(
        Axis(label, -0.5, len(table) - 0.5, list(enumerate(names))[:: len(table) // 6 + 1]),
        axis_around(f"{loss}, relative to no split", [1, *(y for _, y in trained + band)]),
    )
    dotted = len(table) < 30
    series = [
        _Series(LegendEntry("Training", BLUE, _DASHED), trained, dotted),
        _Series(
            LegendEntry("Cross-validated ± 1 s.e.", VERMILION, _SOLID), [each[:2] for each in tested], dotted
        ),
    ]
    if served is not None:
        series.append(
            _Series(LegendEntry("Served", INK, "2 2"), [(served, plot.y.low), (served, plot.y.high)])
        )
    outline = " ".join("{:.1f},{:.1f}".format(*plot.at(*point)) for point in band)
    shapes = [element("polygon", points=outline, fill=tint(VERMILION, 0.16)), *_draw(plot, series)]
    findings = (
        f"The lowest cross-validated error is {number(min(y for _, y, _ in tested))}." if tested else ""
    )
    legend = [each.key for each in series if each.points]
    return Picture(f"Error against {against}", caption, findings, shapes, plot.height, legend=legend)


def _weighted(rows: str, reports: NamedReports) -> str:
    return f"{rows}, weighted" if any(report.metrics.weighted for _, report in reports) else rows


def _legend_entries() -> Iterator[LegendEntry]:
    return (LegendEntry("", colour, dashes) for colour, dashes in zip(cycle(SERIES), cycle(_DASHES)))


def _diagonal(plot: Plot) -> Markup:
    return line([(plot.left, plot.bottom), (plot.right, plot.top)], LINE)


def _draw(plot: Plot, series: Sequence[_Series]) -> list[Markup]:
    shapes = plot.grid() + plot.labels()
    for (_, colour, dashes), points, dotted in series:
        placed = [plot.at(*point) for point in points]
        shapes.append(line(placed, colour, stroke_width=2, stroke_dasharray=dashes, stroke_linejoin="round"))
        shapes += (element("circle", cx=x, cy=y, r=3, fill=colour) for x, y in placed if dotted)
    return shapes
