"""The reader through which training and scoring get a stored dataset's columns."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from app.datasets.loader import load_columns, load_feature_columns
from app.datasets.schemas import DatasetSummary
from app.datasets.service import get_dataset
from app.datasets.tables import table_key
from app.engine.control import Control
from app.errors import InvalidInput
from app.infra.resources import Resources
from app.models.model import Model
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.encoder import Encoder
from app.tabular.encoding.feature import Feature
from app.tabular.names import resolve_column
from app.tabular.table import open_table

_CELLS_PER_CHUNK = 1 << 20
MAX_CHUNK_ROWS = 16_384


class Chunk(NamedTuple):
    """Consecutive rows of a dataset, encoded for a model."""

    rows: slice
    encoded: Encoded
    kept: pa.Table
    """The unencoded columns that the caller asked to keep."""
    control: Control
    """The control for this chunk's share of the progress."""
    table: pa.Table
    """The unencoded columns that were read for features."""


class DatasetReader:
    """A stored dataset, with its column profiles in `columns`. An unknown id raises a 404."""

    def __init__(self, resources: Resources, dataset_id: str) -> None:
        self._resources, self._dataset = resources, get_dataset(resources.db, dataset_id)
        self.dataset_id, self.columns, self.n_rows = dataset_id, self._dataset.profiles, self._dataset.rows

    @property
    def summary(self) -> DatasetSummary:
        return DatasetSummary.model_validate(dict(self._dataset))

    def read(self, names: Iterable[str], control: Control | None = None) -> pa.Table:
        """Return the columns with exactly these names, with the types that the dataset gave them."""
        return load_columns(self._resources, self._dataset, list(dict.fromkeys(names)), control)

    def read_for(self, features: Sequence[Feature]) -> pa.Table:
        """Return the columns for features that were fitted on another dataset, under the features' names."""
        table = load_feature_columns(self._resources, self._dataset, features)
        return pa.table({feature.name: table[self._column_of(feature)] for feature in features})

    def encode_for(
        self,
        model: Model,
        kept: Sequence[str],
        control: Control,
        max_rows: int = MAX_CHUNK_ROWS,
        features: Sequence[Feature] = (),
    ) -> Iterator[Chunk]:
        """Yield all rows encoded for the model, in chunks whose scores and explanations take little
        memory. `features` are the model's, unless the caller needs more in `Chunk.table`."""
        encoder, features, start = model.encoder, features or model.encoder.features, 0
        width = 2 * len(features) + len(kept) + len(model.classes)
        chunk_rows = min(_CELLS_PER_CHUNK // width, max_rows)
        for table, kept_columns in self.chunks_for(features, kept, chunk_rows):
            control.check()
            end = start + table.num_rows
            part = control.part(start / self.n_rows, end / self.n_rows)
            yield Chunk(
                slice(start, end), encoder.encode_table(table, first_row=start), kept_columns, part, table
            )
            start = end

    def chunks_for(
        self, features: Sequence[Feature], kept: Sequence[str], chunk_rows: int
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Yield `read_for(features)` and `read(kept)`, a chunk of rows at a time.

        Only a column that must be read again from the original file is held in memory whole.
        """
        column_names = {feature.name: self._column_of(feature) for feature in features}
        reread = self.read_for(
            [each for each in features if not each.reads_like(self.columns[column_names[each.name]])]
        )
        stored = {name: column for name, column in column_names.items() if name not in reread.column_names}
        # Without the model, this file may have been read with the codes 1.1 and 1.10 as one number.
        code_features = {
            column_names[each.name]: each.name
            for each in features
            if each.vocabulary.needs_exact_spelling
            and self.columns[column_names[each.name]].type == "numeric"
        }
        start = 0
        with (
            self._resources.storage.local_path(table_key(self._dataset.id)) as path,
            open_table(path) as file,
        ):
            for chunk in file.iter_batches(chunk_rows, columns=list({*column_names.values(), *kept})):
                columns = {name: chunk[column] for name, column in stored.items()}
                columns |= {name: reread[name].slice(start, len(chunk)) for name in reread.column_names}
                kept_columns = {
                    name: columns[code_features[name]] if name in code_features else chunk[name]
                    for name in kept
                }
                yield pa.table(columns), pa.table(kept_columns)
                start += len(chunk)

    def check_scorable(self, features: Iterable[Feature], field: str) -> None:
        """Raise a 422 unless each feature has a column that can be read as that feature.

        `field` is the part of the request that names this dataset.
        """
        profiles = [(each, self.columns[resolve_column(each.name, self.columns, field)]) for each in features]
        to_try = [
            each
            for each, column in profiles
            if column.distinct and each.kind != "categorical" and not each.reads_like(column)
        ]
        if to_try:
            try:
                Encoder(to_try).encode_table(self.read_for(to_try))
            except InvalidInput as problem:
                raise InvalidInput(f"In the dataset of `{field}`: {problem.detail}", problem.errors) from None

    def _column_of(self, feature: Feature) -> str:
        return resolve_column(feature.name, self.columns)
