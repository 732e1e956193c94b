"""Choose the size of a CART tree's leaves, where the request leaves that and `cp` open.

Where 7% of loans go bad, a tree with small leaves spends its splits on chance clusters of them, and pruning
then leaves little. So leaves that can expect several rare rows each are tried as well.
"""

import numpy as np

from app.engine import cart
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.errors import Notice
from app.models.params import CartParams

# With at most this share of the rows outside the commonest class, those are rare.
_RARE = 1 / 6
_USUAL_LEAF = cart.CartParams.min_samples_leaf
_LARGEST_LEAF = 0.1  # as a share of the rows


def fit_best_size(
    data: TrainingSet, params: CartParams, seed: int, control: Control
) -> tuple[cart.Cart, CartParams, list[Notice]]:
    """The tree with the leaf size that can reach the least cross-validated loss, and its `params`."""
    tried = [params] if params.min_samples_leaf else [params.with_sizes(leaf) for leaf in _leaf_sizes(data)]
    grown: list[cart.Cart] = []
    for done, each in enumerate(tried):
        part, prepared = (
            control.part(done / len(tried), (done + 1) / len(tried)),
            grown[0].prepared if grown else None,
        )
        grown.append(cart.fit_cart(data, cart.CartParams(**each.model_dump()), seed, part, prepared))
    best = int(np.argmin([each.choice.table.cv_error.min() if each.choice else 0 for each in grown]))
    return grown[best], tried[best], [_notice(tried[best])] if best else []


def _leaf_sizes(data: TrainingSet) -> list[int | None]:
    """None is the usual size."""
    n_rare = data.n_rows - int(np.bincount(data.target.astype(np.intp)).max())
    if not 0 < n_rare <= _RARE * data.n_rows:
        return [None]
    larger = round(data.n_rows * min(_USUAL_LEAF * data.design_effect / n_rare, _LARGEST_LEAF))
    return [None, larger] if larger > _USUAL_LEAF else [None]


def _notice(params: CartParams) -> Notice:
    message = (
        f"One class is so common that leaves of at least {params.min_samples_leaf:,} rows did better in "
        f"cross-validation than those of {_USUAL_LEAF}. To get a tree of `cp_table`, send this "
        "`min_samples_leaf` with its `cp`."
    )
    return Notice("larger_leaves", "params.min_samples_leaf", message)
