"""The scorer of a batch, which works alone or with other workers. A subtask is a range of blocks of rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa

from app.engine.control import Control
from app.infra.db.records import find
from app.infra.resources import Resources
from app.jobs.queue import SubtaskArguments
from app.jobs.subtasks import SubtaskCoordinator
from app.models.dataset_reader import MAX_CHUNK_ROWS, Chunk, DatasetReader
from app.models.model import Model
from app.models.service import load_model
from app.predictions.batches.columns import join_kept_columns, score_columns
from app.predictions.batches.schemas import Batch
from app.predictions.batches.tables import BatchRecord, DatasetJob
from app.tabular.encoding.feature import Feature

# Contributions are slow, so their chunks are small enough to share out evenly.
_EXPLAINED_CHUNK_ROWS = 1024
# A row's time on one core. It need only be rough.
_SECONDS_PER_TREE, _SECONDS_PER_EXPLAINED_NODE, _SECONDS_PER_RULE = 3e-8, 1e-8, 2e-6


class BatchScorer(ABC):
    """The scorer of one batch, whose subclass gives each chunk's columns. Calling it runs one subtask."""

    def __init__(
        self, resources: Resources, record: DatasetJob, model: Model, control: Control, *, is_explained: bool
    ) -> None:
        self.record, self.dataset = record, DatasetReader(resources, record.dataset_id)
        self.features: Sequence[Feature] = model.encoder.features
        """The columns to read: the model's features, and any that a subclass adds."""
        self.seconds_per_row = _SECONDS_PER_TREE * model.trees.n_trees
        self.seconds_per_row += _SECONDS_PER_EXPLAINED_NODE * model.trees.n_nodes * is_explained
        self._model, self._control = model, control
        self._block_rows = _EXPLAINED_CHUNK_ROWS if is_explained else MAX_CHUNK_ROWS
        self._unread: Iterator[Chunk] | None = None
        self._next_row = self._last_stop = 0

    @abstractmethod
    def score(self, chunk: Chunk, control: Control) -> dict[str, pa.Array]:
        """Return the result's columns for a chunk, except those that are copied from the dataset."""

    def score_all(self, subtasks: SubtaskCoordinator) -> Iterator[pa.Table]:
        """Yield the result in order, a table at a time. Other workers help if the batch is large enough."""
        blocks = range(math.ceil(self.dataset.n_rows / self._block_rows))
        if subtasks.divide(blocks, self._block_rows * self.seconds_per_row, {"block": self._block_rows}):
            return chain.from_iterable(map(_read_tables, subtasks.gather(self, self._control)))
        return (self._score(chunk, chunk.control) for chunk in self._chunks(self._control))

    def __call__(self, arguments: SubtaskArguments, blocks: range, path: Path, control: Control) -> None:
        """Score the chunks that start in these blocks, and write them to a file."""
        rows = range(
            blocks.start * arguments["block"], min(blocks.stop * arguments["block"], self.dataset.n_rows)
        )
        with pa.OSFile(str(path), "wb") as file:
            for chunk in self._chunks_in(rows):
                start, end = ((row - rows.start) / len(rows) for row in (chunk.rows.start, chunk.rows.stop))
                table = self._score(chunk, control.part(start, min(end, 1)))
                with pa.ipc.new_stream(file, table.schema) as writer:
                    writer.write_table(table)

    def _chunks_in(self, rows: range) -> Iterator[Chunk]:
        """Yield the chunks that start in `rows`.

        A worker's subtasks mostly come in order, so it continues reading where the previous one ended.
        """
        if self._unread is None or rows.start < self._last_stop:
            self._unread, self._next_row = self._chunks(Control(stop_flag=self._control.stop_flag)), 0
        self._last_stop = rows.stop
        while self._next_row < rows.stop:
            chunk = next(self._unread)
            self._next_row = chunk.rows.stop
            if chunk.rows.start in rows:
                yield chunk

    def _chunks(self, control: Control) -> Iterator[Chunk]:
        return self.dataset.encode_for(
            self._model, self.record.keep_columns, control, self._block_rows, self.features
        )

    def _score(self, chunk: Chunk, control: Control) -> pa.Table:
        return join_kept_columns(chunk.kept, self.score(chunk, control))


class PredictionScorer(BatchScorer):
    """The scorer of a batch prediction."""

    def __init__(self, resources: Resources, batch_id: str, control: Control) -> None:
        with resources.db.read() as session:
            record = find(session, BatchRecord, batch_id)
        self._batch, model = Batch.model_validate(record), load_model(resources, record.model_id)
        super().__init__(resources, record, model, control, is_explained="contributions" in record.explain)
        self.seconds_per_row += _SECONDS_PER_RULE * ("paths" in record.explain)

    def score(self, chunk: Chunk, control: Control) -> dict[str, pa.Array]:
        return score_columns(self._model, chunk.encoded, self._batch, control)


def _read_tables(path: Path) -> Iterator[pa.Table]:
    """Yield the tables that a subtask wrote."""
    with pa.OSFile(str(path)) as file:
        while file.tell() < file.size():
            yield pa.ipc.open_stream(file).read_all()
