"""How much scoring one request may ask for, and how much is done on the spot."""

from app.errors import TooLarge
from app.models.model import Model
from app.settings import PREFIX, Settings

# Up to this many rows and paths, scoring takes less time than handing it to a thread would save.
MAX_INLINE_WORK = 100
# Weighing this many nodes, for contributions or to choose among paths, takes as long as wording one path.
NODES_PER_PATH = 1000
# Sifting this many categories at each of its steps doubles the time of a path.
_CATEGORIES_A_PATH = 200


def path_work(model: Model) -> int:
    """The work of wording one path of this model, where that of an ordinary model is 1."""
    return 1 + model.path_formatter.max_categories // _CATEGORIES_A_PATH


def check_rows(n_rows: int, settings: Settings) -> None:
    if n_rows > settings.max_prediction_rows:
        raise TooLarge(
            f"The request has {n_rows:,} rows; the limit is {settings.max_prediction_rows:,}. "
            f"Send fewer, use a batch prediction, or raise {PREFIX}MAX_PREDICTION_ROWS."
        )


def check_paths(n_paths: int, settings: Settings) -> None:
    if n_paths > settings.max_prediction_paths:
        raise TooLarge(
            f"The request asks for at least {n_paths:,} paths; the limit is "
            f"{settings.max_prediction_paths:,}. Send fewer rows, lower `max_paths`, "
            f"or raise {PREFIX}MAX_PREDICTION_PATHS."
        )


def check_contributions(n_rows: int, model: Model, settings: Settings) -> None:
    model.check_explainable()
    n_nodes, limit = model.trees.n_nodes, settings.max_explained_nodes
    if n_rows * n_nodes > limit:
        raise TooLarge(
            f"Contributions for these rows would visit {n_rows * n_nodes:,} nodes; the limit is {limit:,}. "
            f"Send at most {limit // n_nodes:,} rows, use a batch prediction, "
            f"or raise {PREFIX}MAX_EXPLAINED_NODES."
        )
