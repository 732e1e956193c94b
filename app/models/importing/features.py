"""The names, categories and classes of an imported model, from its file and the request's options."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.engine.arrays import IntArray
from app.engine.tree.validation import require
from app.errors import InvalidInput, Notice, suggest
from app.models.importing.schemas import ImportOptions
from app.models.importing.source import SourceFeature, SourceModel
from app.tabular.encoding.feature import Feature
from app.tabular.names import name_key
from app.tabular.preparation.operations import PreparedFeature, Recode
from app.tabular.values.column_format import ColumnFormat
from app.tabular.values.labels import Scalar, label, quoted, tidy, written_label

MAX_CATEGORIES = 200_000
"""The limit for all of a model's features together."""
_MAX_NAME_LENGTH = 1000
_OTHER = "(other)"


class CodedFeature(NamedTuple):
    """A feature, with the number by which the source knows each of its categories, in rising order."""

    feature: Feature
    codes: IntArray


def resolve_names(source: SourceModel, options: ImportOptions, columns: Collection[str] | None) -> list[str]:
    """Return the features' names. `columns` are those of the reference data, if there is any."""
    stored = [feature.name for feature in source.features]
    require(all(isinstance(name, str) for name in stored), "A feature's name is not text.")
    if options.feature_names is not None:
        names = _check_given_names(options.feature_names, stored, source.has_feature_names)
    elif columns is None:
        names = stored
    elif not source.has_feature_names and not set(stored) <= set(columns):
        message = "The file does not name its features, so they can't be found in the reference data."
        raise InvalidInput.at(
            "options.feature_names", f"{message} Give `feature_names`, in the source's order."
        )
    else:
        names = _restore_spaces(stored, columns) if source.format == "lightgbm" else stored
    _refuse_alike([name_key(name) for name in names], "feature_names", "features")
    if not all(tidy(name) for name in names):
        raise InvalidInput.at("options.feature_names", "A feature's name is blank. Give `feature_names`.")
    return names


def _spaceless_key(name: str) -> str:
    """Return a name's key as LightGBM would store it, with underscores for spaces."""
    return name_key(name).replace(" ", "_")


def _check_given_names(given: list[str], stored: Sequence[str], are_stored_real: bool) -> list[str]:
    if len(given) != len(stored):
        message = f"The model has {len(stored):,} features, and `feature_names` has {len(given):,}."
        raise InvalidInput.at("options.feature_names", message)
    positions = {_spaceless_key(name): position for position, name in enumerate(stored) if are_stored_real}
    for position, name in enumerate(given):
        key = _spaceless_key(name)
        if key in positions and key != _spaceless_key(stored[position]):
            raise InvalidInput.at(
                "options.feature_names",
                f"`feature_names` has {quoted(name)} at position {position}, but the file has it at "
                f"{positions[key]}. List the names in the file's order.",
            )
    return given


def _restore_spaces(stored: Sequence[str], columns: Collection[str]) -> list[str]:
    """Return LightGBM's names as the reference data spells them."""
    spellings: dict[str, list[str]] = {}
    for column in columns:
        spellings.setdefault(_spaceless_key(column), []).append(column)
    names = []
    for name in stored:
        found = spellings.get(_spaceless_key(name), [name])
        exact = [column for column in found if column.replace(" ", "_") == name] or found
        if len(exact) > 1:
            message = f"LightGBM's feature {quoted(name)} could be {' or '.join(map(quoted, exact))}."
            raise InvalidInput.at("options.feature_names", f"{message} Give `feature_names`.")
        names.append(exact[0])
    return names


def resolve_classes(source: SourceModel, options: ImportOptions) -> list[str]:
    """Return the class labels, in the order of the source's probabilities."""
    if not source.n_classes:
        for field in ("classes", "positive_class", "class_weighted"):
            if getattr(options, field) is not None and getattr(options, field) is not False:
                raise InvalidInput.at(
                    f"options.{field}", f"The model predicts a number. Leave out `{field}`."
                )
        return []
    stored = _as_labels(source.classes or range(source.n_classes), "classes", "classes")
    classes = stored if options.classes is None else _as_labels(options.classes, "classes", "classes")
    if len(classes) != source.n_classes:
        message = f"The model has {source.n_classes} classes, and `classes` has {len(classes):,}."
        raise InvalidInput.at("options.classes", message)
    if source.classes and stored != list(map(str, range(len(stored)))):
        _refuse_other_order(classes, stored, "classes", "The classes")
    return classes


def _as_labels(values: Sequence[Scalar], field: str, what: str) -> list[str]:
    require(all(isinstance(value, str | int | float) for value in values), f"One of the {what} is no label.")
    labels = list(map(written_label, values))
    _refuse_alike(labels, field, what)
    return labels


def _refuse_alike(labels: Sequence[str], field: str, what: str) -> None:
    """Raise a 422 if two names or labels are the same to Leafpath, as 1 and "1" are."""
    for text, count in Counter(labels).items():
        text.encode()  # a lone surrogate raises here, and not when the model is stored
        if count > 1 or len(text) > _MAX_NAME_LENGTH:
            fault = (
                "are the same to Leafpath"
                if count > 1
                else f"are longer than {_MAX_NAME_LENGTH:,} characters"
            )
            message = f"Some of the {what} {fault}, such as {quoted(text)}. Rename them in `{field}`."
            raise InvalidInput.at(f"options.{field}", message)


