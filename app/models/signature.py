"""What a model predicts, apart from how it was trained."""

from dataclasses import dataclass, replace

import numpy as np

from app.engine.arrays import FloatArray
from app.models.dataset_reader import DatasetReader
from app.models.planning.row_filter import RowFilter
from app.models.planning.target import encode_target
from app.tabular.encoding.encoder import Encoder
from app.tabular.encoding.feature import Feature


@dataclass(frozen=True)
class ModelSignature:
    """All that deployments, monitoring and comparisons need to know of a model without loading its trees."""

    target: Feature
    """The target's name, and how its column is read."""
    classes: list[str]
    """The class labels. The list is empty for regression."""
    positive_class: str | None
    weight_column: str | None
    class_weight: dict[str, float] | None
    """The weight of each class, or None unless the classes were weighted unevenly."""
    probability_shift: str | None
    """Why the probabilities don't estimate a class's rate, or None if they do."""
    has_unseen_holdout: bool
    """False if the holdout's scores are of the training rows themselves."""
    row_filter: RowFilter | None = None
    """The rows that the model is for, and the values that make up its classes. None means all rows."""
    holdout_dataset_id: str | None = None
    """The dataset of the holdout, if that is not the model's own."""

    @property
    def target_feature(self) -> Feature:
        """The target as a feature to read from another dataset."""
        if self.row_filter and self.row_filter.target_map:
            return self.row_filter.readings[self.target.name]
        is_categorical = self.target.kind == "categorical"
        return replace(self.target, categories=tuple(self.classes)) if is_categorical else self.target

    def read_target(self, dataset: DatasetReader) -> FloatArray:
        """Return a dataset's target, read as the model's own was.

        It is NaN where it is missing or unknown, and in the rows that the model's filter leaves out.
        """
        feature, row_filter = self.target_feature, self.row_filter
        table = dataset.read_for([feature])
        if not self.classes:
            target = Encoder([feature]).encode_table(table).matrix[:, 0]
        else:
            column = row_filter.target_column(table) if row_filter else table[feature.name]
            target = encode_target(column, self.classes)
        return np.where(row_filter.select_from(dataset).kept, target, np.nan) if row_filter else target
