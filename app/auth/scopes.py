from enum import StrEnum


class Scope(StrEnum):
    """`score` predicts and reads a model, `train` adds datasets, models and jobs, `admin` does everything."""

    SCORE = "score"
    TRAIN = "train"
    ADMIN = "admin"

    def covers(self, needed: "Scope") -> bool:
        return self is needed or self is Scope.ADMIN or needed is Scope.SCORE
