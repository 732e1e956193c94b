"""A sample of a model's training rows, read again from their dataset.

A model holds only a hash of each row, so that deleting the dataset deletes the applicants' data.
"""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from app.engine.arrays import FloatArray
from app.engine.stats.row_hashes import hash_rows
from app.errors import NotFound
from app.infra.resources import Resources
from app.models.dataset_reader import MAX_CHUNK_ROWS, DatasetReader
from app.models.model import Model
from app.models.planning.weights import read_weights
from app.models.reference_data import load_seen_rows
from app.models.service import find_ready, read_signature

MAX_ROWS = 5000
MAX_DATASET_CELLS = 100_000_000
_MAX_SAMPLE_CELLS = 2_000_000


class NoTrainingRows(Exception):
    """The training rows can't be read. The message is a sentence that says why."""


class TrainingRows(NamedTuple):
    """Encoded rows in a fixed random order, with their weights, which don't include class weights."""

    matrix: FloatArray
    weights: FloatArray

    def first(self, count: int) -> Self:
        return type(self)(self.matrix[:count], self.weights[:count])


def sample_training_rows(
    resources: Resources, model_id: str, model: Model, max_rows: int = MAX_ROWS
) -> TrainingRows:
    """Return the model's training rows, or about `max_rows` of them. An import's are its reference rows."""
    with resources.db.read() as session:
        record = find_ready(session, model_id)
        signature = read_signature(record)
    if record.dataset_id is None:
        raise NoTrainingRows("The model was imported without the rows of a dataset.")
    try:
        dataset = DatasetReader(resources, record.dataset_id)
    except NotFound:
        raise NoTrainingRows("The dataset of the model's training rows is no longer stored.") from None
    features = model.encoder.features
    if dataset.n_rows * len(features) > MAX_DATASET_CELLS:
        raise NoTrainingRows("The training rows are too many to read within a request.")

    hashes, target = load_seen_rows(resources.storage, record).training, signature.read_target(dataset)
    weights = read_weights(signature.weight_column, dataset, ~np.isnan(target), "dataset_id")
    usable, random = np.flatnonzero(~np.isnan(target) & (weights > 0)), np.random.default_rng(0)
    max_rows = min(max_rows, _MAX_SAMPLE_CELLS // len(features))
    # The usable rows include the holdout, which only the hashes can tell apart.
    n_drawn = min(max_rows * len(usable) // len(hashes), 10 * max_rows, len(usable))
    drawn = np.sort(random.choice(usable, n_drawn, replace=False))
    parts, start = [], 0
    for chunk, _ in dataset.chunks_for(features, [], MAX_CHUNK_ROWS):
        first, end = drawn.searchsorted([start, start + chunk.num_rows])
        parts.append(chunk.take(drawn[first:end] - start))
        start += chunk.num_rows
    matrix = model.encoder.encode_table(pa.concat_tables(parts)).matrix
    is_trained = np.isin(hash_rows(np.ascontiguousarray(matrix.T), target[drawn]), hashes)
    if not is_trained.any():
        raise NoTrainingRows("The training rows can't be told from the other rows of their dataset.")
    kept = random.permutation(np.flatnonzero(is_trained))[:max_rows]
    return TrainingRows(matrix[kept], weights[drawn[kept]])
