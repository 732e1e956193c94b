"""Damaged, hostile and oversized files: each is a 422, or else a model that is safe to serve."""

import gzip
import json
import pickle
import re
from random import Random

import numpy as np
import pytest

from app.engine.tree.validation import InvalidTrees, validate_ensemble
from app.errors import InvalidInput
from app.models.model import count_categories
from app.settings import Settings
from tests.models.importing.sources import OLD_FILES, assert_serves, example_trees, load

FILES = {
    "lightgbm": OLD_FILES.read("lightgbm-3.3.5-binary.txt"),
    "json": OLD_FILES.read("xgboost-3.1.0-dart.json"),
    "ubjson": OLD_FILES.read("xgboost-3.1.0-multiclass.ubj"),
    "trees": json.dumps(example_trees()).encode(),
}
ODD_VALUES = b'-1 0 1 2 -7 0.5 255 2147483647 4294967296 1e308 1e999 NaN null true "x" [] {} [[1]]'.split()


def mutate(content, random):
    """Change a number or a byte, or drop or repeat a few bytes."""
    start = random.randrange(len(content))
    end = start + random.choice([1, 1, 4, 30])
    numbers = [each.span() for each in re.finditer(rb"-?\d[\d.eE+-]*", content[:2600])]
    first, last = random.choice(numbers)
    return random.choice(
        [
            *[content[:first] + random.choice(ODD_VALUES) + content[last:]] * 4,
            content[:start]
            + bytes([random.choice([0, 1, 2, 127, 255, random.randrange(256)])])
            + content[start + 1 :],
            content[:start] + content[end:],
            content[:end] + content[start:],
        ]
    )


@pytest.mark.parametrize("kind", FILES)
def test_a_mutated_file_is_refused_or_can_be_served(kind):
    random, n_served, n_cases = Random(0), 0, 120
    for _ in range(n_cases):
        try:
            model = load(mutate(FILES[kind], random))
        except InvalidInput:
            continue
        assert_serves(model)
        n_served += 1
    assert 0 < n_served < n_cases


@pytest.mark.parametrize("kind", FILES)
def test_a_truncated_file_is_refused(kind):
    content = FILES[kind].rstrip()
    # Cut just before its last line, a LightGBM file is as its command-line program writes it.
    complete = content.partition(b"pandas_categorical")[0].rstrip() if kind == "lightgbm" else None
    for length in {*range(0, len(content), 97), *range(len(content) - 90, len(content))}:
        if content[:length].rstrip() != complete:
            with pytest.raises(InvalidInput):
                load(content[:length])


def with_tree(**fields):
    document = example_trees()
    return document | {"trees": [document["trees"][0] | fields]}


