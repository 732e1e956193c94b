"""The export of a model as one ONNX file that takes raw values."""

from importlib.metadata import version
from typing import assert_never

import numpy as np
import orjson
from onnx import GraphProto, TensorProto, helper

from app.engine.tree.ensemble import Aggregation
from app.errors import InvalidInput
from app.interop.onnx.ensemble import add_ensemble
from app.interop.onnx.features import add_inputs, spelling_bytes
from app.interop.onnx.graph import ML_DOMAIN, Graph
from app.models.model import Model, count_categories

# The first versions whose tree operator gives float64 and tests sets.
_IR_VERSION = 10
_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid(ML_DOMAIN, 5)]
_MAX_FILE_BYTES = 2_000_000_000
_BYTES_PER_NODE = 30


def to_onnx(model_id: str, model: Model) -> bytes:
    """Return the model's ONNX file, or raise a 422 if ONNX can't represent it."""
    _check_exportable(model)
    exported = helper.make_model(
        GraphProto(name="leafpath"),
        ir_version=_IR_VERSION,
        opset_imports=_OPSETS,
        producer_name="leafpath",
        producer_version=version("leafpath"),
    )
    graph = Graph(exported.graph, model.encoder.names)
    inputs = add_inputs(graph, model.encoder.features)
    scores = _add_scores(graph, inputs.matrix, model)
    if model.classes:
        graph.output("probabilities", scores, TensorProto.DOUBLE, len(model.classes))
        graph.output("prediction", _add_labels(graph, scores, model), TensorProto.STRING, 1)
    else:
        graph.output("prediction", scores, TensorProto.DOUBLE, 1)
    if inputs.unmatched:
        graph.output("unmatched_categories", inputs.unmatched, TensorProto.INT64, 1)
    helper.set_model_props(exported, {"model_id": model_id, "classes": orjson.dumps(model.classes).decode()})
    content: bytes = exported.SerializeToString()
    return content


def _check_exportable(model: Model) -> None:
    if cause := _why_not_exportable(model.ensemble.aggregation):
        raise InvalidInput.at(
            "format", f"{cause}, which ONNX's trees can't do. Export a `cart` or `random_forest` model."
        )
    if _max_file_bytes(model) > _MAX_FILE_BYTES:
        message = "The file could pass ONNX's limit of 2 GiB. Train fewer or smaller trees."
        raise InvalidInput.at("format", message)


def _why_not_exportable(aggregation: Aggregation) -> str | None:
    """Return what keeps such a model from being a plain mean over one leaf of each tree, if anything."""
    match aggregation:
        case "single" | "mean" | "vote":
            return None
        case "fractional":
            return "C5.0 sends a missing value down every branch"
        case "rules":
            return "A rule set weighs every rule that fires"
    assert_never(aggregation)


def _max_file_bytes(model: Model) -> int:
    """Return an upper estimate of the file's size."""
    trees = model.trees
    nodes: int = _BYTES_PER_NODE * trees.n_nodes + trees.value[0].nbytes * trees.n_leaves
    sets = 4 * len(trees.branches)  # a split lists at most half of its categories, at 8 bytes each
    return nodes + sets + sum(map(spelling_bytes, model.encoder.features))


def _add_scores(graph: Graph, matrix: str, model: Model) -> str:
    trees = model.trees
    leaves = add_ensemble(graph, matrix, trees, count_categories(model.encoder))
    values = graph.apply("Gather", graph.constant(model.predictor.values[trees.n_children == 0]), leaves)
    return graph.apply("Div", graph.sum_rows(values), graph.constant(trees.n_trees))


def _add_labels(graph: Graph, probabilities: str, model: Model) -> str:
    if model.costs is None:
        chosen = graph.apply("ArgMax", probabilities, axis=1)
    else:
        by_actual = graph.apply("Unsqueeze", probabilities, graph.constant([2], np.int64))
        costs = graph.apply("Mul", by_actual, graph.constant(model.costs))  # a MatMul would round otherwise
        chosen = graph.apply("ArgMin", graph.sum_rows(costs), axis=1)
    return graph.apply("Gather", graph.constant(model.classes, object), chosen)
