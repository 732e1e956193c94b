"""Train CART beside rpart and scikit-learn, and C5.0 beside R's C50.

Our time is a model's `fit_seconds`, from a real server. The peers' is that of their fitting call.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.conversation import PROGRAMS, Ask, conversation
from benchmarks.harness import OURS, Options, Row, peer_program, running_server, seconds, take_turns
from benchmarks.shapes import SHAPES, TARGET, Shape, generated
from tests.api import Api

# A peer that takes longer is timed once.
_SLOW_SECONDS = 1.5


class Work(NamedTuple):
    title: str
    algorithm: str
    params: dict[str, Any]


# peers/trees.R knows these works by the same names.
WORKS = {
    "cart": Work("CART, cp 0.01", "cart", {"cp": 0.01, "cv_folds": 0}),
    "full": Work("CART, cp 0", "cart", {"cp": 0, "cv_folds": 0}),
    "table": Work("CART with its cp table", "cart", {"cp": 0.01, "cv_folds": 10}),
    "c50": Work("C5.0", "c50", {}),
    "boosted": Work("C5.0, 10 trials", "c50", {"trials": 10}),
    "rules": Work("C5.0 rules", "c50", {"rules": True}),
}
_CART = ("cart", "full", "table")
# On these tables only the listed works are run, since the peers would take minutes over the others.
_ONLY = {"continuous": ("cart", "c50"), "tall": ("cart",), "wide": ("cart",)}
# The works whose time is set beside that on a tenth of the rows.
_GROWTH = {10_000: tuple(WORKS), 100_000: tuple(WORKS), 1_000_000: ("table", "c50")}


class Contender(NamedTuple):
    fit: Callable[[], float]
    """The function that trains a model and returns the seconds that it took."""
    evaluate: Callable[[], list[float]]
    """The function that returns the last model's leaves or rules, and its holdout accuracy or R squared."""


def run(options: Options) -> Iterator[Row]:
    with running_server() as server:
        api = Api(server.client)
        for name in filter(options.wants, SHAPES):
            shape = SHAPES[name]()
            request = shape.upload(api)
            with _r_session(shape) as ask:
                for work in _ONLY.get(name, _CART if shape.is_regression else WORKS):
                    contenders = {OURS: _ours(api, request, WORKS[work]), **_peers(shape, work, ask)}
                    yield _compare(WORKS[work].title, f"{name}, {shape.size}", contenders, options.repeats)
        if options.wants("growth"):
            yield from _growth(api, options.repeats)


def _growth(api: Api, repeats: int) -> Iterator[Row]:
    before: dict[str, float] = {}
    for n_rows, works in _GROWTH.items():
        shape = generated(n_rows, 30)
        request = shape.upload(api)
        turns = {work: _ours(api, request, WORKS[work]).fit for work in works}
        times = take_turns(turns, repeats if n_rows < max(_GROWTH) else 1)
        for work in filter(before.__contains__, works):
            notes = f"{times[work] / before[work]:.1f} times the time on a tenth of the rows; at most 14"
            yield Row(WORKS[work].title, shape.size, {OURS: times[work]}, notes=notes)
        before = times


def _compare(title: str, data: str, contenders: dict[str, Contender], repeats: int) -> Row:
    first = {name: each.fit() for name, each in contenders.items()}  # for the quick, a warm-up
    quick = {
        name: each.fit for name, each in contenders.items() if name == OURS or first[name] < _SLOW_SECONDS
    }
    figures = first | take_turns(quick, repeats)
    notes = ("{} {:,.0f} and {:.3f}".format(name, *each.evaluate()) for name, each in contenders.items())
    return Row(title, data, figures, target=3, notes=f"Size and accuracy: {', '.join(notes)}")


def _ours(api: Api, request: dict[str, Any], work: Work) -> Contender:
    model: dict[str, Any] = {}

    def fit() -> float:
        model.update(
            api.train(request["dataset_id"], **request, algorithm=work.algorithm, params=work.params)
        )
        return model["fit_seconds"]

    def evaluate() -> list[float]:
        holdout = model["metrics"]["holdout"]
        return [model["size"]["leaves"], holdout["accuracy" if "accuracy" in holdout else "r2"]]

    return Contender(fit, evaluate)


def _peers(shape: Shape, work: str, ask: Ask) -> dict[str, Contender]:
    in_r = Contender(lambda: ask(work)[0], partial(ask, "evaluate"))
    if work not in _CART:
        return {"C50": in_r}
    return {"rpart": in_r, "scikit-learn": _scikit_learn(shape)} if work == "full" else {"rpart": in_r}


def _scikit_learn(shape: Shape) -> Contender:
    """Return scikit-learn's tree. It can't stop at a `cp`, so it is comparable only on the full tree."""
    x, y, x_test, y_test = shape.as_numbers()
    learner = DecisionTreeRegressor if shape.is_regression else DecisionTreeClassifier
    tree = learner(max_depth=30, min_samples_split=20, min_samples_leaf=7, random_state=0)
    return Contender(
        lambda: seconds(lambda: tree.fit(x, y)), lambda: [tree.get_n_leaves(), tree.score(x_test, y_test)]
    )


@contextmanager
def _r_session(shape: Shape) -> Iterator[Ask]:
    table = pd.concat([shape.train, shape.test])
    columns, n_levels = [], []
    for name in [*table.columns.drop(TARGET), TARGET]:
        is_number = shape.is_regression if name == TARGET else table[name].dtype.kind in "if"
        values, levels = (table[name], ()) if is_number else pd.factorize(table[name], sort=True)
        columns.append(values)
        n_levels.append(len(levels))
    train, test = np.split(np.array(columns, np.float64), [len(shape.train)], axis=1)
    with TemporaryDirectory() as folder:
        train.tofile(Path(folder, "train"))
        test.tofile(Path(folder, "test"))
        np.savetxt(Path(folder, "levels"), n_levels)
        with conversation(peer_program("r", "Rscript"), PROGRAMS / "trees.R", folder) as ask:
            yield ask
