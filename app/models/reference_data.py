"""What training keeps beside a model, to judge it by once its dataset may be gone.

It is one .npz file, from which each loader reads only its own part. They take the record that
`service.find_ready` gives.
"""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from tokenize import TokenError
from typing import Any, Literal, NamedTuple, cast, get_args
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
from app.errors import check_format
from app.infra.storage import Storage
from app.models.file import UnreadableModel
from app.models.tables import ModelRecord

FORMAT_VERSION = 2
# What zipfile and numpy raise for a file that is cut short or altered.
_SIGNS_OF_DAMAGE = (BadZipFile, EOFError, KeyError, RuntimeError, SyntaxError, TokenError, ValueError)

EvaluationSet = Literal["holdout", "oob", "cv"]
"""Which rows a model is judged on: those held out, those out of bag, or those of cross-validation."""


class ScoredRows(NamedTuple):
    """Rows with a known target, and the scores given to them by trees that never saw them."""

    target: FloatArray
    """The number, or the position of the class in the model's `classes`."""
    scores: FloatArray
    """[row, class] probabilities, or [row, 0] the predicted number."""
    weights: FloatArray | None = None
    """How much of the population each row stands for, without class weights. None if each counts once."""
    groups: IntArray | None = None
    """The same number for rows that are not independent, such as copies. None if every row stands alone."""
    is_unusual: BoolArray | None = None
    """Whether each row has an unusual input, which bars an automatic approval. None if that is not known."""

    @classmethod
    def of(cls, rows: TrainingSet, scores: FloatArray) -> "ScoredRows":
        """The scores of `rows`, whose weights must not include class weights."""
        weights = None if np.all(rows.weights == 1) else rows.weights
        return cls(rows.target, scores, weights, rows.groups)

    @property
    def design(self) -> SampleDesign:
        return SampleDesign(self.weights, self.groups)

    def take(self, rows: RowSelection) -> "ScoredRows":
        """The chosen rows alone."""
        return ScoredRows._make(None if each is None else each[rows] for each in self)

    def known(self) -> "ScoredRows":
        """Without the rows that lack a target or a score. Stored scores have none."""
        keep = ~np.isnan(self.target + self.scores[:, 0])
        return self if keep.all() else self.take(keep)


class ReferenceData(NamedTuple):
    scores: dict[EvaluationSet, ScoredRows]
    distributions: dict[str, Distribution]
    seen: SeenRows
    training_scores: FloatArray
    """[row, class], as the served model scores a sample of its own training rows."""


def save_reference_data(storage: Storage, model_key: str, evidence: ReferenceData) -> None:
    header = {
        "version": FORMAT_VERSION,
        "distributions": evidence.distributions,
        "coincidence": evidence.seen.coincidence,
    }
    arrays: dict[str, NDArray[Any]] = {
        "header": np.frombuffer(orjson.dumps(header), np.uint8),
        "training_scores": evidence.training_scores,
        "training_fingerprints": evidence.seen.training,
        "holdout_fingerprints": evidence.seen.holdout,
    }
    for basis, scored in evidence.scores.items():
        arrays |= {f"{basis}_{name}": each for name, each in scored._asdict().items() if each is not None}
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    storage.put(_key_beside(model_key), file.getvalue())


def load_scores(storage: Storage, record: ModelRecord) -> dict[EvaluationSet, ScoredRows]:
    """The model's honest scores, for each basis that it has, in the order holdout, oob, cv. It may have none.

    Those of `cv` come from the folds' models, and not from the one that is served.
    """
    with _open(storage, record) as file:
        stored = (basis for basis in get_args(EvaluationSet) if f"{basis}_target" in file)
        return {basis: _read_scored(file, basis) for basis in stored}


def load_training_scores(storage: Storage, record: ModelRecord) -> FloatArray:
    with _open(storage, record) as file:
        return file["training_scores"]


def load_distributions(storage: Storage, record: ModelRecord) -> dict[str, Distribution]:
    """Each feature's distribution in the training rows, in the order of `model.encoder.features`.

    They are of encoded values: `count` takes a column of `Encoded.matrix`, where unseen counts as missing.
    """
    with _open(storage, record) as file:
        return {name: Distribution(**fields) for name, fields in _header(file)["distributions"].items()}


def load_seen_rows(storage: Storage, record: ModelRecord) -> SeenRows:
    """The fingerprint of each row, made from its encoded features and its target."""
    with _open(storage, record) as file:
        return SeenRows(
            file["training_fingerprints"], file["holdout_fingerprints"], _header(file)["coincidence"]
        )


@contextmanager
def _open(storage: Storage, record: ModelRecord) -> Iterator["NpzFile[Any]"]:
    assert record.file_key is not None
    with storage.local_path(_key_beside(record.file_key)) as path, path.open("rb") as stored:
        try:
            with NpzFile(stored) as file:
                _check_directory(cast(ZipFile, file.zip))
                check_format("model's scores", _header(file)["version"], FORMAT_VERSION)
                yield file
        except (*_SIGNS_OF_DAMAGE, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # as of a bad offset
                raise
            raise UnreadableModel(
                "The file of the model's scores is damaged. Restore it from a backup, or train it again."
            ) from None


def _check_directory(archive: ZipFile) -> None:
    """No checksum covers the list of arrays, where damage would pass for arrays that were never stored."""
    for entry in archive.infolist():
        archive.open(entry).close()  # compares the name with the array's own copy of it
        if entry.comment:  # none is written, so a wrong length has swallowed the later entries
            raise BadZipFile


def _read_scored(file: "NpzFile[Any]", basis: EvaluationSet) -> ScoredRows:
    return ScoredRows(
        **{name: file[f"{basis}_{name}"] for name in ScoredRows._fields if f"{basis}_{name}" in file}
    )


def _header(file: "NpzFile[Any]") -> Any:
    return orjson.loads(file["header"].tobytes())


def _key_beside(model_key: str) -> str:
    return str(PurePosixPath(model_key).with_name("evidence.npz"))
