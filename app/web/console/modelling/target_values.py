"""The controls that mark each value of a target as good or bad, which make up a `target_map`."""

from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from app.datasets.schemas import Dataset
from app.infra.resources import Resources
from app.models.dataset_reader import DatasetReader
from app.tabular.table import column_labels
from app.web.console.forms.form import Form

GOOD, BAD = "good", "bad"

_MAX_VALUES = 100


class ColumnValue(NamedTuple):
    """One value of a column. None is the missing value."""

    label: str | None
    rows: int
    key: str
    """The name of its control. It has the column's name too, so that no mark passes to another target."""


def list_values(resources: Resources, dataset: Dataset, name: str) -> list[ColumnValue]:
    """Return a column's values in order. There are none if it has too many to list, or doesn't exist."""
    profile = dataset.profiles.get(name)
    if profile is None or profile.type == "date" or profile.distinct > _MAX_VALUES:
        return []
    labels, codes = column_labels(DatasetReader(resources, dataset.id).read([name])[name])
    n_missing, *counts = np.bincount(codes + 1, minlength=len(labels) + 1).tolist()
    return [
        ColumnValue(label, count, f"status-{quote(name, safe='')}/{quote(label or '', safe='')}")
        for label, count in [*zip(labels, counts, strict=True), (None, n_missing)]
        if count
    ]


def read_target_map(form: Form, values: list[ColumnValue], path: str) -> dict[str, list[str | None]] | None:
    """Return the values that are marked as each class, or None if none is marked."""
    marked = {name: [each.label for each in values if form.text(each.key) == name] for name in (GOOD, BAD)}
    if not any(marked.values()):
        return None
    if not all(marked.values()):
        form.refuse(path, "Mark at least one value as good and one as bad, or mark none.")
    return marked
