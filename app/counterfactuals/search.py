"""The search for counterfactuals, which returns nothing that it has not scored as a caller would send it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from app.counterfactuals.variables import Moves, Variable
from app.engine.arrays import BoolArray
from app.engine.explain.counterfactual.search import UNCHANGED, Change, MaxWork, estimate_work, find_changes
from app.engine.explain.counterfactual.sweep import Goal
from app.engine.explain.counterfactual.terms import terms_of_output, to_score
from app.errors import Notice, TooLarge
from app.models.model import Model
from app.schemas import Json
from app.tabular.encoding.encoded import Encoded
from app.tabular.preparation.operations import Draw, PreparedFeature
from app.tabular.values.labels import quoted

Checked = TypeVar("Checked")
Exclusion = Sequence[BoolArray | None]
"""Changes to rule out. It has an entry for each of a row's `Moves`, as `find_changes` describes."""

MAX_WORK = MaxWork(in_all=4_000_000_000, beyond_pairs=500_000_000)
_MAX_ATTEMPTS = 8
_OUT_OF_WORK = Notice(
    "work_limit",
    "max_changes",
    "The search stopped at its work limit, so something cheaper may exist. Lower `max_changes`, vary fewer "
    "features, or give them steps.",
)
_NOT_CONFIRMED = Notice(
    "not_confirmed", None, "Some changes failed when they were scored again, so something cheaper may exist."
)


class Found(NamedTuple, Generic[Checked]):
    """An alternative, with what its check returned."""

    changes: dict[str, Json]
    cost: float
    checked: Checked


class Search:
    """A search for the cheapest changes that bring one of a model's outputs from `low` up to below `high`.

    It can be run on many rows, from any thread. Making one raises a 413 if a row could take too much work.
    """

    def __init__(
        self,
        model: Model,
        variables: Sequence[Variable],
        output: int,
        bounds: tuple[float, float],
        max_changes: int,
        limit: int,
        max_work: MaxWork,
        max_exclusions: int = 0,
    ) -> None:
        self.variables, self._model, self._max_work = variables, model, max_work
        self._max_changes, self._limit = min(max_changes, len(variables)), limit
        self._terms = terms_of_output(model.ensemble, model.predictor, output)
        low, high = (to_score(model.ensemble, bound) for bound in bounds)
        # A score that differs from a bound only by rounding counts as equal to it.
        margin = self._terms.tolerance
        self._goal, self._strict_goal = Goal(low - margin, high - margin), Goal(low + margin, high - margin)
        work = estimate_work(
            model.trees, self._terms, [each.size for each in variables], max_changes, max_exclusions
        )
        if work > max_work.in_all:
            raise TooLarge(
                f"The search could take {work:,} steps; the limit is {max_work.in_all:,}. Vary fewer fields, "
                "give them a `step`, a narrower range or fewer `values`, or set `max_changes` to 1."
            )
        self.work = work + max_work.beyond_pairs * (self._max_changes > 2)
        """About the most work that one row can take. A step takes up to a nanosecond."""
        self._n_attempts = min(max(max_work.in_all // (self.work + 1), 2), _MAX_ATTEMPTS)

    def list_moves(self, row: Mapping[str, Any], notices: list[Notice]) -> list[Moves]:
        """Return a valid row's moves, and add a notice for each variable that it keeps from moving."""
        listed = []
        for variable in self.variables:
            if moves := variable.moves(row):
                listed.append(moves)
            else:
                message = "The value is 0 or missing, so nothing can be scaled by it, and it was not varied."
                notices.append(Notice("not_scalable", variable.field.name, message))
        return listed

    def run(
        self,
        row: Mapping[str, Any],
        encoded: Encoded,
        moves: Sequence[Moves],
        check: Callable[[list[Json]], Sequence[Checked | None]],
        notices: list[Notice],
        exclusions: Sequence[Exclusion] = (),
    ) -> list[Found[Checked]]:
        """Return the alternatives, and add a notice for each reason why something cheaper may exist.

        `check` gets the changed rows, and returns None for each that fails the goal.
        """
        axes, goal, trees = [each.axis for each in moves], self._goal, self._model.trees
        fills = random_fill_notices(encoded)
        options = self._max_changes, self._limit, self._max_work
        for attempt in range(self._n_attempts):
            candidates, is_finished = find_changes(
                trees, self._terms, encoded.matrix[0], axes, goal, exclusions, *options
            )
            changes = [_describe(each, moves) for each in candidates]
            rows = [apply_changes(row, each) for each in changes]
            results = check(rows) if rows else []
            failed = [each for each, result in zip(candidates, results, strict=True) if result is None]
            if not failed or not is_finished:
                break
            # The usual cause is a score that equals a bound, and that rounding has put on its other side.
            goal = self._strict_goal
            if attempt or fills:
                exclusions = [*exclusions, *(_exclude(each, moves) for each in failed)]
        notices += fills or [_NOT_CONFIRMED] * (attempt > 1 or bool(failed))
        notices += [_OUT_OF_WORK] * (not is_finished)
        found = zip(changes, candidates, results, strict=True)
        return [Found(one, each.cost, result) for one, each, result in found if result is not None]


def apply_changes(row: Mapping[str, Any], changes: Mapping[str, Json]) -> Json:
    """Return the row as a caller would send it after an alternative's `changes`."""
    return {**row, **{name: each["to"] for name, each in changes.items()}}


def random_fill_notices(encoded: Encoded) -> list[Notice]:
    """Return a notice for each value of the first row that is drawn at random, from a hash of the others."""
    notices = []
    for position, original in encoded.originals.items():
        feature = encoded.features[position]
        assert isinstance(feature, PreparedFeature)
        if original.was_missing[0] and any(isinstance(each, Draw) for each in feature.operations):
            message = (
                f"The missing {quoted(feature.name)} is filled at random, and differently after any change "
                "to the row. So not every value could be tried. Send a value for it to get an exact answer."
            )
            notices.append(Notice("random_fill", feature.name, message))
    return notices


def _describe(change: Change, moves: Sequence[Moves]) -> dict[str, Json]:
    changes: dict[str, Json] = {}
    for position, each in zip(change.positions, moves, strict=True):
        if position != UNCHANGED:
            changes |= each.changes(position)
    return changes


def _exclude(change: Change, moves: Sequence[Moves]) -> Exclusion:
    sizes = (len(each.axis.costs) + 1 for each in moves)
    return [
        np.arange(size) == position % size for position, size in zip(change.positions, sizes, strict=True)
    ]
