"""The scoring of a DataFrame, a chunk at a time. It needs only a `score` key, and the server stores nothing.

Columns go to the inference protocol, which takes and gives whole arrays. That is many times as quick as an
object for each row, but has no contributions, and its errors name no row. Those two cases go as rows.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from unicodedata import normalize

from leafpath import frames
from leafpath.errors import ApiError
from leafpath.request import Request
from leafpath.results import Fault, ModelDetails, Notice
from leafpath.session import Session, describe_notice, read_json
from leafpath.values import dump_json

Columns = dict[str, Any]

_MAX_CHUNK_ROWS, _MAX_CHUNK_CELLS = 25_000, 1_000_000
_MAX_EXPLAINED_ROWS = 1_000  # contributions are slow, and a short request lets others have their turn
_JSON_LENGTH = "Inference-Header-Content-Length"


class Explanations(NamedTuple):
    """The explanations that a call asks for."""

    explain: Sequence[str]
    explain_class: Any


async def score_frame(session: Session, model: ModelDetails, frame: Any, wanted: Explanations) -> Any:
    """Return the columns of a batch's result, with the frame's index."""
    pandas = frames.import_pandas()
    columns = _choose_features(frames.columns_of(frame), model.features)
    as_arrays = len(columns) == len(model.features) and set(wanted.explain) <= {"paths"}
    size = min(
        _MAX_CHUNK_ROWS if as_arrays else _MAX_EXPLAINED_ROWS, _MAX_CHUNK_CELLS // len(model.features) + 1
    )
    parts, done = [], 0
    with session.progress_bar("Scoring", is_long=len(frame) > size) as bar:
        while done < len(frame):
            bar.show(done / len(frame))
            chunk = {name: column.iloc[done : done + size] for name, column in columns.items()}
            try:
                score = _score_arrays if as_arrays else _score_rows
                parts.append(pandas.DataFrame(await score(session, model, chunk, wanted)))
            except ApiError as error:
                if error.status == 413 and size > 1:  # each server has its own limits
                    size = min(size, len(frame) - done + 1) // 2
                elif error.status == 400 and as_arrays:
                    as_arrays = False
                else:
                    raise _locate(error, frame.index, done) from None
            else:
                done += len(parts[-1])
    scores = pandas.concat(parts) if parts else _no_scores(model, wanted)
    return type_classes(scores.set_axis(frame.index), model)


def type_classes(scores: Any, model: ModelDetails) -> Any:
    if model.classes and (labels := _typed_labels(model.classes)):
        for name in {"prediction", "explained_class"} & set(scores.columns):
            scores[name] = scores[name].map(labels)
    return scores


def report_rows(session: Session, results: Any) -> Any:
    """Say how many rows have a notice or an error, without quoting any of their values."""
    for column, what in ("notices", "have notices"), ("error", "were refused"):
        if column in results and (count := results[column].count()):
            message = f"{count:,} of {len(results):,} rows {what}. See the column `{column}`."
            session.notify(Notice({"code": f"rows_with_{column}", "field": None, "message": message}))
    return results


def _typed_labels(classes: Sequence[str]) -> dict[str, Any] | None:
    """Return each class as a number or a boolean if all are, so that it equals the target's values."""
    with suppress(ValueError):
        labels = {name: json.loads(name) for name in classes}
        kinds = set(map(type, labels.values()))
        if (kinds == {bool} or kinds <= {int, float}) and all(
            json.dumps(labels[name]) == name for name in classes
        ):
            return labels
    return None


def _choose_features(columns: Columns, features: Sequence[str]) -> Columns:
    """Return the columns that the model reads, so that no other data leaves the caller.

    If a feature seems to be missing, columns with nearly its name are kept for the server to judge.
    """
    if all(name in columns for name in features):
        return {name: columns[name] for name in features}
    wanted = set(map(_loose_name, features))
    return {name: column for name, column in columns.items() if _loose_name(name) in wanted}


def _loose_name(name: str) -> str:
    return "".join(filter(str.isalnum, normalize("NFC", name).casefold()))


