"""The parser of the text file that LightGBM's `save_model` writes."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np

from app.engine.arrays import FloatArray, IntArray
from app.engine.tree.ensemble import Link
from app.engine.tree.validation import InvalidTrees, require
from app.errors import InvalidInput
from app.models.importing.parsers.documents import decode_json
from app.models.importing.schemas import ImportOptions
from app.models.importing.source import (
    SourceFeature,
    SourceModel,
    SourceTree,
    as_integers,
    check_counts,
    check_memory,
    count_iterations,
    float64_thresholds,
    integers,
    numbers,
    refusal,
)
from app.settings import Settings
from app.tabular.values.labels import quoted

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"),
    **dict.fromkeys(("lambdarank", "rank_xendcg"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "log"),
    **dict.fromkeys(("binary", "cross_entropy", "xentropy"), "logit"),
    "multiclass": "softmax",
}
_VERSIONS = ("v2", "v3", "v4")
# The bits of a split's `decision_type`. The next two say what is missing: nothing, zero or NaN.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_MISSING_NONE, _MISSING_ZERO = 0, 1
# LightGBM scores any value of at most this size as 0.
_ZERO = float(np.float32(1e-35))
_MAX_LINES_PER_BLOCK = 64
_ARRAYS = {
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("leaf_value", "leaf_count", "cat_boundaries", "cat_threshold"),
}


def parse_lightgbm(content: bytes, options: ImportOptions, settings: Settings) -> SourceModel:
    """Return the model in a LightGBM text file."""
    content = content.replace(b"\r\n", b"\n") if b"\r" in content else content
    end = content.rfind(b"\nend of trees")
    require(end >= 0, "It ends before the line `end of trees`.")
    found = re.compile(rb"\nTree=").finditer(content, 0, end)
    starts = [each.start() for each in islice(found, settings.max_trees * settings.max_classes + 1)]
    n_trees = len(starts)
    require(n_trees, "There are no trees.")
    header = {name: value.decode() for name, value in _read_fields(content[: starts[0]]).items()}
    if header["version"] not in _VERSIONS:
        raise refusal(
            f"LightGBM's format {quoted(header['version'])} is unknown. Known are {', '.join(_VERSIONS)}."
        )
    link, scale = _read_objective(header.get("objective", "custom"))
    n_outputs, n_features = int(header["num_tree_per_iteration"]), int(header["max_feature_idx"]) + 1
    check_counts(settings, n_features, n_outputs, n_trees)
    n_listed = header["tree_sizes"].count(" ") + 1 if "tree_sizes" in header else n_trees
    require(n_trees == n_listed and n_trees % n_outputs == 0, "Some of its trees are missing.")
    n_rounds = count_iterations(options.n_iterations, n_trees // n_outputs)
    if "average_output" in header:  # the forest mode
        scale /= n_rounds

    trees, n_nodes, n_codes = [], 0, 0
    for start, stop in islice(pairwise([*starts, end]), n_rounds * n_outputs):
        fields = _read_tree_fields(content[start:stop], settings)
        n_nodes += 2 * fields["num_leaves"]
        n_codes += int(np.bitwise_count(fields["cat_threshold"]).sum())
        check_memory(settings, n_nodes, n_branches=n_codes)
        trees.append(_read_tree(fields, scale))
    parameters, pandas_categories = _read_footer(content[end:], header["version"], settings)
    features = _read_features(header, n_features, pandas_categories, options)
    return SourceModel(
        format="lightgbm",
        description=f"LightGBM, format {header['version']}, objective {header['objective'].split(' ')[0]}",
        features=features,
        has_feature_names=any(each.name != f"Column_{at}" for at, each in enumerate(features)),
        trees=trees,
        n_classes={"logit": 2, "softmax": n_outputs}.get(link, 0),
        link=link,
        base_score=np.zeros(n_outputs),  # the first round's leaves include it
        tree_output=np.arange(len(trees), dtype=np.int32) % n_outputs,
        is_class_weighted=link == "logit" and _weights_classes(parameters),
    )


def _read_fields(block: bytes) -> dict[str, bytes]:
    """Return the values of a block's lines, which have the form `name=value`."""
    lines = (line.partition(b"=") for line in block.split(b"\n", _MAX_LINES_PER_BLOCK))
    return {name.decode(): value for name, _, value in lines}


def _read_objective(line: str) -> tuple[Link, float]:
    """Return the link, and the factor by which the objective multiplies the sum of the leaves."""
    name, *arguments = line.split(" ", _MAX_LINES_PER_BLOCK)
    if "sqrt" in arguments:
        raise refusal("The model was trained with `reg_sqrt`, which Leafpath can't reproduce.")
    if name not in _LINKS:
        raise refusal(
            f"Leafpath can't reproduce LightGBM's objective {quoted(name)}. "
            f"It can import {', '.join(_LINKS)}."
        )
    slopes = [float(each.removeprefix("sigmoid:")) for each in arguments if each.startswith("sigmoid:")]
    return _LINKS[name], slopes[0] if name == "binary" else 1.0


