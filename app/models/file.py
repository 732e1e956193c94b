"""The model file: a line with the format's version, a line of JSON, the arrays, and a SHA-256.

It holds no timestamp or timing, so equal models have equal bytes.
"""

import hashlib
import io
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.lib.format import read_array
from numpy.typing import NDArray

from app.engine.tree.competing_splits import CompetingSplits, SplitComparison
from app.engine.tree.ensemble import Aggregation, Ensemble
from app.engine.tree.nodes import Trees
from app.errors import Problem, check_format
from app.models.compact_arrays import ArrayReader, dump_array
from app.models.model import Model
from app.models.unusual.inputs import UsualInputs
from app.tabular.encoding.encoder import Encoder

FORMAT_VERSION = 2
_MAGIC = b"leafpath model "
_CHECKSUM_BYTES = hashlib.sha256().digest_size

_ReadArray = Callable[[], NDArray[Any]]


class UnreadableModel(Problem):
    """A stored file of a model is damaged."""

    status, slug, title = 500, "unreadable-model", "The model's file can't be used"


def write_model(model: Model, path: Path) -> str:
    """Write the model's file, and return its checksum, which identifies the model."""
    header = {
        "algorithm": model.algorithm,
        "encoder": model.encoder.to_json(),
        "usual_inputs": model.stored_usual_inputs,
        "classes": model.classes,
        "positive_class": model.positive_class,
        "costs": None if model.costs is None else model.costs.tolist(),
        "aggregation": model.ensemble.aggregation,
        "link": model.ensemble.link,
        "base_score": model.ensemble.base_score.tolist(),
        "tree_output": model.ensemble.tree_output.tolist(),
        "has_contest": model.competing_splits is not None,
        "arrays": Trees._fields,
    }
    checksum, lines = hashlib.sha256(), b"%b%d\n%b\n" % (_MAGIC, FORMAT_VERSION, orjson.dumps(header))
    with path.open("wb") as file:
        for block in chain([lines], *map(dump_array, _list_arrays(model))):
            file.write(block)
            checksum.update(block)
        file.write(checksum.digest())
    return checksum.hexdigest()


def read_model(content: bytes, check_size: Callable[[int], None] = lambda n_bytes: None) -> Model:
    """Return the model in a file's content, after verifying its checksum and format version.

    The arrays can be far larger than the file. `check_size` may refuse them, as `ArrayReader` describes.
    """
    if hashlib.sha256(memoryview(content)[:-_CHECKSUM_BYTES]).digest() != content[-_CHECKSUM_BYTES:]:
        raise UnreadableModel(
            "The model's file is damaged: it does not match its checksum. "
            "Restore it from a backup, or train the model again."
        )
    file = io.BytesIO(content)
    check_format("model", version := int(file.readline().removeprefix(_MAGIC)), FORMAT_VERSION)
    header = orjson.loads(file.readline())
    read: _ReadArray = ArrayReader(content, file.tell(), check_size).read
    if version == 1:
        read = partial(read_array, file, allow_pickle=False)
    usual_inputs = header.get("usual_inputs")
    return Model(
        algorithm=header["algorithm"],
        encoder=Encoder.from_json(header["encoder"]),
        ensemble=_read_ensemble(header, _read_trees(read, header["arrays"])),
        classes=header["classes"],
        positive_class=header["positive_class"],
        costs=None if header["costs"] is None else np.array(header["costs"], np.float64),
        competing_splits=_read_competing_splits(read, header["arrays"]) if header["has_contest"] else None,
        stored_usual_inputs=UsualInputs.from_json(usual_inputs) if usual_inputs else None,
    )


def _read_ensemble(header: dict[str, Any], trees: Trees) -> Ensemble:
    if "aggregation" not in header:
        return Ensemble(trees, _aggregation_of_format_1(header))
    base_score, tree_output = (
        np.array(header["base_score"], np.float64),
        np.array(header["tree_output"], np.int32),
    )
    return Ensemble(trees, header["aggregation"], header["link"], base_score, tree_output)


def _aggregation_of_format_1(header: dict[str, Any]) -> Aggregation:
    """Return the aggregation, which format 1 stores as an algorithm and two flags."""
    if header["algorithm"] == "c50":
        return "rules" if header["is_rule_set"] else "fractional"
    if header["algorithm"] == "random_forest":
        return "vote" if header["majority"] else "mean"
    return "single"


def _list_arrays(model: Model) -> list[NDArray[Any]]:
    """Return the model's arrays in the order of the file."""
    arrays: list[NDArray[Any]] = [*model.trees]
    if (splits := model.competing_splits) is not None:
        arrays += [splits.competitors.nodes, splits.competitor_ratios, splits.ratios]
        arrays += splits.competitors.stumps
    return arrays


def _read_competing_splits(read: _ReadArray, names: list[str]) -> SplitComparison:
    nodes, competitor_ratios, ratios = read(), read(), read()
    return SplitComparison(CompetingSplits(nodes, _read_trees(read, names)), competitor_ratios, ratios)


def _read_trees(read: _ReadArray, names: list[str]) -> Trees:
    return Trees(**{name: read() for name in names})
