"""The writer of one tree as JSON.

It writes one field at a time for all nodes, because building an object for each node would cost far more.
"""

from collections.abc import Iterable
from itertools import islice, repeat
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray
from app.engine.tree.competing_splits import SplitComparison
from app.engine.tree.concatenation import concatenate, slice_trees
from app.engine.tree.nodes import Trees
from app.models.model import Model
from app.models.views.answer_size import AnswerSize
from app.models.views.paths import PathFormatter
from app.models.views.tree_text import order_nodes, round_count

Cells = Iterable[bytes]
"""The JSON of one field, in each of several objects."""

_NULL = b"null"


def write_tree(model: Model, tree: int, size: AnswerSize) -> bytes:
    """Return a `Tree` as JSON."""
    nodes, weights = b",".join(_write_nodes(model, tree, size)), model.trees.tree_weight
    if model.additive:
        return b'{"weight":1.0,"class":%b,"nodes":[%b]}' % (orjson.dumps(model.tree_class(tree)), nodes)
    return b'{"weight":%b,"nodes":[%b]}' % (orjson.dumps(weights.item(tree) / float(weights.sum())), nodes)


def _write_nodes(model: Model, tree: int, size: AnswerSize) -> Cells:
    trees, comparison, nodes = model.trees, model.competing_splits, order_nodes(model, tree)
    gains = slice_trees(trees, tree, tree + 1).gains()
    ids, below = nodes - nodes[0], nodes[1:]
    ratios = comparison.ratios if comparison else np.empty(0)
    conditions = model.path_formatter.write_conditions(below, size=size)
    size.add(sum(map(len, conditions)))
    return _objects(
        id=write_numbers(ids),
        parent=[_NULL, *write_numbers(model.path_formatter.parents[below] - nodes[0])],
        leaf=write_numbers(trees.n_children[nodes] == 0),
        condition=[_NULL, *conditions],
        samples=[_NULL if count == b"-1" else count for count in write_numbers(trees.samples[nodes])],
        weight=_counts(trees.weight[nodes]),
        **(_term_fields if model.additive else _prediction_fields)(model, nodes, gains[ids]),
        gain_ratio=write_numbers(ratios[nodes]) if ratios.size else repeat(_NULL),
        competing_splits=_write_competing_splits(model, comparison, nodes, size)
        if comparison
        else repeat(_NULL),
    )


def _prediction_fields(model: Model, nodes: IntArray, gains: FloatArray) -> dict[str, Cells]:
    return {
        "prediction": _predictions(model, nodes),
        "probabilities": _by_class(model, write_numbers(model.predictor.values[nodes])),
        "class_counts": _by_class(model, _counts(model.trees.class_weights(nodes))),
        "impurity": write_numbers(model.trees.impurity[nodes]),
        "gain": write_numbers(gains),
    }


def _term_fields(model: Model, nodes: IntArray, gains: FloatArray) -> dict[str, Cells]:
    """Return the fields of a sum's nodes. Their gain is a total over the rows, as boosting libraries give."""
    return {
        "value": write_numbers(model.trees.value[nodes]),
        **{name: repeat(_NULL) for name in ("prediction", "probabilities", "class_counts", "impurity")},
        "gain": write_numbers(gains * model.trees.weight[nodes]),
    }


def _predictions(model: Model, nodes: IntArray) -> Cells:
    if not model.classes:
        return write_numbers(model.trees.value[nodes])
    return map(model.classes_as_json.__getitem__, model.node_classes[nodes].tolist())


def _write_competing_splits(
    model: Model, comparison: SplitComparison, nodes: IntArray, size: AnswerSize
) -> Cells:
    """Return the array of competing splits for each node. Each of those splits is stored as a stump."""
    (splits, stumps), ratios = comparison.competitors, comparison.competitor_ratios
    names = list(map(orjson.dumps, model.encoder.names))
    branches = iter(_write_branches(model, splits, stumps, size))
    competitors = _objects(
        feature=map(names.__getitem__, stumps.feature[stumps.roots].tolist()),
        gain=write_numbers(stumps.gains()[stumps.roots]),
        gain_ratio=write_numbers(ratios) if ratios.size else repeat(_NULL),
        branches=(_array(islice(branches, count)) for count in stumps.n_children[stumps.roots].tolist()),
    )
    starts, ends = np.searchsorted(splits, [nodes, nodes + 1]).tolist()
    return (_array(competitors[start:end]) for start, end in zip(starts, ends, strict=True))


def _write_branches(model: Model, splits: IntArray, stumps: Trees, size: AnswerSize) -> Cells:
    """Return the branches of all the stumps, each with the condition that it would have at its node."""
    children = np.flatnonzero(stumps.n_children == 0).astype(np.int32)
    both = concatenate([_without_outputs(model.trees), _without_outputs(stumps)])
    formatter = PathFormatter(both, model.encoder.features, [], "")
    parents = splits.repeat(stumps.n_children[stumps.roots]).astype(np.int32)
    return _objects(
        condition=formatter.write_conditions(children + model.trees.n_nodes, parents, size),
        samples=write_numbers(stumps.samples[children]),
        class_counts=_by_class(model, _counts(stumps.class_weights(children))),
    )


def _without_outputs(trees: Trees) -> Trees:
    return trees._replace(value=trees.value[:, :0], counts=trees.counts[:, :0])


def _objects(**fields: Cells) -> list[bytes]:
    """Return one JSON object for each position in the fields' cells."""
    template = b"{%b}" % b",".join(b'"%b":%%b' % name.encode() for name in fields)
    return list(map(template.__mod__, zip(*fields.values(), strict=False)))


def _array(items: Cells) -> bytes:
    return b"[%b]" % b",".join(items)


def _by_class(model: Model, cells: Cells) -> Cells:
    """Return a JSON object by class for each run of cells, or nulls for a regression."""
    if not model.classes:
        return repeat(_NULL)
    return map(model.by_class_template.__mod__, zip(*[iter(cells)] * len(model.classes), strict=True))


def write_numbers(numbers: NDArray[Any] | list[float]) -> list[bytes]:
    """Return the JSON of each number, in row-major order."""
    flat = numbers.ravel() if isinstance(numbers, np.ndarray) else numbers
    return orjson.dumps(flat, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",") if len(flat) else []


def _counts(counts: FloatArray) -> Cells:
    """Return the JSON of each weighted count. Rounding is slow, so each distinct count is rounded once."""
    distinct, positions = np.unique(counts.ravel(), return_inverse=True)
    return map(write_numbers(list(map(round_count, distinct.tolist()))).__getitem__, positions.tolist())
