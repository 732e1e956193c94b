"""The interface of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from app.engine.arrays import FloatArray, UInt8Array
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.tree.competing_splits import SplitComparison
from app.engine.tree.ensemble import Ensemble
from app.errors import Notice
from app.jobs.subtasks import SubtaskCoordinator, SubtaskRunner
from app.models.planning.params import Params
from app.models.results import TrainingResults
from app.settings import DEFAULT_MAX_TREES, Settings

MAX_CELLS_IN_MEMORY = 1 << 24
"""Above this many cells, training releases memory between its stages, and may memory-map the features."""


class FitResult(NamedTuple):
    """The fitted ensemble, with all else that the learner found."""

    ensemble: Ensemble
    params: Params
    """The parameters, with those that the learner chose filled in."""
    results: TrainingResults
    """The results that are particular to the algorithm."""
    notices: Sequence[Notice] = ()
    in_bag: UInt8Array | None = None
    """Which rows each tree sampled, if the trees were grown on samples."""
    find_competing_splits: Callable[[Control], SplitComparison] | None = None
    """The function that finds a single tree's competing splits. It is separate because it takes another
    pass over the rows, which cross-validation skips."""
    validation_scores: FloatArray | None = None
    """The score that early stopping gave each training row without learning from it, or else NaN."""


class FitContext(NamedTuple):
    """What a fit needs besides its rows and parameters."""

    feature_names: Sequence[str]
    seed: int
    control: Control
    subtasks: SubtaskCoordinator | None = None
    """Other workers that may take part."""
    max_trees: int = DEFAULT_MAX_TREES
    """The most trees that a learner may grow if it chooses their number."""


class TrainingSize(NamedTuple):
    """The sizes that determine how much memory a fit needs."""

    n_rows: int
    """The number of training and holdout rows together."""
    n_training_rows: int
    n_features: int
    n_outputs: int
    max_categories: int
    threads: int
    has_holdout: bool
    has_folds: bool
    max_trees: int


class DataSample(NamedTuple):
    """A sample of the training rows, for a learner whose memory use depends on the data."""

    draw: Callable[[], TrainingSet | None]
    """The function that reads the sample. It returns None if no sampled row is usable."""
    dataset_rows: int
    context: FitContext


class Learner(ABC):
    """An algorithm with its resolved parameters."""

    how_to_get_splits: ClassVar[str]
    """The advice in the notice for a model that has no split."""
    how_to_save_memory: ClassVar[str] = "Train on fewer rows or features"
    """The advice in the error for a training that needs too much memory."""
    fits_on_bins: ClassVar[bool] = False
    """Whether the fit reads the features only to bin them, so that a large table can be memory-mapped."""

    @abstractmethod
    def fit(self, data: TrainingSet, context: FitContext) -> FitResult:
        """Fit the algorithm. The same data and seed must give the same trees on any number of threads."""

    @abstractmethod
    def estimate_memory(self, size: TrainingSize, sample: DataSample | None) -> int:
        """Return the peak bytes of the features and trees. Without a sample, it is an upper bound."""

    @property
    def probability_shift(self) -> str | None:
        """Why the model's probabilities will not estimate a class's rate, or None if they will."""
        return None

    def check_limits(self, settings: Settings, n_classes: int) -> None:  # noqa: B027 (most have none)
        """Raise a 422 if the parameters ask for more than this server allows."""

    def open_subtasks(self, data: TrainingSet, context: FitContext) -> SubtaskRunner:
        """Return what runs a share of the fit on another worker, for a learner that uses its `subtasks`."""
        raise NotImplementedError
