"""Time 100 trees of 31 leaves, from arrays in memory to a finished model."""

from collections.abc import Iterator
from functools import partial

from benchmarks.boosting.learners import AT_EQUAL_SETTINGS, LEAVES, TREES, Predict, measure
from benchmarks.boosting.tables import TIMED, Table, encode
from benchmarks.harness import Options, Row, seconds, take_turns

_MAX_CELLS_TO_REPEAT = 5_000_000


def run(options: Options) -> Iterator[Row]:
    for name in filter(options.wants, TIMED):
        yield _compare(name, *encode(TIMED[name](), name == "weights"), options.repeats)


def _compare(name: str, train: Table, test: Table, repeats: int) -> Row:
    models: dict[str, Predict] = {}

    def time_fit(library: str) -> float:
        return seconds(lambda: models.update({library: AT_EQUAL_SETTINGS[library](train)}))

    for fit in AT_EQUAL_SETTINGS.values():  # what only a first call costs
        fit(train.take(slice(30)))
    repeats = repeats if train.x.size * max(train.n_classes, 1) <= 2 * _MAX_CELLS_TO_REPEAT else 1
    figures = take_turns({library: partial(time_fit, library) for library in AT_EQUAL_SETTINGS}, repeats)
    measured = [measure(predict, test) for predict in models.values()]
    notes = f"{measured[0][0]} in that order: " + ", ".join(f"{value:.4f}" for _, value in measured)
    size = "{:,} x {}".format(*train.x.shape)
    return Row(f"Boosting, {TREES} trees of {LEAVES} leaves", f"{name}, {size}", figures, 2, notes=notes)
