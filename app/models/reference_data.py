"""A model's reference data: the scores, distributions and row hashes that training stores beside it.

They let the model be evaluated, calibrated and monitored after its dataset is deleted. They are one .npz
file, from which each `load_` function reads only its own part. Those take the record that
`service.find_ready` returns. An imported model may have no such file: it then has no scores, and the other
parts are a 409.
"""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from tokenize import TokenError
from typing import IO, Any, Literal, NamedTuple, cast, get_args
from zipfile import BadZipFile, ZipFile

import numpy as np
import orjson
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.data import RowSelection, TrainingSet
from app.engine.stats.drift.distribution import Distribution
from app.engine.stats.row_hashes import SeenRows
from app.engine.stats.significance import SampleDesign
from app.errors import Conflict, Notice, check_format
from app.infra.storage import Storage
from app.models.file import UnreadableModel
from app.models.tables import ModelRecord

FORMAT_VERSION = 2
NO_REFERENCE_DATA, MAY_BE_TRAINING_DATA = "no_reference_data", "reference_may_be_training_data"
MISCALIBRATED = "miscalibrated"
HOW_TO_GET_REFERENCE_DATA = "Import the model again, with `dataset_id` and `target` in its options."
# What zipfile and numpy raise for a file that is cut short or altered.
_DAMAGE_ERRORS = (BadZipFile, EOFError, KeyError, RuntimeError, SyntaxError, TokenError, ValueError)

EvaluationSet = Literal["holdout", "oob", "cv", "validation"]
"""The rows that a model is evaluated on: the holdout, the out-of-bag rows, the cross-validation folds, or
those that early stopping set aside."""


class ScoredRows(NamedTuple):
    """Rows with a known target, and their scores from trees that were not trained on them."""

    target: FloatArray
    """The target's value or, for classification, the position of the class in the model's `classes`."""
    scores: FloatArray
    """The probabilities as [row, class], or the predicted value as [row, 0]."""
    weights: FloatArray | None = None
    """The row weights, without class weights. None if each row counts once."""
    groups: IntArray | None = None
    """A number that dependent rows, such as copies, share. None if all rows are independent."""
    is_unusual: BoolArray | None = None
    """Whether each row has an unusual input, which bars an automatic approval. None if that is not known."""
    positions: NDArray[np.intp] | None = None
    """Each row's position in its dataset, in ascending order. None if that is not known."""

    @classmethod
    def of(cls, rows: TrainingSet, scores: FloatArray) -> "ScoredRows":
        """Return `rows` with their scores. The rows' weights must not include class weights."""
        weights = None if np.all(rows.weights == 1) else rows.weights
        return cls(rows.target, scores, weights, rows.groups)

    @property
    def design(self) -> SampleDesign:
        return SampleDesign(self.weights, self.groups)

    def take(self, rows: RowSelection) -> "ScoredRows":
        """Return only the selected rows."""
        return ScoredRows._make(None if each is None else each[rows] for each in self)

    def known(self) -> "ScoredRows":
        """Return only the rows that have both a target and a score, as all stored rows do."""
        keep = ~np.isnan(self.target + self.scores[:, 0])
        return self if keep.all() else self.take(keep)


class ReferenceData(NamedTuple):
    """All that is stored beside a model's file."""

    scores: dict[EvaluationSet, ScoredRows]
    distributions: dict[str, Distribution]
    """Each feature's distribution in the training rows."""
    seen: SeenRows
    """The hashes of the training rows and of the holdout."""
    training_scores: FloatArray
    """The served model's scores of a sample of its own training rows, as [row, class]."""
    scorecard_weights: FloatArray
    """The training rows' weight in each bin of the model's scorecard, as `weigh_bins` gives it."""


def provenance_notices(record: ModelRecord) -> list[Notice]:
    """Return an imported model's notices that its reference data is absent, or may mislead."""
    codes = NO_REFERENCE_DATA, MAY_BE_TRAINING_DATA, MISCALIBRATED
    return [Notice(**each) for each in record.plan["notices"] if each["code"] in codes]


def save_reference_data(storage: Storage, model_key: str, reference: ReferenceData) -> None:
    """Store the reference data beside the model file at `model_key`."""
    storage.put(_reference_key(model_key), dump_reference_data(reference))


def dump_reference_data(reference: ReferenceData) -> bytes:
    """Return the content of the reference data's file."""
    header = {
        "version": FORMAT_VERSION,
        "distributions": reference.distributions,
        "coincidence": reference.seen.coincidence,
    }
    arrays: dict[str, NDArray[Any]] = {
        "header": np.frombuffer(orjson.dumps(header), np.uint8),
        "training_scores": reference.training_scores,
        "scorecard_weights": reference.scorecard_weights,
        "training_fingerprints": reference.seen.training,
        "holdout_fingerprints": reference.seen.holdout,
    }
    for basis, scored in reference.scores.items():
        arrays |= {f"{basis}_{name}": each for name, each in scored._asdict().items() if each is not None}
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def read_reference_data(content: IO[bytes]) -> ReferenceData:
    """Return all the reference data in a file's content."""
    with _open_content(content) as file:
        return _read_all(file)


