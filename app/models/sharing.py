"""Grows a large forest on several workers. A task is a range of its trees."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from numpy.lib.format import read_array, write_array

from app.engine.control import Control
from app.engine.forest import ForestParams, Planter, Stand, join_stands
from app.engine.trees import Trees
from app.jobs.tables import Terms
from app.jobs.tasks import Crew, TaskRunner
from app.models.plan import Plan
from app.models.source import Source
from app.models.training import load_rows

# A tree's time on one core, for each row and each feature that is tried at a split. It need only be rough.
_SECONDS_A_CELL = 3e-8


def grow_with(
    crew: Crew, planter: Planter, params: ForestParams, numbers: range, control: Control
) -> Iterator[Stand]:
    assert isinstance(params.max_features, int)
    seconds = _SECONDS_A_CELL * max(planter.data.n_rows * params.sample_fraction, 1) * params.max_features
    if not crew.divide(numbers, seconds, asdict(params)):
        return planter.grow(params, numbers, control)
    return map(_read_stand, crew.gather(_runner(planter), control))


def open_planter(plan: Plan, source: Source, control: Control) -> TaskRunner:
    params = ForestParams(**plan.params.model_dump())
    return _runner(Planter(load_rows(plan, source, None, control).training, params, plan.seed, control))


def _runner(planter: Planter) -> TaskRunner:
    def run(terms: Terms, numbers: range, path: Path, control: Control) -> None:
        _write_stand(join_stands(planter.grow(ForestParams(**terms), numbers, control), len(numbers)), path)

    return run


def _write_stand(stand: Stand, path: Path) -> None:
    with path.open("wb") as file:
        for array in (*stand.trees, stand.in_bag):
            write_array(file, array, allow_pickle=False)


def _read_stand(path: Path) -> Stand:
    with path.open("rb") as file:
        trees = Trees(*(read_array(file, allow_pickle=False) for _ in Trees._fields))
        return Stand(trees, read_array(file, allow_pickle=False))
