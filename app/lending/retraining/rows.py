"""A logged applicant as a row of a dataset."""

from collections.abc import Iterable, Sequence
from functools import cache, partial

from app.lending.policy.protected import find_protected
from app.lending.retraining.schemas import TARGET
from app.schemas import Json
from app.tabular.encoding.feature import Feature
from app.tabular.names import group_names, name_key
from app.tabular.preparation.operations import raw_feature
from app.tabular.table import ColumnType
from app.tabular.values.column_format import ColumnFormat
from app.tabular.values.labels import LARGEST_EXACT_INTEGER
from app.tabular.values.missing import is_missing_word

Features = dict[str, Feature]
"""The fields that a version reads, by `name_key`, or by name where several have the same key."""


def index_features(features: Sequence[Feature]) -> Features:
    groups = group_names(feature.name for feature in features)
    keys = {names[0]: key for key, names in groups.items() if len(names) == 1}
    return {keys.get(feature.name, feature.name): raw_feature(feature) for feature in features}


class RowMaker:
    """The maker of one dataset's rows. It gives a field one column, however its name was capitalised."""

    def __init__(self, protected: Iterable[str] = ()) -> None:
        self.types: dict[str, ColumnType] = {}
        """The type that the models give each column that is a feature. If they differ, it is categorical."""
        self.spellings: dict[str, ColumnFormat] = {}
        """How callers write each of those columns, according to the latest version that read it."""
        self.kept_words: set[str] = set()
        """The categories, such as "NA", that an upload would otherwise read as missing."""
        self.left_out: set[str] = set()
        """The protected fields that some applicant had, as the versions spell them."""
        self._name_key = cache(name_key)
        self._find_protected = cache(partial(find_protected, protected=list(protected)))
        self._columns: dict[str, str] = {}

    def make(self, applicant: Json, went_bad: bool, features: Features) -> Json:
        """Return the applicant's plain fields and the target. `features` are those of the deciding side."""
        row = {}
        for field, value in applicant.items():
            key = field if field in features else self._name_key(field)
            if key in (TARGET, "") or isinstance(value, dict | list):
                continue
            if protected := self._find_protected(field):
                self.left_out.add(protected)
                continue
            feature = features.get(key)
            if feature and field != feature.name and feature.name in applicant:
                continue  # the model read the field that is spelt exactly
            column = self._columns.setdefault(key, feature.name if feature else field)
            row[column] = self._read(column, feature, value) if feature else _plain(value)
        return row | {TARGET: went_bad}

    def _read(self, column: str, feature: Feature, value: object) -> object:
        """Return a value as its feature read it, so that "1.234,5" is 1234.5, and note how it was read."""
        if self.types.setdefault(column, feature.kind) != feature.kind:
            self.types[column] = "categorical"
        self.spellings[column] = feature.spelling
        if (encoded := feature.encode(value)) is None:
            return _plain(value)
        if isinstance(shown := feature.display(encoded), str) and is_missing_word(shown):
            self.kept_words.add(shown)
        return shown


def _plain(value: object) -> object:
    return str(value) if isinstance(value, int) and abs(value) > LARGEST_EXACT_INTEGER else value
