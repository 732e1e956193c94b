"""The scorer of a batch, which works alone or with other workers. A subtask is a range of blocks of rows."""

import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa

from app.engine.control import Control
from app.infra.db.records import find
from app.infra.resources import Resources
from app.jobs.queue import SubtaskArguments
from app.jobs.subtasks import SubtaskCoordinator
from app.models.dataset_reader import MAX_CHUNK_ROWS, Chunk, DatasetReader
from app.models.service import load_model
from app.predictions.batches.columns import join_kept_columns, score_columns
from app.predictions.batches.schemas import Batch
from app.predictions.batches.tables import BatchRecord

# Contributions are slow, so their chunks are small enough to share out evenly.
_EXPLAINED_CHUNK_ROWS = 1024
# A row's time on one core. It need only be rough.
_SECONDS_PER_TREE, _SECONDS_PER_EXPLAINED_NODE, _SECONDS_PER_RULE = 3e-8, 1e-8, 2e-6


class BatchScorer:
    """The scorer of one batch. Calling it runs one subtask."""

    def __init__(self, resources: Resources, batch_id: str, control: Control) -> None:
        with resources.db.read() as session:
            self.batch = Batch.model_validate(find(session, BatchRecord, batch_id))
        self._model = load_model(resources, self.batch.model_id)
        self._dataset = DatasetReader(resources, self.batch.dataset_id)
        self._control = control
        self._block_rows = _EXPLAINED_CHUNK_ROWS if "contributions" in self.batch.explain else MAX_CHUNK_ROWS
        self._unread: Iterator[Chunk] | None = None
        self._next_row = self._last_stop = 0

    def score_all(self, subtasks: SubtaskCoordinator) -> Iterator[pa.Table]:
        """Yield the result in order, a table at a time. Other workers help if the batch is large enough."""
        blocks = range(math.ceil(self._dataset.n_rows / self._block_rows))
        if subtasks.divide(blocks, self._block_rows * self._seconds_per_row(), {"block": self._block_rows}):
            return chain.from_iterable(map(_read_tables, subtasks.gather(self, self._control)))
        return (self._score(chunk, chunk.control) for chunk in self._chunks(self._control))

    def __call__(self, arguments: SubtaskArguments, blocks: range, path: Path, control: Control) -> None:
        """Score the chunks that start in these blocks, and write them to a file."""
        rows = range(
            blocks.start * arguments["block"], min(blocks.stop * arguments["block"], self._dataset.n_rows)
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
        return self._dataset.encode_for(self._model, self.batch.keep_columns, control, self._block_rows)

    def _score(self, chunk: Chunk, control: Control) -> pa.Table:
        return join_kept_columns(chunk.kept, score_columns(self._model, chunk.encoded, self.batch, control))

    def _seconds_per_row(self) -> float:
        trees, explain = self._model.trees, self.batch.explain
        return (
            _SECONDS_PER_TREE * trees.n_trees
            + _SECONDS_PER_EXPLAINED_NODE * trees.n_nodes * ("contributions" in explain)
            + _SECONDS_PER_RULE * ("paths" in explain)
        )


def _read_tables(path: Path) -> Iterator[pa.Table]:
    """Yield the tables that a subtask wrote."""
    with pa.OSFile(str(path)) as file:
        while file.tell() < file.size():
            yield pa.ipc.open_stream(file).read_all()