def _refuse_other_order(given: Sequence[str], stored: Sequence[str], field: str, what: str) -> None:
    """Raise a 422 if `given` moves a label of the file. It may rename them."""
    positions = {text: position for position, text in enumerate(stored)}
    if len(given) != len(stored) or any(positions.get(text, at) != at for at, text in enumerate(given)):
        message = f"{what} are {quoted(stored[:10])} in the file. `{field}` must keep their number and order."
        raise InvalidInput.at(f"options.{field}", message)


def resolve_features(
    source: SourceModel, names: Sequence[str], used_codes: Sequence[IntArray | None], options: ImportOptions
) -> tuple[list[CodedFeature], list[Notice]]:
    """Return the features. `used_codes` has those in each one's categorical splits, or None without such."""
    given = _find_given_categories(source, names, options)
    missing = source.missing if options.missing is None else options.missing
    spelling = ColumnFormat(missing_values=() if missing is None else (label(missing),))
    features, notices, n_categories = [], [], 0
    for position, (name, stored, used) in enumerate(zip(names, source.features, used_codes, strict=True)):
        categories = given.get(position, stored.categories)
        n_categories += len(categories or ())
        _check_category_count(n_categories)
        if categories:
            features.append(_name_categories(name, categories, stored, used))
        elif stored.why_names_are_needed:
            raise InvalidInput.at(
                "options.categories",
                f"The file lacks the categories of {quoted(name)}: {stored.why_names_are_needed}. "
                f"Give them in "
                "`categories`, in the order of the column's `cat.categories`.",
            )
        elif len(codes := _list_codes(stored, used)):
            _check_category_count(n_categories := n_categories + len(codes))
            features.append(_keep_codes(name, codes, spelling, source.others_go_as_missing))
            message = "The file has no names for its categories, so send their codes, or give `categories`."
            notices.append(Notice("category_codes", name, message))
        else:
            features.append(CodedFeature(Feature(name, "numeric", spelling=spelling, is_coded=True), codes))
    return features, notices


def _check_category_count(count: int) -> None:
    if count > MAX_CATEGORIES:
        raise InvalidInput.at("file", f"The model's features have more than {MAX_CATEGORIES:,} categories.")


def _find_given_categories(
    source: SourceModel, names: Sequence[str], options: ImportOptions
) -> dict[int, Sequence[Scalar]]:
    """Return the option `categories` by position. A feature may go by its name here, or in the file."""
    positions = {each.name: position for position, each in enumerate(source.features)}
    positions |= {name: position for position, name in enumerate(names)}
    found: dict[int, Sequence[Scalar]] = {}
    for name, categories in (options.categories or {}).items():
        position = positions.get(name, positions.get(name.replace(" ", "_")))
        if position is None:
            message = f"The model has no feature {quoted(name)}. {suggest(name, names)}"
            raise InvalidInput.at("options.categories", message)
        if position in found or not categories:
            raise InvalidInput.at("options.categories", f"Give one list of categories for {quoted(name)}.")
        found[position] = categories
    return found


def _name_categories(
    name: str, categories: Sequence[Scalar], stored: SourceFeature, used: IntArray | None
) -> CodedFeature:
    labels = _as_labels(categories, "categories", f"categories of {quoted(name)}")
    if stored.categories and categories is not stored.categories:
        in_file = list(map(written_label, stored.categories))
        # A label that the file has twice must be renamed, so it has no one position to keep.
        counts = Counter(in_file)
        in_file = [text if counts[text] == 1 else f"{text} " for text in in_file]
        _refuse_other_order(labels, in_file, "categories", f"The categories of {quoted(name)}")
    if (highest := _list_codes(stored, used).max(initial=0)) >= len(labels):
        message = (
            f"The model knows the code {highest} of {quoted(name)}, which has only {len(labels)} categories."
        )
        raise InvalidInput.at("options.categories", f"{message} List one for each code, from 0.")
    return CodedFeature(Feature(name, "categorical", tuple(labels)), np.arange(len(labels), dtype=np.int32))


def _list_codes(stored: SourceFeature, used: IntArray | None) -> IntArray:
    parts = [each for each in (stored.known_codes, used) if each is not None]
    return np.unique(np.concatenate([np.empty(0, np.int32), *parts]))


def _keep_codes(
    name: str, codes: IntArray, spelling: ColumnFormat, others_go_as_missing: bool
) -> CodedFeature:
    """Return a feature whose categories are the source's codes themselves."""
    labels = tuple(map(str, codes.tolist()))
    if others_go_as_missing:
        return CodedFeature(Feature(name, "categorical", labels, spelling=spelling, is_coded=True), codes)
    # The file lists only the codes in its sets. Any other has a branch of its own, as after a `pool` step.
    labels = (*labels, _OTHER)
    raw = Feature(name, "categorical", labels, spelling=spelling, is_coded=True)
    pool = Recode((*range(len(labels)), len(codes)))
    pooled = PreparedFeature(
        name, "categorical", labels, is_coded=True, raw=raw, operations=(pool,), fitted=()
    )
    return CodedFeature(pooled, np.append(codes, np.iinfo(np.int32).max).astype(np.int32))


def with_known_codes(feature: Feature, others: Collection[str]) -> Feature:
    """Return a feature that pools other codes so that it knows these. They keep their branch."""
    if not isinstance(feature, PreparedFeature):
        return feature
    raw, last = (
        replace(feature.raw, categories=(*feature.categories, *sorted(others))),
        len(feature.categories) - 1,
    )
    return replace(feature, raw=raw, operations=(Recode((*range(last), *[last] * (len(others) + 2))),))
