"""The conversion of a source's binary trees into a `Model`."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray, UInt8Array
from app.engine.tree.ensemble import Ensemble
from app.engine.tree.nodes import MAX_DEPTH, NONE, Trees, sum_subtrees
from app.engine.tree.validation import InvalidTrees, require, validate_ensemble
from app.errors import InvalidInput, Notice, suggest
from app.models.algorithms import Algorithm
from app.models.importing.features import CodedFeature, resolve_classes, resolve_features, resolve_names
from app.models.importing.schemas import ImportOptions
from app.models.importing.source import SourceModel, SourceTree, check_memory
from app.models.model import Model, count_categories
from app.models.unusual.inputs import UsualInputs, UsualValues
from app.settings import Settings
from app.tabular.encoding.encoder import Encoder
from app.tabular.preparation.operations import PreparedFeature
from app.tabular.values.labels import Scalar, Vocabulary, quoted

# A leaf's weight is at least this, so that every split has shares to average by.
_MIN_WEIGHT = 1e-30


def convert(
    source: SourceModel, options: ImportOptions, columns: Collection[str] | None, settings: Settings
) -> tuple[Model, list[Notice]]:
    """Return the validated model, and the notices about it. `columns` are those of the reference data."""
    names, classes = resolve_names(source, options, columns), resolve_classes(source, options)
    nodes, roots = _join_and_renumber(source.trees)
    is_split = nodes.left >= 0
    tested = nodes.feature[is_split]
    require((tested >= 0) & (tested < len(names)), "A split tests a feature that does not exist.")
    features, notices = resolve_features(source, names, _list_used_codes(nodes, len(names)), options)
    encoder = Encoder(each.feature for each in features)
    n_categories = count_categories(encoder)
    lengths = np.where(is_split, n_categories.take(nodes.feature, mode="clip"), 0).astype(np.int64)
    require(lengths[nodes.is_categorical], "A categorical split has no categories.")
    check_memory(settings, len(is_split), nodes.value.shape[1], int(lengths.sum()))

    starts = lengths.cumsum() - lengths
    missing = source.missing if options.missing is None else options.missing
    structure = Trees(
        roots=roots,
        tree_weight=np.ones(len(roots)),
        branches=_make_branches(nodes, features, starts, lengths, source.sets_go_left, missing),
        feature=np.where(is_split, nodes.feature, NONE),
        threshold=np.where(is_split & (lengths == 0), nodes.threshold, 0.0),
        branch_start=np.where(lengths > 0, starts, NONE).astype(np.int32),
        first_child=np.maximum(nodes.left, 0),
        n_children=2 * is_split.astype(np.uint8),
        missing_child=(is_split & ~nodes.missing_left).astype(np.int16),
        samples=nodes.samples,
        weight=nodes.weight,
        impurity=nodes.impurity,
        value=nodes.value,
        counts=np.empty((len(is_split), 0)),
    )
    algorithm, ensemble = _combine(source, _with_statistics(structure, nodes.gain, source))
    validate_ensemble(ensemble, n_categories, len(classes))
    # Without reference data, only an unknown category or a row with no values at all is known to be unusual.
    # A code that no split mentions may well have been in training.
    values = [UsualValues(True, may_be_new=isinstance(each, PreparedFeature)) for each in encoder.features]
    usual = UsualInputs(values, max_missing=len(names) - 1)
    positive_class = _choose_positive_class(classes, ensemble, options.positive_class)
    model = Model(algorithm, encoder, ensemble, classes, None, positive_class, stored_usual_inputs=usual)
    return model, source.notices + notices


def _join_and_renumber(parts: Sequence[SourceTree]) -> tuple[SourceTree, IntArray]:
    """Return the nodes of all trees, each tree in breadth-first order, and the roots.

    Nodes that no root leads to are dropped: XGBoost leaves pruned ones in place.
    """
    sizes = np.array([len(part.left) for part in parts])
    require(sizes, "A tree has no nodes.")
    roots, tree_of = sizes.cumsum() - sizes, np.repeat(np.arange(len(parts), dtype=np.int32), sizes)
    nodes = SourceTree._make(map(np.concatenate, zip(*parts, strict=True)))
    set_trees = np.repeat(np.arange(len(parts)), [len(part.set_nodes) for part in parts])
    require((nodes.set_nodes >= 0) & (nodes.set_nodes < sizes[set_trees]), "A set of categories has no node.")
    require(nodes.set_codes >= 0, "A category's code is negative.")

    reached = _breadth_first(nodes, roots, sizes, tree_of)
    order = reached[np.argsort(tree_of[reached], kind="stable")]
    new_index = np.full(len(tree_of), NONE, np.int32)
    new_index[order] = np.arange(len(order))
    kept = SourceTree._make([*(array[order] for array in nodes[:-2]), *nodes[-2:]])
    is_split = kept.left >= 0
    left = np.where(is_split, new_index[np.maximum(kept.left, 0) + roots[tree_of[order]]], NONE)
    is_categorical = kept.is_categorical & is_split
    set_nodes = new_index[nodes.set_nodes + roots[set_trees]]
    is_used = (set_nodes != NONE) & is_categorical[set_nodes]
    renumbered = kept._replace(
        left=left,
        right=left + is_split,
        is_categorical=is_categorical,
        set_nodes=set_nodes[is_used],
        set_codes=nodes.set_codes[is_used],
    )
    return renumbered, new_index[roots]


def _breadth_first(
    nodes: SourceTree, roots: NDArray[np.intp], sizes: NDArray[np.intp], tree_of: IntArray
) -> NDArray[np.intp]:
    """Return the nodes that the roots lead to, level by level, with each pair of children side by side."""
    levels, is_reached, n_reached = [], np.zeros(len(tree_of), np.bool_), 0
    level = roots
    for _ in range(MAX_DEPTH + 1):
        levels.append(level)
        is_reached[level], n_reached = True, n_reached + len(level)
        require(np.count_nonzero(is_reached) == n_reached, "A tree has a cycle, or a node with two parents.")
        require((nodes.left[level] < 0) == (nodes.right[level] < 0), "A split has only one child.")
        splits = level[nodes.left[level] >= 0]
        if not len(splits):
            return np.concatenate(levels)
        children, trees = np.column_stack([nodes.left[splits], nodes.right[splits]]), tree_of[splits, None]
        require(children < sizes[trees], "A child does not exist.")
        level = (children + roots[trees]).ravel()
    raise InvalidTrees(f"A tree is deeper than {MAX_DEPTH} levels.")


def _group_by_feature(features: IntArray, n_features: int) -> list[NDArray[np.intp]]:
    """Return, for each feature, the positions in `features` that hold it."""
    ends = np.bincount(features, minlength=n_features).cumsum()
    return np.split(np.argsort(features, kind="stable"), ends[:-1])


def _list_used_codes(nodes: SourceTree, n_features: int) -> list[IntArray | None]:
    groups = _group_by_feature(nodes.feature[nodes.set_nodes], n_features)
    return [np.unique(nodes.set_codes[group]) if len(group) else None for group in groups]


def _make_branches(
    nodes: SourceTree,
    features: Sequence[CodedFeature],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    sets_go_left: bool,
    missing: float | None,
) -> UInt8Array:
    """Return the child of each category at each split of a categorical feature.

    If the source compared the codes with a threshold, as for ordered categories, so does this.
    """
    branches, splits = np.empty(lengths.sum(), np.uint8), np.flatnonzero(lengths)
    split_groups = _group_by_feature(nodes.feature[splits], len(features))
    set_groups = _group_by_feature(nodes.feature[nodes.set_nodes], len(features))
    for (_, codes), split_group, pairs in zip(features, split_groups, set_groups, strict=True):
        own = splits[split_group]
        goes_right = np.where(
            nodes.is_categorical[own, None], sets_go_left, codes >= nodes.threshold[own, None]
        )
        rows, columns = (
            np.searchsorted(own, nodes.set_nodes[pairs]),
            np.searchsorted(codes, nodes.set_codes[pairs]),
        )
        goes_right[rows, columns] = not sets_go_left
        if missing is not None:
            goes_right[:, codes == missing] = ~nodes.missing_left[own, None]
        branches[starts[own, None] + np.arange(len(codes))] = goes_right
    return branches


def _with_statistics(trees: Trees, gains: FloatArray, source: SourceModel) -> Trees:
    """Return the trees with the inner nodes' weights, rows and values summed up from their leaves."""
    is_leaf = trees.n_children == 0
    require(trees.weight[is_leaf] >= 0, "A leaf's weight is negative, or is not a number.")
    leaf_weight = np.where(is_leaf, np.maximum(trees.weight, _MIN_WEIGHT), 0)
    value = trees.value
    if source.link is None and source.n_classes:  # class weights become probabilities
        value = value / value.sum(axis=1, keepdims=True)
    value = np.where(is_leaf[:, None], value, 0)
    amounts = [leaf_weight, np.where(is_leaf, trees.samples, 0), is_leaf & (trees.samples < 0)]
    sums = sum_subtrees(trees, np.column_stack([*amounts, value * leaf_weight[:, None]]))
    weight = sums[:, 0].copy()
    summed = trees._replace(
        weight=weight,
        samples=np.where(sums[:, 2] > 0, NONE, sums[:, 1].clip(max=np.iinfo(np.int32).max)).astype(np.int32),
        value=np.ascontiguousarray(np.where(is_leaf[:, None], value, sums[:, 3:] / weight[:, None])),
    )
    has_impurity = bool(np.isfinite(trees.impurity).all())
    if has_impurity and source.link is None:
        return summed
    if has_impurity:
        gains = summed.gains() * weight
    elif not np.isfinite(gains[~is_leaf]).all():  # the squared error that each split explains
        squares = weight * np.square(summed.value).sum(axis=1)
        gains = summed.sum_children(squares) - squares
    subtree_gains = sum_subtrees(summed, np.where(is_leaf, 0, np.maximum(gains, 0))[:, None])
    return summed._replace(impurity=subtree_gains[:, 0] / weight)


