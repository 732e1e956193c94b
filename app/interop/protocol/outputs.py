"""A model's input and output tensors, and the response that carries the outputs."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import orjson

from app.engine.arrays import FloatArray
from app.engine.control import Control
from app.errors import InvalidInput
from app.interop.protocol.lookup import ServedModel
from app.interop.protocol.schemas import Datatype, InferenceRequest, ModelMetadata, Parameters, TensorMetadata
from app.interop.protocol.tensors import to_bytes
from app.models.model import Model
from app.models.views.answer_size import AnswerSize
from app.predictions.scoring import notice_texts, score_with_rules
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.feature import Feature
from app.tabular.values.labels import quoted

_TEXT: Parameters = {"content_type": "str"}  # how MLServer marks bytes that are text
_BYTES_PER_NUMBER = 8  # as a binary tensor; in JSON most are longer


class ScoredRows:
    """The results for a request's rows. Each is computed only if the request asks for it."""

    def __init__(self, model: Model, encoded: Encoded, size: AnswerSize) -> None:
        self._model, self._encoded, self.size = model, encoded, size
        self.n_rows = len(encoded.matrix)

    @cached_property
    def scores(self) -> FloatArray:
        return self._model.predictor.predict(self._encoded.matrix)

    def raw_scores(self) -> FloatArray:
        assert self._model.additive
        return self._model.additive.predict_raw(self._encoded.matrix)

    def labels(self) -> list[str]:
        codes = self._model.predictor.predict_class(self.scores).tolist()
        return self._count_bytes([self._model.classes[code] for code in codes])

    def rules(self) -> list[str]:
        if not self.n_rows:
            return []
        return score_with_rules(self._model, self._encoded, Control(threads=1), self.size)[1]

    def notices(self) -> list[str]:
        return self._count_bytes([text or "" for text in notice_texts(self._model, self._encoded)])

    def _count_bytes(self, texts: list[str]) -> list[str]:
        self.size.add(sum(map(len, texts)))
        return texts


class Output(NamedTuple):
    """An output tensor that a model offers, and the function that computes it."""

    datatype: Datatype
    compute: Callable[[ScoredRows], FloatArray | Sequence[str]]
    parameters: Parameters
    row_shape: tuple[int, ...] = ()

    def describe(self, name: str, n_rows: int) -> dict[str, Any]:
        shape = [n_rows, *self.row_shape]
        return {"name": name, "datatype": self.datatype, "shape": shape, "parameters": dict(self.parameters)}


class SelectedOutput(NamedTuple):
    """An output that a request asks for, and whether it wants a binary tensor."""

    output: Output
    as_bytes: bool


def describe_model(served: ServedModel) -> ModelMetadata:
    outputs = _available_outputs(served).items()
    return ModelMetadata(
        name=served.name,
        versions=[served.version],
        platform=f"leafpath_{served.model.algorithm}",
        inputs=[_describe_input(feature) for feature in served.model.encoder.features],
        outputs=[TensorMetadata(**output.describe(name, -1)) for name, output in outputs],
    )


def choose_outputs(served: ServedModel, request: InferenceRequest) -> dict[str, SelectedOutput]:
    """Return the outputs that the request asks for, by name. By default that is all of them."""
    available = _available_outputs(served)
    by_default = request.parameters is not None and request.parameters.binary_data_output
    if not request.outputs:
        return {name: SelectedOutput(output, by_default) for name, output in available.items()}
    wanted = {}
    for asked in request.outputs:
        if asked.name not in available:
            raise InvalidInput(
                f"There is no output {quoted(asked.name)}. Choose from {', '.join(available)}."
            )
        as_bytes = asked.parameters.binary_data if asked.parameters else None
        wanted[asked.name] = SelectedOutput(
            available[asked.name], by_default if as_bytes is None else as_bytes
        )
    return wanted


def write_response(
    served: ServedModel, response_id: str, wanted: dict[str, SelectedOutput], scored: ScoredRows
) -> tuple[bytes, list[bytes]]:
    """Return the response's JSON, and the binary tensors that follow it."""
    tensors, raw = [], []
    for name, (output, as_bytes) in wanted.items():
        if output.datatype == "FP64":
            scored.size.add(scored.n_rows * math.prod(output.row_shape) * _BYTES_PER_NUMBER)
        tensor, values = output.describe(name, scored.n_rows), output.compute(scored)
        if as_bytes:
            raw.append(to_bytes(values))
            tensor["parameters"]["binary_data_size"] = len(raw[-1])
        else:
            tensor["data"] = values.ravel() if isinstance(values, np.ndarray) else values
        tensors.append(tensor)
    response = {
        "model_name": served.name,
        "model_version": served.version,
        "id": response_id,
        "parameters": {"model_id": served.model_id},
        "outputs": tensors,
    }
    return orjson.dumps(response, option=orjson.OPT_SERIALIZE_NUMPY), raw


def _describe_input(feature: Feature) -> TensorMetadata:
    if feature.kind == "numeric":
        return TensorMetadata(name=feature.name, datatype="FP64", shape=[-1], parameters={})
    return TensorMetadata(name=feature.name, datatype="BYTES", shape=[-1], parameters=_TEXT)


def _available_outputs(served: ServedModel) -> dict[str, Output]:
    if classes := served.model.classes:
        about: Parameters = {"classes": orjson.dumps(classes).decode(), "calibrated": False}
        outputs = {
            "prediction": Output("BYTES", ScoredRows.labels, _TEXT),
            "probabilities": Output("FP64", lambda scored: scored.scores, about, (len(classes),)),
        }
    else:
        outputs = {"prediction": Output("FP64", lambda scored: scored.scores, {})}
    if served.model.additive:
        of_classes = served.model.output_classes
        parameters: Parameters = {"classes": orjson.dumps(of_classes).decode()} if of_classes else {}
        row_shape = (len(of_classes),) if len(of_classes) > 1 else ()
        outputs["raw_score"] = Output("FP64", ScoredRows.raw_scores, parameters, row_shape)
    outputs["rule"] = Output("BYTES", ScoredRows.rules, _TEXT)
    outputs["notices"] = Output("BYTES", ScoredRows.notices, _TEXT)
    if assessor := served.assessor:
        outputs["calibrated_probability"] = Output(
            "FP64",
            lambda scored: assessor.calibrate(scored.scores[:, assessor.bad_index]),
            {"class": assessor.config.bad_class, "calibration": assessor.config.calibration.method},
        )
    return outputs
