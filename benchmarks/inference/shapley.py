"""Time exact Shapley values beside shapiq and shap, which get the same forest and must agree with us."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.explain.tree_shap import Explainer
from app.engine.inference.predictor import Predictor
from app.engine.learners.forest.fit import ForestConfig, fit_forest
from app.engine.tree.nodes import Trees
from benchmarks.conversation import PROGRAMS, Ask, conversation
from benchmarks.harness import OURS, THREADS, Options, Row, peer_program, seconds, take_turns
from benchmarks.shapes import SHAPES, Shape

_PEERS = ("shapiq", "shap")
# On the larger tables, shap takes seconds a row.
_SHAPES = ("adult", "german_credit", "small", "wide", "categories", "blanks", "skewed", "letter", "housing")
_SINGLE_ROWS = 16  # rows explained one at a time, as in peers/shapley.py
# A batch is sized to keep the peers busy for a second or so.
_LEAVES_PER_BATCH, _MIN_ROWS = 6_000_000, 16 * THREADS
_TOLERANCE = 1e-7


def run(options: Options) -> Iterator[Row]:
    for name in filter(options.wants, SHAPES if options.only else _SHAPES):
        yield from _compare(name, SHAPES[name](), options.repeats)


def _compare(name: str, shape: Shape, repeats: int) -> Iterator[Row]:
    trees, rows = _grow(shape)
    rows = rows[: max(_LEAVES_PER_BATCH // trees.n_leaves, _MIN_ROWS)]
    explainer = Explainer(Predictor(trees, np.zeros(rows.shape[1], np.int32)))
    outputs = np.zeros(len(rows), np.intp)
    expected = explainer.contributions(rows, outputs)
    ours = {
        "one": lambda: [explainer.contributions(row[None], outputs[:1]) for row in rows[:_SINGLE_ROWS]],
        "batch": lambda: explainer.contributions(rows, outputs, Control(THREADS)),
    }
    with TemporaryDirectory() as folder:
        np.savez(Path(folder, "forest.npz"), rows=rows, expected=expected, **_as_peers_take(trees))
        program = peer_program("shapley", "python"), PROGRAMS / "shapley.py", folder, str(THREADS)
        with conversation(*program) as ask:
            for mode, work, count in (
                ("one", "one row", _SINGLE_ROWS),
                ("batch", "a row of a batch", len(rows)),
            ):
                turns = {OURS: lambda mode=mode, count=count: seconds(ours[mode]) / count}
                turns |= {
                    peer: partial(_peer_seconds, ask, peer, mode, np.abs(expected).max()) for peer in _PEERS
                }
                notes = f"{trees.n_leaves:,} leaves" + f", {count:,} rows" * (mode == "batch")
                figures = take_turns(turns, repeats)
                yield Row(f"Shapley values, {work}", f"{name}, {shape.size}", figures, 3, notes=notes)


def _grow(shape: Shape) -> tuple[Trees, np.ndarray]:
    """Return 100 trees with leaves of 5 rows, and the test rows. Categories are numbers, as shap requires."""
    x, y, x_test, _ = (part.astype(np.float64) for part in shape.as_numbers())
    n_classes = 0 if shape.is_regression else int(y.max()) + 1
    data = TrainingSet(list(x.T.copy()), np.zeros(x.shape[1], np.int32), y, n_classes, np.ones(len(y)))
    params = ForestConfig(
        criterion="gini" if n_classes else "variance", min_samples_split=2, min_samples_leaf=5
    )
    return fit_forest(data, params, 0, Control(THREADS)).trees, x_test


def _as_peers_take(trees: Trees) -> dict[str, np.ndarray]:
    """Return the trees in the peers' format, where nodes count from each root and go left at `<=`."""
    is_split = trees.n_children > 0
    left = trees.first_child - np.repeat(trees.roots, np.diff(trees.roots, append=trees.n_nodes))
    return {
        "roots": trees.roots,
        "children_left": np.where(is_split, left, -1),
        "children_right": np.where(is_split, left + 1, -1),
        "missing": np.where(is_split, left + trees.missing_child, -1),
        "features": trees.feature,
        "thresholds": np.nextafter(trees.threshold, -np.inf),
        "values": trees.value[:, 0] / trees.n_trees,
        "node_sample_weight": trees.weight,
    }


def _peer_seconds(ask: Ask, peer: str, mode: str, largest_value: float) -> float:
    taken, difference = ask(f"{peer} {mode}")
    if not difference <= _TOLERANCE * largest_value:
        raise SystemExit(f"The values of {peer} differ from ours by {difference}.")
    return taken