async def _score_arrays(
    session: Session, model: ModelDetails, chunk: Columns, wanted: Explanations
) -> Columns:
    import numpy as np

    tensors, raw = zip(*(_to_tensor(name, column) for name, column in chunk.items()), strict=True)
    numbers = "probabilities" if model.classes else "prediction"
    texts = ["prediction"] * bool(model.classes) + ["rule"] * ("paths" in wanted.explain) + ["notices"]
    outputs = [{"name": numbers, "parameters": {"binary_data": True}}, *({"name": name} for name in texts)]
    head = dump_json({"inputs": tensors, "outputs": outputs})
    response = await session.transport.send(
        "POST",
        f"/v2/models/{model.id}/infer",
        repeatable=True,
        headers={_JSON_LENGTH: str(len(head))},
        content=b"".join([head, *raw]),
    )
    end = int(response.headers[_JSON_LENGTH])
    found = {
        each["name"]: each.get("data") for each in read_json(response, response.content[:end])["outputs"]
    }
    values = np.frombuffer(response.content, "<f8", offset=end)
    scores = {"prediction": found["prediction"] or values}
    for position, name in enumerate(model.classes or ()):
        scores[f"probability_{name}"] = values[position :: len(model.classes or ())]
    if "rule" in found:
        scores["rule"] = found["rule"]
    return scores | {"notices": _to_text([text or None for text in found["notices"]])}


def _to_tensor(name: str, column: Any) -> tuple[dict[str, Any], bytes]:
    tensor = {"name": name, "shape": [len(column)]}
    if column.dtype.kind == "f" and (width := getattr(column.dtype, "itemsize", 0)) in (4, 8):
        raw = column.to_numpy(f"<f{width}", na_value=float("nan")).tobytes()
        return tensor | {"datatype": f"FP{8 * width}", "parameters": {"binary_data_size": len(raw)}}, raw
    if column.dtype.kind in "iu" and column.dropna().between(-(2**53), 2**53).all():
        return _to_tensor(name, column.astype("float64"))  # which holds these exactly
    return tensor | {"datatype": "BYTES", "data": frames.to_values(column)}, b""


async def _score_rows(session: Session, model: ModelDetails, chunk: Columns, wanted: Explanations) -> Columns:
    values = zip(*map(frames.to_values, chunk.values()), strict=True)
    rows = [dict(zip(chunk, row, strict=True)) for row in values] or [{}]
    body = {"model_id": model.id, "rows": rows, "max_paths": 1, **wanted._asdict()}
    response = await session.send(Request("POST", "/v1/models/{model_id}/predictions", body, safe=True))
    flat = [_flatten(prediction, model.features) for prediction in read_json(response)["predictions"]]
    scores = {name: [row[name] for row in flat] for name in flat[0]}
    return scores | {"notices": _to_text(scores["notices"])}


def _flatten(prediction: Mapping[str, Any], features: Sequence[str]) -> Columns:
    row = {"prediction": prediction["prediction"]}
    row |= {f"probability_{name}": value for name, value in prediction.get("probabilities", {}).items()}
    if "paths" in prediction:
        row["rule"] = prediction["paths"][0]["rule"]
    if contributions := prediction.get("contributions"):
        if contributions["class"] is not None:
            row["explained_class"] = contributions["class"]
        row["baseline"] = contributions["baseline"]
        row |= {f"contribution_{name}": contributions["values"][name] for name in features}
    return row | {
        "notices": " ".join(describe_notice(Notice(each)) for each in prediction["notices"]) or None
    }


def _to_text(values: list[str | None]) -> Any:
    """Return a column of text, even if every value is missing."""
    pandas = frames.import_pandas()
    return pandas.Series(values, dtype=pandas.Series([""]).dtype)


def _no_scores(model: ModelDetails, wanted: Explanations) -> Any:
    names = ["prediction", *(f"probability_{name}" for name in model.classes or ())]
    if "paths" in wanted.explain:
        names.append("rule")
    if "contributions" in wanted.explain:
        names += ["explained_class"] * bool(model.classes) + ["baseline"]
        names += [f"contribution_{name}" for name in model.features]
    return frames.import_pandas().DataFrame(columns=[*names, "notices"])


def _locate(error: ApiError, index: Any, start: int) -> ApiError:
    """Return the error with its rows counted from the start of the frame, and not of the chunk."""
    rows = [fault.row for fault in error.errors if fault.row is not None]
    if not rows:
        return error
    faults = [
        fault if fault.row is None else Fault(fault.to_dict() | {"row": start + fault.row})
        for fault in error.errors
    ]
    first = next(fault for fault in faults if fault.row is not None)
    [label] = index[first.row :][:1].tolist()
    detail = f"Row {first.row:,} (index {label!r}), column {first.field!r}: {first.message}"
    return ApiError(detail, error.status, error.type, faults, error.request_id)
