"""What a model predicts, apart from how it was trained."""

from dataclasses import dataclass, replace

from app.engine.arrays import FloatArray
from app.models.dataset_reader import DatasetReader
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

    @property
    def target_feature(self) -> Feature:
        """The target as a feature to read from another dataset."""
        is_categorical = self.target.kind == "categorical"
        return replace(self.target, categories=tuple(self.classes)) if is_categorical else self.target

    def read_target(self, dataset: DatasetReader) -> FloatArray:
        """Return a dataset's target, read as the model's own was: NaN where it is missing or unknown."""
        feature = self.target_feature
        table = dataset.read_for([feature])
        if self.classes:
            return encode_target(table[feature.name], self.classes)
        return Encoder([feature]).encode_table(table).matrix[:, 0]
