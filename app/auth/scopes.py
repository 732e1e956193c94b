"""The scopes of API keys."""

from enum import StrEnum


class Scope(StrEnum):
    """What a key may do.

    `score` makes predictions and decisions, and reads a model. `review` also searches and reviews
    decisions. `train` may do what `score` may, and manages datasets, models and jobs. `admin` may do
    everything.
    """

    SCORE = "score"
    REVIEW = "review"
    TRAIN = "train"
    ADMIN = "admin"

    def covers(self, needed: "Scope") -> bool:
        """Return whether this scope allows everything that `needed` allows."""
        return self is needed or self is Scope.ADMIN or needed is Scope.SCORE
