"""The limits on one scoring request, and the estimate of its work, counted in rows and paths."""

from app.errors import TooLarge
from app.models.model import Model
from app.settings import PREFIX, Settings

# Up to this much work is done on the event loop, where it costs less than handing it to a thread.
MAX_INLINE_WORK = 100
# Visiting this many nodes, for contributions or to choose among paths, costs as much as formatting one path.
NODES_PER_PATH = 1000
# Filtering this many categories at each of its steps doubles the time of a path.
_CATEGORIES_PER_PATH = 200


def path_work(model: Model) -> int:
    """Return the work of formatting one path of this model, which is 1 for an ordinary model."""
    return 1 + model.path_formatter.max_categories // _CATEGORIES_PER_PATH


def check_rows(n_rows: int, settings: Settings) -> None:
    """Raise a 413 if the request has too many rows."""
    if n_rows > settings.max_prediction_rows:
        raise TooLarge(
            f"The request has {n_rows:,} rows; the limit is {settings.max_prediction_rows:,}. "
            f"Send fewer, use a batch prediction, or raise {PREFIX}MAX_PREDICTION_ROWS."
        )


def check_paths(n_paths: int, settings: Settings) -> None:
    """Raise a 413 if the request asks for too many paths."""
    if n_paths > settings.max_prediction_paths:
        raise TooLarge(
            f"The request asks for at least {n_paths:,} paths; the limit is "
            f"{settings.max_prediction_paths:,}. Send fewer rows, lower `max_paths`, "
            f"or raise {PREFIX}MAX_PREDICTION_PATHS."
        )


def check_contributions(n_rows: int, model: Model, settings: Settings) -> None:
    """Raise a 422 if the model has no contributions, or a 413 if they would take too long."""
    model.check_explainable()
    n_nodes, limit = model.trees.n_nodes, settings.max_explained_nodes
    if n_rows * n_nodes > limit:
        raise TooLarge(
            f"Contributions for these rows would visit {n_rows * n_nodes:,} nodes; the limit is {limit:,}. "
            f"Send at most {limit // n_nodes:,} rows, use a batch prediction, "
            f"or raise {PREFIX}MAX_EXPLAINED_NODES."
        )