def _read_tree_fields(block: bytes, settings: Settings) -> dict[str, Any]:
    texts = _read_fields(block)
    if texts.get("is_linear", b"0") != b"0":
        raise refusal(
            "The model has linear leaves, which Leafpath can't reproduce. Train without `linear_tree`."
        )
    check_memory(settings, 0, n_branches=block.count(b" "))
    fields: dict[str, Any] = {name: _read_numbers(texts.get(name, b""), name) for name in _ARRAYS}
    words = fields["cat_threshold"].astype("<u4")
    require(words == fields["cat_threshold"], "A tree's `cat_threshold` must hold numbers of 32 bits.")
    require(int(texts["num_leaves"]) > 0, "A tree has no leaves.")
    return fields | {"num_leaves": int(texts["num_leaves"]), "cat_threshold": words}


def _read_numbers(text: bytes, name: str, separator: str = " ") -> FloatArray:
    try:
        return np.fromstring(text.strip(), sep=separator)
    except ValueError:
        raise InvalidTrees(f"`{name}` is not a list of numbers.") from None


def _read_tree(fields: Mapping[str, Any], scale: float) -> SourceTree:
    """Return a tree whose splits come first, and then its leaves."""
    n_leaves = fields["num_leaves"]
    n_splits = n_leaves - 1
    values = numbers(fields, "leaf_value", n_leaves) * scale
    counts = integers(fields, "leaf_count", n_leaves) if n_splits else np.full(1, -1, np.int32)
    decision, stored = integers(fields, "decision_type", n_splits), numbers(fields, "threshold", n_splits)
    is_categorical, missing_type = decision & _CATEGORICAL > 0, decision >> 2 & 3
    if np.any((missing_type == _MISSING_ZERO) & ~is_categorical):
        raise refusal("The model was trained with `zero_as_missing`, which Leafpath can't reproduce.")
    # Where training had no missing value, one is scored as 0. At a categorical split it goes right.
    missing_left = np.where(missing_type == _MISSING_NONE, stored >= 0, decision & _DEFAULT_LEFT > 0)
    beside_zero = np.where(stored >= 0, _ZERO, np.nextafter(-_ZERO, -np.inf))
    thresholds = float64_thresholds(np.where(np.abs(stored) <= _ZERO, beside_zero, stored), "<=")

    def children(name: str) -> IntArray:
        child = integers(fields, name, n_splits)
        require((child < n_splits) & (~child < n_leaves), "A child does not exist.")
        return np.where(child < 0, n_splits + ~child, child)

    def then_leaves(of_splits: Any, at_leaves: float) -> Any:
        return np.concatenate([of_splits, np.full(n_leaves, at_leaves, of_splits.dtype)])

    samples = np.concatenate([np.full(n_splits, -1, np.int32), counts])
    return SourceTree(
        then_leaves(children("left_child"), -1),
        then_leaves(children("right_child"), -1),
        then_leaves(integers(fields, "split_feature", n_splits), -1),
        then_leaves(thresholds, 0),
        then_leaves(missing_left & ~is_categorical, False),
        then_leaves(is_categorical, False),
        np.concatenate([np.zeros(n_splits), values])[:, None],
        samples.astype(np.float64) if n_splits else np.ones(1),
        samples,
        then_leaves(numbers(fields, "split_gain", n_splits), 0),
        np.full(len(samples), np.nan),
        *_read_sets(fields, np.flatnonzero(is_categorical), stored[is_categorical]),
    )


def _read_sets(fields: Mapping[str, Any], nodes: Any, set_numbers: FloatArray) -> tuple[IntArray, IntArray]:
    """Return the pairs of a node and a code in its bit set. A split's threshold is the number of its set."""
    if not len(nodes):
        return np.empty(0, np.int32), np.empty(0, np.int32)
    words, bounds = fields["cat_threshold"], integers(fields, "cat_boundaries", len(nodes) + 1)
    require(np.sort(set_numbers) == np.arange(len(nodes)), "A split's set of categories does not exist.")
    is_ordered = bounds[0] == 0 and bounds[-1] == len(words) and np.all(bounds[1:] >= bounds[:-1])
    require(is_ordered, "A tree's `cat_boundaries` do not fit its `cat_threshold`.")
    used = np.flatnonzero(words)
    word, bit = np.divmod(np.flatnonzero(np.unpackbits(words[used].view(np.uint8), bitorder="little")), 32)
    sets = np.searchsorted(bounds, used[word], side="right") - 1
    codes = (used[word] - bounds[sets]) * 32 + bit
    return nodes[np.argsort(set_numbers)][sets].astype(np.int32), as_integers(codes, "cat_threshold")


