from app.tabular.feature import Feature
from app.tabular.preparation.operations import PreparedFeature


def as_sent(feature: Feature) -> Feature:
    """The feature as callers send it, before any `prepare` steps."""
    return feature.raw if isinstance(feature, PreparedFeature) else feature
