"""The scoring of a DataFrame, a chunk at a time. It needs only a `score` key, and the server stores nothing.

Columns go to the inference protocol, which takes and gives whole arrays. That is many times as quick as an
object for each row, but has no contributions, and its errors name no row. Those two cases go as rows.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple
from unicodedata import normalize

import httpx

from leafpath import frames
from leafpath.errors import ApiError
from leafpath.results import Fault, ModelDetails, Notice
from leafpath.session import Session, describe_notice, read_json
from leafpath.values import dump_json, to_json

Columns = dict[str, Any]
Message = dict[str, Any]
"""The headers and the content of a request."""

_MAX_CHUNK_CELLS = 1_000_000
_JSON_LENGTH = "Inference-Header-Content-Length"


class Explanations(NamedTuple):
    """The explanations that a call asks for."""

    explain: Sequence[str]
    explain_class: Any


class _Form(NamedTuple):
    """A way to send a chunk, and to read its scores into a DataFrame."""

    path: str
    max_rows: int
    write: Callable[[ModelDetails, Columns, Explanations], Message]
    read: Callable[[ModelDetails, httpx.Response], Any]


async def score_frame(session: Session, model: ModelDetails, frame: Any, wanted: Explanations) -> Any:
    """Return the columns of a batch's result, with the frame's index."""
    pandas = frames.import_pandas()
    columns = _choose_features(frames.columns_of(frame), model.features)
    has_arrays = len(columns) == len(model.features) and set(wanted.explain) <= {"paths"}
    form = _ARRAYS if has_arrays else _ROWS
    size = min(form.max_rows, _MAX_CHUNK_CELLS // len(model.features) + 1)
    parts, done = [], 0

    def write(form: _Form, start: int, size: int) -> Future[Message]:
        chunk = {name: column.iloc[start : start + size] for name, column in columns.items()}
        return helper.submit(form.write, model, chunk, wanted)

    # While the server scores one chunk, a thread reads the one before and writes the one after.
    with ThreadPoolExecutor(1) as helper, session.progress_bar("Scoring", is_long=len(frame) > size) as bar:
        upcoming = write(form, done, size)
        while done < len(frame):
            bar.show(done / len(frame))
            message, upcoming = upcoming.result(), write(form, done + size, size)
            try:
                response = await session.transport.send(
                    "POST", form.path.format(model.id), repeatable=True, **message
                )
            except ApiError as error:
                if error.status == 413 and (n_rows := min(size, len(frame) - done)) > 1:
                    size = n_rows // 2  # each server has its own limits
                elif error.status == 400 and form is _ARRAYS:
                    form = _ROWS
                else:
                    raise _locate(error, frame, done, model.features) from None
                upcoming = write(form, done, size)
            else:
                parts.append(helper.submit(form.read, model, response))
                done += size
    scores = pandas.concat([part.result() for part in parts]) if parts else _no_scores(model, wanted)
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


def _write_arrays(model: ModelDetails, chunk: Columns, wanted: Explanations) -> Message:
    tensors, raw = zip(*(_to_tensor(name, column) for name, column in chunk.items()), strict=True)
    numbers = "probabilities" if model.classes else "prediction"
    texts = ["prediction"] * bool(model.classes) + ["rule"] * ("paths" in wanted.explain) + ["notices"]
    outputs = [{"name": numbers, "parameters": {"binary_data": True}}, *({"name": name} for name in texts)]
    head = dump_json({"inputs": tensors, "outputs": outputs})
    return {"headers": {_JSON_LENGTH: str(len(head))}, "content": b"".join([head, *raw])}


def _read_arrays(model: ModelDetails, response: httpx.Response) -> Any:
    import numpy as np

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
    return _to_frame(scores | {"notices": [text or None for text in found["notices"]]})


def _to_tensor(name: str, column: Any) -> tuple[dict[str, Any], bytes]:
    tensor = {"name": name, "shape": [len(column)]}
    if column.dtype.kind == "f" and (width := getattr(column.dtype, "itemsize", 0)) in (4, 8):
        raw = column.to_numpy(f"<f{width}", na_value=float("nan")).tobytes()
        return tensor | {"datatype": f"FP{8 * width}", "parameters": {"binary_data_size": len(raw)}}, raw
    if column.dtype.kind in "iu" and column.dropna().between(-(2**53), 2**53).all():
        return _to_tensor(name, column.astype("float64"))  # which holds these exactly
    return tensor | {"datatype": "BYTES", "data": frames.to_values(column)}, b""


def _write_rows(model: ModelDetails, chunk: Columns, wanted: Explanations) -> Message:
    values = zip(*map(frames.to_values, chunk.values()), strict=True)
    rows = [dict(zip(chunk, row, strict=True)) for row in values] or [{}]
    body = {"rows": rows, "max_paths": 1, **to_json(wanted._asdict())}
    return {"headers": {"Content-Type": "application/json"}, "content": dump_json(body)}


def _read_rows(model: ModelDetails, response: httpx.Response) -> Any:
    flat = [_flatten(prediction, model.features) for prediction in read_json(response)["predictions"]]
    return _to_frame({name: [row[name] for row in flat] for name in flat[0]})


# Contributions are slow, and a short request lets others have their turn.
_ROWS = _Form("/v1/models/{}/predictions", 1_000, _write_rows, _read_rows)
_ARRAYS = _Form("/v2/models/{}/infer", 12_500, _write_arrays, _read_arrays)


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


def _to_frame(scores: Columns) -> Any:
    pandas = frames.import_pandas()
    text = pandas.Series([""]).dtype  # also if no row has a notice
    return pandas.DataFrame(scores | {"notices": pandas.Series(scores["notices"], dtype=text)})


def _no_scores(model: ModelDetails, wanted: Explanations) -> Any:
    names = ["prediction", *(f"probability_{name}" for name in model.classes or ())]
    if "paths" in wanted.explain:
        names.append("rule")
    if "contributions" in wanted.explain:
        names += ["explained_class"] * bool(model.classes) + ["baseline"]
        names += [f"contribution_{name}" for name in model.features]
    texts = {"rule", "explained_class", *["prediction"] * bool(model.classes)}
    empty = frames.import_pandas().Series
    columns = {name: empty(dtype=str if name in texts else float) for name in names}
    return _to_frame(columns | {"notices": []})


def _locate(error: ApiError, frame: Any, start: int, features: Sequence[str]) -> ApiError:
    """Return the error with its rows counted from the start of the frame, and not of the chunk."""
    rows = [fault.row for fault in error.errors if fault.row is not None]
    if not rows:
        return error
    faults = [
        fault if fault.row is None else Fault(fault.to_dict() | {"row": start + fault.row})
        for fault in error.errors
    ]
    first = next(fault for fault in faults if fault.row is not None)
    [label] = frame.index[first.row :][:1].tolist()
    detail = f"Row {first.row:,} (index {label!r}), column {first.field!r}: {first.message}"
    if (
        first.field
        and first.field in features
        and first.field not in (names := frames.columns_of(frame).keys())
    ):
        detail += frames.suggest(first.field, names - set(features))
    return ApiError(detail, error.status, error.type, faults, error.request_id)