def chain(depth, n_categories=0):
    """Return a list of one tree, in which each split has a leaf and the next split."""
    nodes = np.arange(2 * depth + 1)
    is_split = (nodes % 2 == 0) & (nodes < 2 * depth)
    tree = {name: [1] * len(nodes) for name in ("threshold", "value", "weight")} | {
        "feature": [0] * len(nodes)
    }
    tree["children_left"], tree["children_right"] = (
        np.where(is_split, nodes + step, -1).tolist() for step in (1, 2)
    )
    return example_trees() | {"features": [{"categories": list(range(n_categories))}], "trees": [tree]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_tree(children_left=[1, 0, -1, -1, -1]), "cycle"),
        (with_tree(children_right=[2, 3, -1, -1, -1]), "two parents"),
        (with_tree(children_right=[2, 5, -1, -1, -1]), "child does not exist"),
        (with_tree(children_right=[2, -1, -1, -1, -1]), "only one child"),
        (with_tree(feature=[2, 1, -1, -1, -1]), "feature that does not exist"),
        (with_tree(feature=[0.5, 1, -1, -1, -1]), "whole numbers"),
        (with_tree(categories_left={"1": [3]}), "only 3 categories"),
        (with_tree(value=[0, 0, None, 1, 1]), "not finite"),
        (with_tree(value=[0, 0]), "for each node"),
        (with_tree(weight=[1, 1, -1, 1, 1]), "negative"),
        (with_tree(output=1), "output that does not exist"),
        (with_tree(missing_right=[]), "Did you mean 'missing_left'"),
        (example_trees() | {"classes": ["a", "b", "c"]}, "link does not suit"),
        (example_trees() | {"classes": None, "link": "log", "base_score": [800]}, "overflows"),
        (example_trees() | {"precision": None}, "file.precision"),
        (chain(101), "deeper than 100"),
        (FILES["lightgbm"].replace(b"left_child=", b"left_child=0 ", 1), "`left_child` has"),
        (b"[" * 100_000, "not a valid model"),
        (b"{U\x01a" + b"[" * 100_000, "UBJSON is wrong"),
        (b"{U\x01a[$Z#L\x7f" + b"\xff" * 7, "too many values"),
        (b"{U\x01a[$d#L\x7f" + b"\xff" * 7, "ends too soon"),
        (pickle.dumps({}), "a pickle"),
        (gzip.compress(b"tree\n"), "compressed"),
        (b'{"name": "tree", "tree_info": []}', "dump_model"),
        (b'[{"nodeid": 0}]', "dump_model"),
        (b"income,outcome\n1,good\n", "no format"),
        (b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_refused_with_its_cause(content, message):
    with pytest.raises(InvalidInput, match=message):
        load(content, Settings(max_model_size=2**24 if len(content) > 100 else 2**20))


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (FILES["lightgbm"], {"max_trees": 2}),
        (FILES["lightgbm"], {"max_model_size": 2000}),
        (FILES["json"], {"max_columns": 2}),
        (FILES["json"], {"max_model_size": 5000}),
        (FILES["ubjson"], {"max_classes": 2}),
        (chain(100, n_categories=2000), {"max_model_size": 2**20}),  # 14 kB, but 200,000 branches
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_model_past_a_limit_is_refused(content, limit):
    assert_serves(load(content))
    with pytest.raises(InvalidInput, match=f"LEAFPATH_{next(iter(limit)).upper()}"):
        load(content, Settings(**limit))


def walks_safely(trees, n_categories):
    """Return whether a naive walk from the roots stays in bounds, and meets each node once."""
    met = []
    for tree, root in enumerate(trees.roots.tolist()):
        end, waiting = [*trees.roots[1:], trees.n_nodes][tree], [root]
        while waiting:
            if not 0 <= (node := waiting.pop()) < min(end, trees.n_nodes):
                return False
            met.append(node)
            feature, first, count, start = (
                int(each[node])
                for each in (trees.feature, trees.first_child, trees.n_children, trees.branch_start)
            )
            if not count:
                if (feature, start) != (-1, -1):
                    return False
                continue
            if not (
                0 <= feature < len(n_categories) and first > node and 0 <= trees.missing_child[node] < count
            ):
                return False
            length = int(n_categories[feature])
            branches = trees.branches[start : start + length] if start >= 0 else []
            if (
                len(branches) != length
                or any(each >= count for each in branches)
                or (start >= 0) != (length > 0)
            ):
                return False
            waiting += range(first, first + count)
    return sorted(met) == list(range(trees.n_nodes))


def test_validation_passes_only_trees_that_a_naive_walk_finds_safe():
    model, random, n_passed = load(FILES["lightgbm"]), np.random.default_rng(0), 0
    n_categories = count_categories(model.encoder)
    indices = "roots", "branches", "feature", "branch_start", "first_child", "n_children", "missing_child"
    for name in indices * 80:
        array = getattr(model.trees, name).copy()
        array[random.integers(len(array))] = np.array(
            random.choice([-2, -1, 0, 1, 2, 3, 9, 26, 27, 2**31 - 1])
        ).astype(array.dtype)
        trees = model.trees._replace(**{name: array})
        try:
            validate_ensemble(model.ensemble._replace(trees=trees), n_categories, 2)
        except InvalidTrees:
            continue
        assert walks_safely(trees, n_categories), name
        n_passed += 1
    assert n_passed > 50
