"""What pages call datasets and models, in place of their ids."""

import re
from collections.abc import Mapping

from app.datasets.service import get_dataset, list_datasets
from app.errors import NotFound
from app.infra.resources import Resources
from app.models.service import get_model
from app.pagination import PageQuery
from app.web.plots.service import display_name, distinct_names

LATEST = PageQuery(limit=200)
"""The datasets or models that a form offers."""


def dataset_choices(resources: Resources) -> dict[str, str]:
    """Return the label of each of the latest datasets, by id."""
    datasets = list_datasets(resources.db, LATEST).items
    names = distinct_names(datasets)
    return {each.id: f"{names[each.id]} · {each.created_at:%Y-%m-%d}" for each in datasets}


def dataset_name(resources: Resources, dataset_id: str) -> str | None:
    """Return a dataset's name, or None if it has been deleted."""
    try:
        return get_dataset(resources.db, dataset_id).name
    except NotFound:
        return None


def model_name(resources: Resources, model_id: str) -> str | None:
    """Return a model's name, or None if it has been deleted."""
    try:
        return display_name(get_model(resources.db, model_id))
    except NotFound:
        return None


def with_model_names(message: str, names: Mapping[str, str]) -> str:
    return re.sub(r"model_\w+", lambda found: names.get(found[0], found[0]), message)
