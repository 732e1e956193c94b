"""Loading of a stored dataset's columns, for training and for scoring."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import partial

import pyarrow as pa

from app.datasets.readers.pool import reader_pool
from app.datasets.schemas import Dataset
from app.datasets.service import not_found_if_deleted
from app.datasets.tables import original_key, table_key
from app.engine.control import Control
from app.errors import Conflict, DamagedDataset, InvalidInput
from app.infra.resources import Resources
from app.tabular.encoding.feature import Feature
from app.tabular.names import resolve_column
from app.tabular.table import read_table
from app.tabular.values.labels import quoted

# In fewer rows than this, values below 1 may well be small percentages.
_MIN_ROWS_OF_FRACTIONS = 10


def load_columns(
    resources: Resources, dataset: Dataset, columns: Sequence[str], control: Control | None = None
) -> pa.Table:
    """Load only the columns of exactly these names, with the types that their upload gave them."""
    control = control or Control(threads=1)
    shares = [columns[first :: control.threads] for first in range(min(control.threads, len(columns)) or 1)]
    with (
        not_found_if_deleted(resources.db, dataset.id),
        resources.storage.local_path(table_key(dataset.id)) as path,
    ):
        tables = list(control.map(partial(read_table, path), shares))
    return pa.table({name: tables[position % len(tables)][name] for position, name in enumerate(columns)})


def load_feature_columns(resources: Resources, dataset: Dataset, features: Iterable[Feature]) -> pa.Table:
    """Load a holdout's or a batch's columns for a model's features, ready for `Encoder.encode_table`.

    Where this dataset's upload may have typed a column differently from the feature, the column is read again
    from the original file as text, and the encoder parses it as it parsed the training file. To load a target
    that way too, for `column_labels(column, known=classes)`, add `Feature(target, "categorical", classes)`.

    Names match regardless of case and outer spaces, or it is a 422. The table has the dataset's own names.
    """
    profiles = dataset.profiles
    by_column = {resolve_column(feature.name, profiles): feature for feature in features}
    _refuse_fractions(by_column, dataset)
    to_reread = {
        name: feature for name, feature in by_column.items() if not feature.reads_like(profiles[name])
    }
    stored = load_columns(resources, dataset, [name for name in by_column if name not in to_reread])
    written = _load_as_written(resources, dataset, to_reread) if to_reread else stored
    return pa.table({name: (written if name in to_reread else stored)[name] for name in by_column})


def _refuse_fractions(features: dict[str, Feature], dataset: Dataset) -> None:
    """Raise a 422 for a column of values such as 0.539 where the training file had 53.9%."""
    if dataset.read_as.format == "workbook":
        problem = "a workbook stores such a cell as 0.539. Save the sheet as CSV, and upload that."
    elif dataset.rows >= _MIN_ROWS_OF_FRACTIONS:
        problem = (
            "this file seems to hold fractions, as in 0.539. Multiply them by 100, or add percent signs "
            "if they are that small."
        )
    else:
        return
    for name, feature in features.items():
        if feature.seems_in_hundredths(dataset.profiles[name]):
            message = f"The training file wrote {quoted(name)} with percent signs, as in 53.9%, but {problem}"
            raise InvalidInput.at(name, message)


def _load_as_written(resources: Resources, dataset: Dataset, features: dict[str, Feature]) -> pa.Table:
    """Read the features' columns from the original file, without detecting their types."""
    # What was decided at upload is not decided again, since a later release may decide otherwise.
    read_as = dataset.read_as
    options = dataset.options.model_copy(
        update={
            "encoding": read_as.encoding if read_as.format in ("csv", "json") else dataset.options.encoding,
            "separator": read_as.separator,
            "sheet": read_as.sheet,
            # A labelled variable gives its codes to a numeric feature, and its labels to a categorical one.
            "types": {name: feature.kind for name, feature in features.items()},
        }
    )
    with (
        not_found_if_deleted(resources.db, dataset.id),
        resources.storage.local_path(original_key(dataset.id)) as path,
        path.open("rb") as file,
    ):
        if hashlib.file_digest(file, "sha256").hexdigest() != dataset.sha256:
            raise DamagedDataset
        names, table = reader_pool(resources.settings).read_as_written(file, options, features)
    if table.num_rows != dataset.rows or names != list(dataset.profiles):
        raise Conflict(f"The file of {dataset.id} no longer reads as it did when it came. Upload it again.")
    return table.select(list(features))
