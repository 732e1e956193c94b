"""The learner of each algorithm. A new algorithm's parameters join `Params`, and mypy then points here."""

from typing import assert_never

from app.models.learners.base import Learner
from app.models.learners.boosting import BoostingLearner
from app.models.learners.c50 import C50Learner
from app.models.learners.cart import CartLearner
from app.models.learners.forest import ForestLearner
from app.models.planning.params import BoostingParams, C50Params, CartParams, ForestParams, Params


def make_learner(params: Params) -> Learner:
    """Return the learner that takes these parameters."""
    match params:
        case CartParams():
            return CartLearner(params)
        case C50Params():
            return C50Learner(params)
        case ForestParams():
            return ForestLearner(params)
        case BoostingParams():
            return BoostingLearner(params)
    assert_never(params)
