"""The interface of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from app.engine.arrays import UInt8Array
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.tree.competing_splits import SplitComparison
from app.engine.tree.ensemble import Ensemble
from app.errors import Notice
from app.jobs.subtasks import SubtaskCoordinator, SubtaskRunner
from app.models.planning.params import Params
from app.models.results import TrainingResults
from app.settings import Settings

MAX_CELLS_IN_MEMORY = 1 << 24
"""Above this, training gives back memory between its stages, and may keep the features in a file."""


class Fitted(NamedTuple):
    """What a learner gives."""

    ensemble: Ensemble
    params: Params
    """The parameters, with those that the learner chose filled in."""
    findings: TrainingResults
    """The results that are particular to the algorithm."""
    notices: Sequence[Notice] = ()
    in_bag: UInt8Array | None = None
    """Which rows each tree drew, if the trees were grown on samples."""
    find_competing_splits: Callable[[Control], SplitComparison] | None = None
    """For a single tree. It takes another pass over the rows, which cross-validation is spared."""


class FitContext(NamedTuple):
    """What a fit needs beside its rows and parameters."""

    feature_names: Sequence[str]
    seed: int
    control: Control
    subtasks: SubtaskCoordinator | None = None
    """Other workers that may take part."""


class TrainingSize(NamedTuple):
    """What the memory of a fit depends on."""

    n_rows: int
    """The training rows and the holdout together."""
    n_training_rows: int
    n_features: int
    n_outputs: int
    max_categories: int
    threads: int
    has_holdout: bool
    has_folds: bool


class Sample(NamedTuple):
    """Some of the training rows, for a learner whose memory depends on its data."""

    draw: Callable[[], TrainingSet | None]
    dataset_rows: int
    context: FitContext


class Learner(ABC):
    """An algorithm with its parameters, which must be resolved."""

    how_to_get_splits: ClassVar[str]
    """Advice for a model that has no split."""
    how_to_save_memory: ClassVar[str] = "Train on fewer rows or features"
    fits_on_bins: ClassVar[bool] = False
    """Whether the fit reads the features only to bin them, so that a large table can wait in a file."""

    @abstractmethod
    def fit(self, data: TrainingSet, context: FitContext) -> Fitted:
        """Fit the algorithm. The same data and seed must give the same trees on any number of threads."""

    @abstractmethod
    def estimate_memory(self, size: TrainingSize, sample: Sample | None) -> int:
        """Return the peak bytes of the features and trees. Without a sample, it is an upper bound."""

    @property
    def probability_shift(self) -> str | None:
        """Why the model's probabilities will not estimate a class's rate, or None if they will."""
        return None

    def check_limits(self, settings: Settings) -> None:  # noqa: B027 (most algorithms have none)
        """Raise a 422 if the parameters ask for more than this server allows."""

    def open_subtasks(self, data: TrainingSet, context: FitContext) -> SubtaskRunner:
        """Return what runs a share of the fit on another worker, for a learner that uses its `subtasks`."""
        raise NotImplementedError