def load_reference_data(storage: Storage, record: ModelRecord) -> ReferenceData:
    """Return all of the model's reference data."""
    with _open(storage, record) as file:
        return _read_all(file)


def load_scores(storage: Storage, record: ModelRecord) -> dict[EvaluationSet, ScoredRows]:
    """Return the out-of-sample scores of each evaluation set that the model has, which may be none.

    The order is holdout, oob, cv, validation. The last two come from folds' models, not from the served one.
    """
    if not record.has_reference_data:
        return {}
    with _open(storage, record) as file:
        return _read_scores(file)


def load_training_scores(storage: Storage, record: ModelRecord) -> FloatArray:
    """Return the served model's scores of a sample of its own training rows."""
    with _open(storage, record) as file:
        return file["training_scores"]


def load_scorecard_weights(storage: Storage, record: ModelRecord) -> FloatArray:
    """Return the weight of each class in each bin of the scorecard. Without reference data it is empty."""
    if not record.has_reference_data:
        return np.empty((0, 2))
    with _open(storage, record) as file:
        return _read_scorecard_weights(file)


def load_distributions(storage: Storage, record: ModelRecord) -> dict[str, Distribution]:
    """Return each feature's distribution in the training rows, in the order of the encoder's features.

    They describe encoded values, as in a column of `Encoded.matrix`, where an unseen category counts as
    missing.
    """
    with _open(storage, record) as file:
        return _read_distributions(file)


def load_seen_rows(storage: Storage, record: ModelRecord) -> SeenRows:
    """Return the hashes of the training and holdout rows, made from their encoded features and target."""
    with _open(storage, record) as file:
        return _read_seen_rows(file)


@contextmanager
def _open(storage: Storage, record: ModelRecord) -> Iterator["NpzFile[Any]"]:
    """Open the model's reference data, or raise a 409 if it has none."""
    assert record.file_key is not None
    if not record.has_reference_data:
        raise Conflict(f"This needs reference data, which the model lacks. {HOW_TO_GET_REFERENCE_DATA}")
    key = _reference_key(record.file_key)
    with storage.local_path(key) as path, path.open("rb") as stored, _open_content(stored) as file:
        yield file


@contextmanager
def _open_content(content: IO[bytes]) -> Iterator["NpzFile[Any]"]:
    """Open a file of reference data, and turn any sign of damage into `UnreadableModel`."""
    try:
        with NpzFile(content) as file:
            _check_directory(cast(ZipFile, file.zip))
            check_format("model's scores", _read_header(file)["version"], FORMAT_VERSION)
            yield file
    except (*_DAMAGE_ERRORS, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: a bad offset
            raise
        raise UnreadableModel(
            "The file of the model's scores is damaged. Restore it from a backup, or train it again."
        ) from None


def _check_directory(archive: ZipFile) -> None:
    """Raise `BadZipFile` if the archive's directory is damaged.

    No checksum covers the directory, so a lost entry would otherwise look like an array that was never
    stored.
    """
    for entry in archive.infolist():
        archive.open(entry).close()  # compares the name with the array's own copy of it
        if entry.comment:  # none is written, so a wrong length has swallowed the later entries
            raise BadZipFile


def _read_all(file: "NpzFile[Any]") -> ReferenceData:
    return ReferenceData(
        _read_scores(file),
        _read_distributions(file),
        _read_seen_rows(file),
        file["training_scores"],
        _read_scorecard_weights(file),
    )


def _read_scorecard_weights(file: "NpzFile[Any]") -> FloatArray:
    return np.asarray(file.get("scorecard_weights", np.empty((0, 2))), np.float64)


def _read_distributions(file: "NpzFile[Any]") -> dict[str, Distribution]:
    return {name: Distribution(**fields) for name, fields in _read_header(file)["distributions"].items()}


def _read_seen_rows(file: "NpzFile[Any]") -> SeenRows:
    return SeenRows(
        file["training_fingerprints"], file["holdout_fingerprints"], _read_header(file)["coincidence"]
    )


def _read_scores(file: "NpzFile[Any]") -> dict[EvaluationSet, ScoredRows]:
    stored = (basis for basis in get_args(EvaluationSet) if f"{basis}_target" in file)
    return {basis: _read_scored(file, basis) for basis in stored}


def _read_scored(file: "NpzFile[Any]", basis: EvaluationSet) -> ScoredRows:
    return ScoredRows(
        **{name: file[f"{basis}_{name}"] for name in ScoredRows._fields if f"{basis}_{name}" in file}
    )


def _read_header(file: "NpzFile[Any]") -> Any:
    return orjson.loads(file["header"].tobytes())


def _reference_key(model_key: str) -> str:
    return str(PurePosixPath(model_key).with_name("evidence.npz"))