def _read_footer(footer: bytes, version: str, settings: Settings) -> tuple[bytes, list[list[Any]]]:
    """Return the training parameters, and the categories of each pandas column that had any."""
    parameters, end, rest = footer.partition(b"\nend of parameters")
    require(end or version == "v2", "It ends before the line `end of parameters`.")
    _, has_lists, text = footer.rpartition(b"\npandas_categorical:")
    require(has_lists or not b"pandas_categorical:".startswith(rest.strip() or b" "), "Its last line is cut.")
    lists = (decode_json(text, settings) if has_lists else None) or []
    require(
        isinstance(lists, list) and all(isinstance(each, list) for each in lists), "Its last line is wrong."
    )
    return parameters, lists


def _weights_classes(parameters: bytes) -> bool:
    def number(name: str, default: float) -> float:
        found = re.search(rb"\[%b: ([^]\n]{1,40})\]" % name.encode(), parameters)
        return json.loads(found[1]) if found else default

    is_resampled = number("bagging_freq", 0) and number("pos_bagging_fraction", 1) != number(
        "neg_bagging_fraction", 1
    )
    return bool(number("is_unbalance", 0) or number("scale_pos_weight", 1) != 1 or is_resampled)


def _read_features(
    header: Mapping[str, str], n_features: int, pandas_categories: Sequence[list[Any]], options: ImportOptions
) -> list[SourceFeature]:
    names, infos = (header[key].split(" ", n_features) for key in ("feature_names", "feature_infos"))
    require(len(names) == len(infos) == n_features, f"It does not describe {n_features:,} features.")
    features, highest_codes = [], []
    for name, info in zip(names, infos, strict=True):
        # A numeric feature has "[min:max]", a categorical one its codes, and a constant one "none".
        values = _read_numbers(info.strip("[]").replace("none", "0").encode(), "feature_infos", ":")
        is_categorical = info != "none" and not info.startswith("[")
        codes = as_integers(values[values >= 0], "feature_infos") if is_categorical else None
        features.append(SourceFeature(name, known_codes=codes))
        may_be_codes = is_categorical or np.all((values >= 0) & (values % 1 == 0))
        highest_codes.append(values.max(initial=0) if may_be_codes else np.inf)
    require(len(pandas_categories) <= n_features, "It has more lists of categories than features.")
    owners = _find_owners(features, np.array(highest_codes), pandas_categories, options)
    for position, categories in zip(owners, pandas_categories, strict=True):
        features[position].categories = categories or None
    return features


def _find_owners(
    features: Sequence[SourceFeature],
    highest_codes: FloatArray,
    lists: Sequence[list[Any]],
    options: ImportOptions,
) -> list[int]:
    """Return the feature of each list of pandas categories, which the file does not record.

    The lists are in the order of their columns. Mostly those are just the categorical features, but an
    ordered column is numeric to LightGBM, and a column of integers may be declared categorical. So this finds
    the alignment that fits best, and raises a 422 if two fit equally well.
    """
    given = {name.replace(" ", "_"): len(each) for name, each in (options.categories or {}).items()}
    names = options.feature_names if len(options.feature_names or ()) == len(features) else None
    n_given = np.array(
        [given.get(name.replace(" ", "_"), -1) for name in names or [each.name for each in features]]
    )
    is_categorical = np.array([each.known_codes is not None for each in features])
    totals, before = [], np.zeros(len(features), np.float32)
    for categories in lists:
        fit = 2 + 2 * is_categorical + 8 * (n_given == len(categories))
        # A last category may be unused, so this only breaks ties, and only for text: if it misleads, text is
        # sent to a numeric feature, which is an error and not a wrong score.
        if any(isinstance(each, str) and not each[-1:].isdigit() for each in categories):
            fit += highest_codes == len(categories) - 1
        totals.append(
            np.where(highest_codes < max(len(categories), 1), before + fit, -np.inf).astype(np.float32)
        )
        before = np.append(-np.inf, np.maximum.accumulate(totals[-1])[:-1])
    owners = [len(features)]
    for total, categories in zip(reversed(totals), reversed(lists), strict=True):
        best = np.flatnonzero(total[: owners[-1]] == total[: owners[-1]].max())
        require(total[best[0]] > 0, "Its pandas categories fit none of its features.")
        if len(best) > 1:
            candidates = " or ".join(quoted(features[position].name) for position in best[:5])
            raise InvalidInput.at(
                "options.categories",
                f"The file does not say whether the pandas categories {quoted(categories[:5])} are those of "
                f"{candidates}. Give that feature's whole list in `categories`.",
            )
        owners.append(int(best[0]))
    return owners[:0:-1]
