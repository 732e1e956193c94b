"""The learner for C5.0 trees and rule sets, alone or boosted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from app.engine.data import TrainingSet
from app.engine.learners.c50 import fit as c50
from app.engine.learners.c50.competing_splits import compare_splits
from app.engine.tree.ensemble import Ensemble
from app.errors import Notice
from app.models.learners.base import FitContext, Fitted, Learner, Sample, TrainingSize
from app.models.planning.params import C50Params
from app.models.results import TrainingResults
from app.tabular.values.labels import quoted

_BYTES_PER_CELL = 24  # measured
_MAX_NAMES = 50
_EARLY_STOPS = {
    "too_accurate": "the last made no errors to learn from",
    "too_inaccurate": "another was hardly better than a guess",
}


@dataclass(frozen=True)
class C50Learner(Learner):
    """Fits C5.0."""

    params: C50Params

    how_to_get_splits = (
        "Very uneven weights or costs make them count as fewer. For more splits, even those out, "
        "raise `params.confidence` or lower `min_cases`, or try a forest."
    )

    def fit(self, data: TrainingSet, context: FitContext) -> Fitted:
        grown = c50.fit_c50(data, c50.C50Config(**self.params.model_dump()), context.seed, context.control)
        return Fitted(
            Ensemble(grown.trees, "rules" if self.params.rules else "fractional"),
            self.params,
            TrainingResults(),
            _notices(grown, context.feature_names),
            find_competing_splits=partial(compare_splits, grown.pruned, data) if grown.pruned else None,
        )

    def estimate_memory(self, size: TrainingSize, sample: Sample | None) -> int:
        return size.n_rows * size.n_features * _BYTES_PER_CELL

    @property
    def probability_shift(self) -> str | None:
        return "boosting" if self.params.trials > 1 else None


def _notices(grown: c50.FittedC50, names: Sequence[str]) -> list[Notice]:
    notices = []
    if grown.is_rebalanced:
        message = (
            "One class is so common that pruning by errors left the others nearly all in one leaf, so the "
            "splits were chosen with those weighing as much as it does. The probabilities are not shifted."
        )
        notices.append(Notice("rebalanced", None, message))
    if grown.early_stop:
        message = f"Boosting stopped after trial {grown.trials}: {_EARLY_STOPS[grown.early_stop]}."
        notices.append(Notice("boosting_stopped", "params.trials", message))
    if dropped := [quoted(names[feature]) for feature in grown.winnowed]:
        more = f" and {len(dropped) - _MAX_NAMES:,} more" if len(dropped) > _MAX_NAMES else ""
        message = (
            f"Winnowing dropped {', '.join(dropped[:_MAX_NAMES])}{more}. "
            "Rows to score still need those fields, unless you train again with them in `exclude`."
        )
        notices.append(Notice("winnowed", "params.winnow", message))
    return notices
