"""The rows behind a model's out-of-sample scores, read again from their dataset."""

from app.errors import NotFound
from app.infra.resources import Resources
from app.models.dataset_reader import DatasetReader


def open_if_kept(resources: Resources, dataset_id: str | None) -> DatasetReader | None:
    """Return a reader of the dataset, or None if there is none or it has been deleted."""
    try:
        return DatasetReader(resources, dataset_id) if dataset_id else None
    except NotFound:
        return None
