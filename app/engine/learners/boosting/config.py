"""The hyperparameters of gradient boosting, and the defaults that suit a table."""

import math
from dataclasses import dataclass
from typing import Any

from app.engine.learners.boosting.binning.columns import MAX_BINS
from app.engine.tree.nodes import MAX_DEPTH

_SCORECARD_BINS, _SCORECARD_BIN_SHARE = 8, 0.02
_LARGE_TABLE = 20_000


@dataclass(frozen=True)
class BoostingConfig:
    """These are the hyperparameters, named as in scikit-learn and LightGBM."""

    n_trees: int | None = None
    """The number of rounds, each of which grows a tree for every output. None: chosen by early stopping."""
    learning_rate: float | None = None
    """None, which needs early stopping: chosen so that a few hundred rounds are enough."""
    max_leaves: int | None = None
    """None, which needs early stopping: chosen by validation loss."""
    max_depth: int = MAX_DEPTH
    min_samples_leaf: int = 1
    l2: float = 1.0
    max_features: int | None = None
    """The number of features tried at each split. None: all."""
    sample_fraction: float = 1.0
    random_strength: float = 0.0
    """The most that chance adds to a split's z-score, by which the splits are ranked."""
    max_bins: int = MAX_BINS

    def limit_leaves(self, n_leaves: int) -> int:
        """Return `n_leaves`, or fewer if `max_depth` has no room for them."""
        return min(n_leaves, 1 << self.max_depth)

    def is_scorecard(self, n_classes: int) -> bool:
        return n_classes == 2 and self.max_depth == 1


def count_outputs(n_classes: int) -> int:
    """Return the number of trees in a round."""
    return n_classes if n_classes > 2 else 1


def default_config(n_rows: int, n_features: int, n_classes: int, **given: Any) -> BoostingConfig:
    """Return a config with the `given` values, and defaults for all that early stopping does not choose."""
    config = BoostingConfig(**given)
    defaults: dict[str, Any] = {
        "min_samples_leaf": min(max(n_rows // 40, 1), 10),
        "l2": 0.5 if n_classes > 2 else 2.0,
        "max_features": max(
            round(n_features * (0.3 if n_classes else 0.5)), math.ceil(math.sqrt(n_features))
        ),
        "sample_fraction": 0.8 if n_rows < _LARGE_TABLE else 0.9,
        "random_strength": 0.0 if n_classes > 2 else 1.5,
    }
    if config.is_scorecard(n_classes):
        defaults |= {
            "min_samples_leaf": max(round(_SCORECARD_BIN_SHARE * n_rows), defaults["min_samples_leaf"]),
            "max_features": n_features,
            "sample_fraction": 1.0,
            "random_strength": 0.0,
            "max_bins": _SCORECARD_BINS,
        }
    if config.n_trees:
        total_rate = 50 if config.max_depth == 1 else 10
        defaults["learning_rate"] = round_rate(min(max(total_rate / config.n_trees, 0.01), 0.5))
        defaults["max_leaves"] = config.limit_leaves(12 if n_rows < _LARGE_TABLE else 32)
    return BoostingConfig(**defaults | given)


def round_rate(learning_rate: float) -> float:
    """Return a learning rate with two digits, since people read it."""
    return float(f"{learning_rate:.2g}")
