"""Ordered categories, such as grades. A learner splits their ranks, and the model keeps category splits.

So `monotone` can constrain them, and paths still name the categories.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from app.engine.arrays import FloatArray
from app.engine.data import TrainingSet
from app.engine.tree.nodes import Trees
from app.errors import InvalidInput
from app.models.planning.features import resolve_feature
from app.tabular.encoding.encoder import Encoder
from app.tabular.preparation.steps import Step, by_column
from app.tabular.profile import ColumnProfile
from app.tabular.values.labels import Scalar, quoted, written_label

CategoryOrder = dict[str, list[str]]
Ranks = dict[int, FloatArray]
"""The rank of each category code, by the position of its feature. It is NaN for a category with no rank."""

_MAX_NAMED_CATEGORIES = 5


def resolve_order_names(
    requested: Mapping[str, Sequence[Scalar]], features: Sequence[str], columns: Mapping[str, ColumnProfile]
) -> dict[str, Sequence[Scalar]]:
    """Return the orders under their features' exact names, or raise a 422 unless those are categorical."""
    resolved = {}
    for given_name, values in requested.items():
        name = resolve_feature(given_name, features, columns, "category_order")
        if columns[name].type in ("numeric", "date"):
            message = f"{quoted(name)} holds numbers or dates, which have an order. Leave it out."
            raise InvalidInput.at("category_order", message)
        if name in resolved:
            raise InvalidInput.at("category_order", f"{quoted(name)} has two orders. Give it once.")
        resolved[name] = values
    return resolved


def resolve_order(
    values: Sequence[Scalar], rows: pa.Table, profile: ColumnProfile, steps: Sequence[Step]
) -> list[str]:
    """Return one feature's order in exact labels, or raise a 422 unless it has each category once.

    The categories are those that `rows` have after the preparation steps.
    """
    [feature] = Encoder.fit(rows, [profile], by_column(steps).get(profile.name, [])).features
    codes = [feature.vocabulary.find(value) for value in values]
    order = [
        written_label(value) if code is None else feature.categories[code]
        for value, code in zip(values, codes, strict=True)
    ]
    listed = set(order)
    if len(listed) < len(order):
        message = f"The order of {quoted(profile.name)} has a category twice. Give each once."
        raise InvalidInput.at("category_order", message)
    if unlisted := [quoted(name) for name in feature.categories if name not in listed]:
        named = ", ".join(unlisted[:_MAX_NAMED_CATEGORIES]) + ", …" * (len(unlisted) > _MAX_NAMED_CATEGORIES)
        message = (
            f"The order of {quoted(profile.name)} lacks {named}. List every category, or make those "
            "without a place missing with a `missing` step in `prepare`."
        )
        raise InvalidInput.at("category_order", message)
    return order


def find_ranks(order: CategoryOrder, encoder: Encoder) -> Ranks:
    """Return the ranks of the categories of each ordered feature."""
    ranks = {}
    for position, feature in enumerate(encoder.features):
        if feature.name in order:
            rank_of = {name: rank for rank, name in enumerate(order[feature.name])}
            ranks[position] = np.array([rank_of.get(name, np.nan) for name in feature.categories], np.float64)
    return ranks


def with_ranks(data: TrainingSet, ranks: Ranks) -> TrainingSet:
    """Return the training set in which each ordered feature is numeric, and holds its categories' ranks."""
    if not ranks:
        return data
    columns, n_categories = list(data.columns), data.n_categories.copy()
    for position, by_code in ranks.items():
        columns[position] = np.append(by_code, np.nan)[columns[position].astype(np.intp)]
        n_categories[position] = 0
    return replace(data, columns=columns, n_categories=n_categories)


def with_category_splits(trees: Trees, ranks: Ranks) -> Trees:
    """Return the trees with each threshold on a rank replaced by the branch of each category."""
    if not ranks:
        return trees
    branches, branch_start, threshold = [trees.branches], trees.branch_start.copy(), trees.threshold.copy()
    for position, by_code in ranks.items():
        splits = np.flatnonzero(trees.feature == position)
        children = (by_code >= threshold[splits, None]).astype(np.uint8)
        children[:, np.isnan(by_code)] = np.maximum(trees.missing_child[splits, None], 0)
        branch_start[splits] = sum(map(len, branches)) + len(by_code) * np.arange(len(splits))
        threshold[splits] = 0
        branches.append(children.ravel())
    return trees._replace(branches=np.concatenate(branches), branch_start=branch_start, threshold=threshold)
