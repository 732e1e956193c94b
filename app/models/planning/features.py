"""The choice of the columns that a model trains on."""

from collections.abc import Collection, Mapping, Sequence

from app.errors import InvalidInput, Notice
from app.tabular.names import resolve_column
from app.tabular.profile import ColumnProfile, identified_subject
from app.tabular.values.labels import quoted

# Every split on a categorical feature stores a branch for each of its categories.
MAX_CATEGORIES = 10_000


def choose_features(
    columns: Mapping[str, ColumnProfile],
    n_rows: int,
    named: Sequence[str] | None,
    excluded: Sequence[str],
    reserved: Mapping[str, str],
) -> tuple[list[str], list[Notice]]:
    """Return the features, and a notice for each other candidate column that says why it is left out.

    `reserved` maps each column that can't be a feature to its role, such as "the target".
    """
    skipped = {resolve_column(name, columns, "exclude") for name in excluded}
    if named is None:
        candidates = [name for name in columns if name not in reserved]
    else:
        candidates = list(dict.fromkeys(_named_feature(name, columns, reserved) for name in named))
    reasons = {
        name: _empty_or_constant_notice(columns[name])
        or (_default_exclusion_notice(columns[name], n_rows) if named is None else None)
        for name in candidates
        if name not in skipped
    }
    features = [name for name, reason in reasons.items() if reason is None]
    notices = [reason for reason in reasons.values() if reason]
    if not features:
        why = " ".join(notice.message for notice in notices[:5]) or "Add a column, or exclude fewer."
        raise InvalidInput.at("features", f"No column is left to learn from. {why}")
    return features, notices


def resolve_feature(
    requested: str, features: Collection[str], columns: Mapping[str, ColumnProfile], field: str
) -> str:
    """Return the feature that the request's `field` names, or raise a 422."""
    name = resolve_column(requested, columns, field)
    if name not in features:
        message = f"{quoted(name)} is not a feature of this model. Take it out of `{field}`, or make it one."
        raise InvalidInput.at(field, message)
    return name


def _named_feature(name: str, columns: Mapping[str, ColumnProfile], reserved: Mapping[str, str]) -> str:
    name = resolve_column(name, columns, "features")
    if name in reserved:
        raise InvalidInput.at("features", f"{quoted(name)} is {reserved[name]}. Take it out of `features`.")
    if too_many := _too_many_categories(columns[name]):
        raise InvalidInput.at("features", f"{too_many} Group them, or take it out of `features`.")
    return name


def _empty_or_constant_notice(column: ColumnProfile) -> Notice | None:
    """Return a notice if the column can't be split. One value and some missing ones can be."""
    if column.distinct == 0:
        return Notice("unused_column", column.name, f"{quoted(column.name)} is empty, so it is unused.")
    if column.distinct == 1 and not column.missing:
        return Notice("unused_column", column.name, f"{quoted(column.name)} is constant, so it is unused.")
    return None


def _default_exclusion_notice(column: ColumnProfile, n_rows: int) -> Notice | None:
    """Return a notice if the column is of a kind that seldom generalises to new rows."""
    if column.identifier or identified_subject(column, n_rows):  # a stored profile may predate the rule
        code, what = "id_left_out", "looks like an id"
    elif column.type == "date":
        code, what = "date_left_out", "holds dates"
    elif column.type == "text":
        code, what = "text_left_out", "holds free text"
    elif too_many := _too_many_categories(column):
        return Notice("too_many_categories", column.name, f"{too_many} It is left out.")
    else:
        return None
    remedy = "" if _too_many_categories(column) else " Name it in `features` to use it."
    return Notice(code, column.name, f"{quoted(column.name)} {what}, so it is left out.{remedy}")


def _too_many_categories(column: ColumnProfile) -> str | None:
    if column.type in ("categorical", "text") and column.distinct > MAX_CATEGORIES:
        return f"{quoted(column.name)} has {column.distinct:,} categories; the limit is {MAX_CATEGORIES:,}."
    return None
