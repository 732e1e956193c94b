"""The export of a model as one ONNX file that takes raw values."""

from importlib.metadata import version
from typing import assert_never

import numpy as np
import orjson
from onnx import GraphProto, TensorProto, helper

from app.engine.tree.ensemble import Link
from app.errors import InvalidInput
from app.interop.onnx.c50 import add_fractional_mean, add_rule_votes
from app.interop.onnx.ensemble import add_leaf_indices, add_raw_scores
from app.interop.onnx.features import add_inputs, spelling_bytes
from app.interop.onnx.graph import ML_DOMAIN, Graph
from app.models.model import Model, count_categories

# The first versions whose tree operator gives float64 and tests sets.
IR_VERSION = 10
OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid(ML_DOMAIN, 5)]
_MAX_FILE_BYTES = 2_000_000_000
_BYTES_PER_NODE = 30


def to_onnx(model_id: str, model: Model) -> bytes:
    """Return the model's ONNX file, or raise a 422 if ONNX can't represent it."""
    _check_exportable(model)
    exported = helper.make_model(
        GraphProto(name="leafpath"),
        ir_version=IR_VERSION,
        opset_imports=OPSETS,
        producer_name="leafpath",
        producer_version=version("leafpath"),
    )
    graph = Graph(exported.graph, model.encoder.names)
    inputs = add_inputs(graph, model.encoder.features)
    scores, raw_scores = _add_scores(graph, inputs.matrix, model)
    if model.classes:
        graph.output("probabilities", scores, TensorProto.DOUBLE, len(model.classes))
        graph.output("prediction", _add_labels(graph, scores, model), TensorProto.STRING, 1)
    else:
        graph.output("prediction", scores, TensorProto.DOUBLE, 1)
    if raw_scores:
        graph.output("raw_score", raw_scores, TensorProto.DOUBLE, len(model.ensemble.base_score))
    if inputs.unmatched:
        graph.output("unmatched_categories", inputs.unmatched, TensorProto.INT64, 1)
    helper.set_model_props(exported, {"model_id": model_id, "classes": orjson.dumps(model.classes).decode()})
    content: bytes = exported.SerializeToString()
    return content


def _check_exportable(model: Model) -> None:
    if _max_file_bytes(model) > _MAX_FILE_BYTES:
        message = "The file could pass ONNX's limit of 2 GiB. Train fewer or smaller trees."
        raise InvalidInput.at("format", message)


def _max_file_bytes(model: Model) -> int:
    """Return an upper estimate of the file's size."""
    trees = model.trees
    # A split lists at most half of its categories, at 8 bytes each. C5.0's are smaller, but its nodes larger.
    sets, node_bytes = 4 * len(trees.branches), _BYTES_PER_NODE * (1 + model.ensemble.has_weighted_paths)
    nodes: int = node_bytes * trees.n_nodes + trees.value[0].nbytes * trees.n_leaves
    return nodes + sets + sum(map(spelling_bytes, model.encoder.features))


def _add_scores(graph: Graph, matrix: str, model: Model) -> tuple[str, str | None]:
    """Add the trees, and return the scores and, for a sum, the raw scores."""
    trees, n_categories = model.trees, count_categories(model.encoder)
    match aggregation := model.ensemble.aggregation:
        case "single" | "mean" | "vote":
            leaves = add_leaf_indices(graph, matrix, trees, n_categories)
            values = graph.apply(
                "Gather", graph.constant(model.predictor.values[trees.n_children == 0]), leaves
            )
            return graph.apply("Div", graph.sum_rows(values), graph.constant(trees.n_trees)), None
        case "sum":
            raw_scores = add_raw_scores(graph, matrix, model.ensemble, n_categories)
            return _add_link(graph, raw_scores, model.ensemble.link), raw_scores
        case "fractional":
            return add_fractional_mean(graph, matrix, model), None
        case "rules":
            return add_rule_votes(graph, matrix, model), None
    assert_never(aggregation)


def _add_link(graph: Graph, raw_scores: str, link: Link) -> str:
    match link:
        case "identity":
            return raw_scores
        case "log":
            return graph.apply("Exp", raw_scores)
        case "logit":  # the softmax of 0 and the log odds, since ONNX Runtime's Sigmoid rounds small values
            return graph.apply("Softmax", graph.apply("Mul", raw_scores, graph.constant([0, 1])), axis=1)
        case "softmax":
            return graph.apply("Softmax", raw_scores, axis=1)
    assert_never(link)


def _add_labels(graph: Graph, probabilities: str, model: Model) -> str:
    if model.costs is None:
        chosen = graph.apply("ArgMax", probabilities, axis=1)
    else:
        by_actual = graph.apply("Unsqueeze", probabilities, graph.constant([2], np.int64))
        costs = graph.apply("Mul", by_actual, graph.constant(model.costs))  # a MatMul would round otherwise
        chosen = graph.apply("ArgMin", graph.sum_rows(costs), axis=1)
    return graph.apply("Gather", graph.constant(model.classes, object), chosen)