def _combine(source: SourceModel, trees: Trees) -> tuple[Algorithm, Ensemble]:
    """Return the ensemble, and the algorithm whose models are of its kind."""
    if source.link is not None:
        return "gradient_boosting", Ensemble(trees, "sum", source.link, source.base_score, source.tree_output)
    return (
        ("cart", Ensemble(trees, "single"))
        if trees.n_trees == 1
        else ("random_forest", Ensemble(trees, "mean"))
    )


def _choose_positive_class(classes: list[str], ensemble: Ensemble, requested: Scalar | None) -> str | None:
    """Return the requested class, or else 1 of 0 and 1, or else the one that was rarer in training."""
    if len(classes) != 2:
        if requested is not None:
            message = f"`positive_class` is for two classes, and the model has {len(classes)}. Leave it out."
            raise InvalidInput.at("options.positive_class", message)
        return None
    if requested is not None:
        if (position := Vocabulary(classes).find(requested)) is None:
            message = f"The model has no class {quoted(requested)}. {suggest(str(requested), classes)}"
            raise InvalidInput.at("options.positive_class", f"{message} To name them, give `classes`.")
        return classes[position]
    if classes in (["0", "1"], ["false", "true"]):
        return classes[1]
    means = ensemble.trees.value[ensemble.trees.roots]
    if not ensemble.is_additive:
        return classes[int(means[:, 1].mean() <= 0.5)]
    raw = ensemble.base_score + np.bincount(ensemble.tree_output, means[:, 0], len(ensemble.base_score))
    return classes[int(raw[-1] <= raw[:-1].sum())]


def with_class_order(model: Model, classes: list[str]) -> Model:
    """Return an imported model with its classes in another order. Each keeps its probabilities."""
    if classes == model.classes:
        return model
    ensemble, trees, order = model.ensemble, model.trees, [model.classes.index(name) for name in classes]
    if not ensemble.is_additive:
        ensemble = ensemble._replace(trees=trees._replace(value=trees.value.take(order, axis=1)))
    elif ensemble.link == "logit":
        ensemble = ensemble._replace(
            trees=trees._replace(value=-trees.value), base_score=-ensemble.base_score
        )
    else:
        outputs = np.argsort(order).astype(np.int32)[ensemble.tree_output]
        ensemble = ensemble._replace(base_score=ensemble.base_score[order], tree_output=outputs)
    return replace(model, ensemble=ensemble, classes=classes)
