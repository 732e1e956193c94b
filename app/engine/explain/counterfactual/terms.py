"""Write every aggregation as sums over the leaves that a row reaches, and a function of those sums.

The sums are called channels. They are fixed-point integers, so a leaf that is added and later subtracted
leaves no trace, and the order of the additions does not matter.
"""

import math
from typing import NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray
from app.engine.compiled.jit import inline
from app.engine.inference.additive import apply_link
from app.engine.inference.predictor import Predictor
from app.engine.inference.rule_sets import list_rules
from app.engine.tree.ensemble import Ensemble

Sums = NDArray[np.int64]

LINEAR, SOFTMAX, RULES = range(3)
"""How the channels become a score: the only channel, one class's log odds among several, or rules' votes."""

TOLERANCE = 1e-12
"""Scores closer than this, relative to the largest possible one, differ only by rounding."""
_LARGEST_SUM = 2.0**60


class Terms(NamedTuple):
    """A leaf adds its `values[first_column + j] * tree_factor[tree]` to channel `tree_channel[tree] + j`."""

    values: FloatArray
    first_column: int
    n_columns: int
    tree_factor: FloatArray
    tree_channel: IntArray
    base: FloatArray  # per channel: what it holds before any leaf is added
    unit: float  # the fixed-point form of 1
    kind: int
    output: int  # the channel of the class that `SOFTMAX` scores

    @property
    def tolerance(self) -> float:
        """The difference between two scores that rounding can explain."""
        return TOLERANCE * _LARGEST_SUM / self.unit


def terms_of_output(ensemble: Ensemble, predictor: Predictor, output: int) -> Terms:
    """Return the terms of a `score` that rises with the prediction's column `output`."""
    terms = _make_terms(ensemble, predictor, range(output, output + 1))
    if ensemble.link == "logit" and output == 0:
        return terms._replace(tree_factor=-terms.tree_factor, base=-terms.base)
    return terms


def terms_of_all_outputs(ensemble: Ensemble, predictor: Predictor) -> Terms:
    """Return the terms from which `to_predictions` gets every column of the prediction."""
    return _make_terms(ensemble, predictor, range(predictor.values.shape[1]))


def to_score(ensemble: Ensemble, prediction: float) -> float:
    """Return the `score` that stands for a probability or a predicted number, which may be out of range."""
    if ensemble.link == "identity":
        return prediction
    if prediction <= 0:
        return -math.inf
    if ensemble.link == "log":
        return math.log(prediction)
    return math.log(prediction) - math.log1p(-prediction) if prediction < 1 else math.inf


def to_predictions(ensemble: Ensemble, terms: Terms, sums: Sums) -> FloatArray:
    """Return [row, class] probabilities, or [row, 0] the predicted number, from [row, channel] sums."""
    channels = sums / terms.unit + terms.base
    if ensemble.is_additive:
        return apply_link(ensemble.link, channels)
    if not ensemble.is_rule_set:
        return channels
    by_trial = channels.reshape(len(sums), -1, terms.n_columns)
    (votes, defaults), strength = np.split(by_trial[..., :-1], 2, axis=2), by_trial[..., -1:]
    return np.asarray(np.divide(votes, strength, out=defaults, where=strength > 0).sum(axis=1))


@inline
def score(terms: Terms, sums: Sums) -> float:
    """Return the score of one output, given the channels of `terms_of_output`."""
    total = 0.0
    if terms.kind == RULES:
        for first in range(0, len(sums), 3):
            total += sums[first] / sums[first + 2] if sums[first + 2] else sums[first + 1] / terms.unit
        return total
    own = float(sums[terms.output] / terms.unit + terms.base[terms.output])
    if terms.kind == LINEAR:
        return own
    for channel in range(len(sums)):
        if channel != terms.output:
            total += math.exp(sums[channel] / terms.unit + terms.base[channel] - own)
    return -math.log(total)


def _make_terms(ensemble: Ensemble, predictor: Predictor, outputs: range) -> Terms:
    trees, values = ensemble.trees, predictor.values
    factor, channel = np.ones(trees.n_trees), np.zeros(trees.n_trees, np.int32)
    kind, output = LINEAR, 0
    match ensemble.aggregation:
        case "single" | "mean" | "vote" | "fractional":
            factor, base = trees.tree_weight / trees.tree_weight.sum(), np.zeros(len(outputs))
        case "sum":
            channel, base = (
                np.array(ensemble.tree_output, np.int32),
                np.array(ensemble.base_score, np.float64),
            )
            if ensemble.link == "softmax":
                kind, output = SOFTMAX, outputs.start
            outputs = range(1)
        case "rules":
            values, trials = _rule_columns(ensemble, outputs)
            outputs, kind = range(values.shape[1]), RULES
            channel, base = trials * np.int32(len(outputs)), np.zeros((trials[-1] + 1) * len(outputs))
        case _:
            assert_never(ensemble.aggregation)
    largest = max(values.max(), -values.min()) * factor.sum() + np.abs(base).max()
    unit = _LARGEST_SUM / 2.0 ** max(math.frexp(largest)[1], -900)
    return Terms(values, outputs.start, len(outputs), factor * unit, channel, base, unit, kind, output)


def _rule_columns(ensemble: Ensemble, outputs: range) -> tuple[FloatArray, IntArray]:
    """Return [node, (each output's vote, each output's default, the vote's strength)], and each rule's trial.

    A trial gives its votes over their strength, or its default if no rule fires.
    """
    trees, rules = ensemble.trees, list_rules(ensemble.trees)
    share = trees.tree_weight / trees.tree_weight[rules.is_default].sum()
    strength = np.where(rules.is_default, 0.0, trees.value[rules.leaf].max(axis=1))[:, None]
    shared = trees.value[rules.leaf, outputs.start : outputs.stop] * share[:, None]
    columns = np.zeros((trees.n_nodes, 2 * len(outputs) + 1))
    columns[rules.leaf] = np.hstack([shared * strength, shared * rules.is_default[:, None], strength])
    return columns, rules.trial
