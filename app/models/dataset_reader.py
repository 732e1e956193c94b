"""A stored dataset, as training and scoring read it."""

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

_CHUNK_CELLS = 1 << 20
MOST_CHUNK_ROWS = 16_384


class Chunk(NamedTuple):
    """Some of a dataset's rows, ready to score."""

    rows: slice
    encoded: Encoded
    kept: pa.Table
    control: Control
    """For these rows' share of the work."""


class DatasetReader:
    def __init__(self, resources: Resources, dataset_id: str) -> None:
        self._resources, self._dataset = resources, get_dataset(resources.db, dataset_id)
        self.dataset_id, self.columns, self.n_rows = dataset_id, self._dataset.profiles, self._dataset.rows

    @property
    def summary(self) -> DatasetSummary:
        return DatasetSummary.model_validate(dict(self._dataset))

    def read(self, names: Iterable[str]) -> pa.Table:
        """The columns of these exact names, as the dataset has them."""
        return load_columns(self._resources, self._dataset, list(dict.fromkeys(names)))

    def read_for(self, features: Sequence[Feature]) -> pa.Table:
        """The columns for features from another dataset, under their names."""
        table = load_feature_columns(self._resources, self._dataset, features)
        return pa.table({feature.name: table[self._column_of(feature)] for feature in features})

    def encode_for(
        self, model: Model, kept: Sequence[str], control: Control, most_rows: int = MOST_CHUNK_ROWS
    ) -> Iterator[Chunk]:
        """All the rows, in chunks whose scores and explanations take little memory."""
        encoder, start = model.encoder, 0
        width = 2 * len(encoder.features) + len(kept) + len(model.classes)
        chunk_rows = min(_CHUNK_CELLS // width, most_rows)
        for table, others in self.chunks_for(encoder.features, kept, chunk_rows):
            control.check()
            end = start + table.num_rows
            part = control.part(start / self.n_rows, end / self.n_rows)
            yield Chunk(slice(start, end), encoder.encode_table(table, first_row=start), others, part)
            start = end

    def chunks_for(
        self, features: Sequence[Feature], kept: Sequence[str], chunk_rows: int
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """`read_for(features)` and `read(kept)`, a chunk at a time.

        Only a column that has to be read again from the original file is held whole.
        """
        own_names = {feature.name: self._column_of(feature) for feature in features}
        reread = self.read_for(
            [each for each in features if not each.reads_like(self.columns[own_names[each.name]])]
        )
        stored = {name: own for name, own in own_names.items() if name not in reread.column_names}
        # On its own, a file may take the codes 1.1 and 1.10 for one number.
        codes = {
            own_names[each.name]: each.name
            for each in features
            if each.vocabulary.needs_exact_spelling and self.columns[own_names[each.name]].type == "numeric"
        }
        start = 0
        with (
            self._resources.storage.local_path(table_key(self._dataset.id)) as path,
            open_table(path) as file,
        ):
            for chunk in file.iter_batches(chunk_rows, columns=list({*own_names.values(), *kept})):
                columns = {name: chunk[own] for name, own in stored.items()}
                columns |= {name: reread[name].slice(start, len(chunk)) for name in reread.column_names}
                others = {name: columns[codes[name]] if name in codes else chunk[name] for name in kept}
                yield pa.table(columns), pa.table(others)
                start += len(chunk)

    def check_scorable(self, features: Iterable[Feature], field: str) -> None:
        """A 422 unless each feature has a column, and those written otherwise can be read as the feature."""
        profiles = [(each, self.columns[resolve_column(each.name, self.columns, field)]) for each in features]
        doubtful = [
            each
            for each, own in profiles
            if own.distinct and each.kind != "categorical" and not each.reads_like(own)
        ]
        if doubtful:
            try:
                Encoder(doubtful).encode_table(self.read_for(doubtful))
            except InvalidInput as problem:
                raise InvalidInput(f"In the dataset of `{field}`: {problem.detail}", problem.errors) from None

    def _column_of(self, feature: Feature) -> str:
        return resolve_column(feature.name, self.columns)
