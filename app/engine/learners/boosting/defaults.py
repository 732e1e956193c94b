"""The hyperparameters that suit a table of a given size, for those that a caller leaves open."""

from typing import Any

from app.engine.learners.boosting.booster import BoostingConfig


def default_config(n_rows: int, n_features: int, n_classes: int, **given: Any) -> BoostingConfig:
    """Return a config with the `given` values, and defaults for the others."""
    defaults = {
        "learning_rate": 0.15 if n_classes > 2 else 0.05,
        "max_features": max(round(0.4 * n_features), 1),
        "sample_fraction": 0.7,
    }
    return BoostingConfig(**defaults | given)
