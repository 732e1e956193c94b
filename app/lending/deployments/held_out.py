"""The rows behind a model's out-of-sample scores, read again from their dataset.

A model stores only the positions of those rows, so that it holds no applicant's data. Whatever needs their
fields reads them here, and has to do without them once the dataset is deleted.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from app.errors import Conflict, DamagedDataset, InvalidInput, NotFound
from app.infra.resources import Resources
from app.infra.storage import FileGone
from app.lending.policy.assessment import Applications, Assessor
from app.lending.policy.calibration import Sample
from app.models.dataset_reader import MAX_CHUNK_ROWS, DatasetReader
from app.models.signature import ModelSignature
from app.models.tables import ModelRecord
from app.tabular.encoding.feature import Feature
from app.tabular.names import find_name


class NoHeldOutRows(Exception):
    """The held-out rows can't be read. The message is a sentence that says why."""


class HeldOutRows(NamedTuple):
    """A model's out-of-sample scores, with the dataset that has their rows."""

    sample: Sample
    dataset: DatasetReader

    def lacks(self, names: Sequence[str]) -> list[str]:
        """Return those of the fields for which the dataset has no column."""
        return [name for name in names if find_name(name, self.dataset.columns) is None]

    def draw(self, max_rows: int) -> NDArray[np.intp]:
        """Return the ascending indices of all rows of `sample`, or of a fixed random choice of them."""
        n_rows = len(self.sample.raw)
        return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, max_rows), replace=False))

    def read(self, features: Sequence[Feature], rows: NDArray[np.intp] | None = None) -> Iterator[pa.Table]:
        """Yield these columns in chunks, for all rows of `sample` or for the ascending indices `rows`."""
        assert self.sample.positions is not None
        positions, start = self.sample.positions if rows is None else self.sample.positions[rows], 0
        try:
            for chunk, _ in self.dataset.chunks_for(features, [], MAX_CHUNK_ROWS):
                first, last = positions.searchsorted([start, start + chunk.num_rows])
                if first < last:
                    yield chunk.take(positions[first:last] - start)
                start += chunk.num_rows
        except (Conflict, DamagedDataset, FileGone, InvalidInput, NotFound) as problem:
            raise NoHeldOutRows(f"The dataset of the held-out rows can't be read. {problem.detail}") from None

    def applications(self, assessor: Assessor, rows: NDArray[np.intp]) -> Applications:
        """Return the rows of `sample` with these ascending indices, ready for the assessor."""
        return assessor.read_table(pa.concat_tables(self.read(assessor.columns_in(self.dataset), rows)))


def find_held_out(
    resources: Resources, record: ModelRecord, signature: ModelSignature, sample: Sample | None
) -> HeldOutRows:
    """Return the rows of the model's `load_sample`, or raise NoHeldOutRows."""
    if sample is None:
        raise NoHeldOutRows("The model has no scores of rows that it never saw.")
    if record.dataset_id is None:
        raise NoHeldOutRows("The held-out rows stayed on the server that exported the model.")
    if sample.positions is None:
        raise NoHeldOutRows("The model was stored without a record of which rows were held out.")
    separate_id = signature.holdout_dataset_id if sample.basis == "holdout" else None
    if (dataset := open_if_kept(resources, separate_id or record.dataset_id)) is None:
        raise NoHeldOutRows("The dataset of the model's held-out rows has been deleted.")
    return HeldOutRows(sample, dataset)


def open_if_kept(resources: Resources, dataset_id: str | None) -> DatasetReader | None:
    """Return a reader of the dataset, or None if there is none or it has been deleted."""
    try:
        return DatasetReader(resources, dataset_id) if dataset_id else None
    except NotFound:
        return None
