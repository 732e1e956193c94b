"""The learner for C5.0 trees and rule sets, alone or boosted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from app.engine.data import TrainingSet
from app.engine.learners.c50 import fit as c50
from app.engine.learners.c50.competing_splits import compare_splits
from app.engine.tree.ensemble import Ensemble
from app.errors import Notice
from app.models.learners.base import DataSample, FitContext, FitResult, Learner, TrainingSize
from app.models.planning.params import C50Params
from app.models.results import TrainingResults
from app.tabular.values.labels import quoted

_BYTES_PER_CELL = 24  # measured
_MAX_NAMES_IN_NOTICE = 50
_EARLY_STOP_REASONS = {
    "too_accurate": "the last made no errors to learn from",
    "too_inaccurate": "another was hardly better than a guess",
}


@dataclass(frozen=True)
class C50Learner(Learner):
    """The learner that fits a C5.0 tree or rule set."""

    params: C50Params

    how_to_get_splits = (
        "Very uneven weights or costs make them count as fewer. For more splits, even those out, "
        "raise `params.confidence` or lower `min_cases`, or try a forest."
    )

    def fit(self, data: TrainingSet, context: FitContext) -> FitResult:
        fitted = c50.fit_c50(data, c50.C50Config(**self.params.model_dump()), context.seed, context.control)
        return FitResult(
            Ensemble(fitted.trees, "rules" if self.params.rules else "fractional"),
            self.params,
            TrainingResults(),
            _notices(fitted, context.feature_names),
            find_competing_splits=partial(compare_splits, fitted.pruned, data) if fitted.pruned else None,
        )

    def estimate_memory(self, size: TrainingSize, sample: DataSample | None) -> int:
        return size.n_rows * size.n_features * _BYTES_PER_CELL

    @property
    def probability_shift(self) -> str | None:
        return "boosting" if self.params.trials > 1 else None


def _notices(fitted: c50.FittedC50, names: Sequence[str]) -> list[Notice]:
    notices = []
    if fitted.is_rebalanced:
        message = (
            "One class is so common that pruning by errors left the others nearly all in one leaf, so the "
            "splits were chosen with those weighing as much as it does. The probabilities are not shifted."
        )
        notices.append(Notice("rebalanced", None, message))
    if fitted.early_stop:
        message = f"Boosting stopped after trial {fitted.trials}: {_EARLY_STOP_REASONS[fitted.early_stop]}."
        notices.append(Notice("boosting_stopped", "params.trials", message))
    if dropped := [quoted(names[feature]) for feature in fitted.winnowed]:
        more = (
            f" and {len(dropped) - _MAX_NAMES_IN_NOTICE:,} more"
            if len(dropped) > _MAX_NAMES_IN_NOTICE
            else ""
        )
        message = (
            f"Winnowing dropped {', '.join(dropped[:_MAX_NAMES_IN_NOTICE])}{more}. "
            "Rows to score still need those fields, unless you train again with them in `exclude`."
        )
        notices.append(Notice("winnowed", "params.winnow", message))
    return notices
