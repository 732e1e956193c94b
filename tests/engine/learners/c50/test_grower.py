"""The growing kernels, against plain versions of the published method."""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, product

import numpy as np
import pytest

from app.engine.control import Control
from app.engine.learners.c50.tree.grower import LevelGrower
from app.engine.learners.c50.tree.node_statistics import count_classes
from app.engine.learners.c50.tree.partition import MAX_FRACTIONS
from app.engine.learners.c50.tree.pruning import at_confidence, prune_locally
from app.engine.learners.c50.tree.splitter import TreeParams
from app.engine.tree.nodes import ALL_BRANCHES, MAX_DEPTH, empty_tree
from tests.engine.tables import random_table, table_of


def grow(data, features=None, group=True, min_cases=2.0, n_competitors=0):
    features = np.array(range(data.n_features) if features is None else features, np.int32)
    with ThreadPoolExecutor(1) as pool:
        settings = TreeParams(data.n_classes, min_cases, group, at_confidence(0.25))
        return LevelGrower(data, settings, pool, Control(1)).grow(
            data.weights, features, settings, n_competitors, Control(1)
        )


def information(weights):
    weights = np.array([weight for weight in weights if weight > 0])
    return -(weights * np.log(weights / weights.sum())).sum()


def gain_of(data, sides):
    def spread(rows):
        return information(np.bincount(data.target[rows].astype(int), data.weights[rows]))

    return spread(np.any(sides, axis=0)) - sum(map(spread, sides))


def threshold_split(data, column):
    known, values = ~np.isnan(column), np.unique(column[~np.isnan(column)])
    least = max(2, min(0.1 * data.weights[known].sum() / data.n_classes, 25))
    splits = [[column <= value, column > value] for value in values[:-1]]
    allowed = [sides for sides in splits if min(data.weights[side].sum() for side in sides) >= least]
    best = max(allowed, key=lambda sides: gain_of(data, sides))
    return gain_of(data, best) - math.log(len(values) - 1), best


def ratio_of(data, net_gain, sides):
    branches = [*sides, ~np.any(sides, axis=0)]
    return net_gain / information([data.weights[side].sum() for side in branches])


def grouped_split(data, column):
    sides = [column == code for code in np.unique(column[column >= 0])]
    n_categories, stages = len(sides), []
    while len(sides) >= 2:
        cost = 1.5 * (n_categories - len(sides)) * math.log(len(sides)) + 2 * (len(sides) - 2)
        stages.append((gain_of(data, sides) - cost, sides))
        pair = min(
            combinations(range(len(sides)), 2), key=lambda pair: gain_of(data, [sides[k] for k in pair])
        )
        sides = [side for k, side in enumerate(sides) if k not in pair] + [sides[pair[0]] | sides[pair[1]]]
    best = max(stages, key=lambda stage: stage[0] / information([data.weights[s].sum() for s in stage[1]]))
    if best[0] <= 0 and n_categories <= 4:  # it is tried all the same
        return gain_of(data, stages[0][1]) / 1000 / (n_categories - 1), stages[0][1]
    return best


@pytest.mark.parametrize("n_classes", [2, 3, 7])
@pytest.mark.parametrize("seed", range(6))
def test_each_features_split_is_the_one_that_trying_everything_finds(seed, n_classes):
    data = random_table(seed, n_classes, n_rows=300)
    for feature, column in enumerate(data.columns):
        categorical = data.n_categories[feature] > 0
        missing = column < 0 if categorical else np.isnan(column)
        by_value = (grouped_split if categorical else threshold_split)(data, column)
        by_missingness = gain_of(data, [~missing, missing]) - 4, [~missing, missing]
        net_gain, sides = max(by_value, by_missingness, key=lambda split: split[0])
        root = grow(data, [feature]).ranked[0].candidates[0]
        if net_gain <= 0:
            assert root["n_children"] == 0
            continue
        assert root["n_children"] == len(sides)
        assert root["gain"] == pytest.approx(gain_of(data, sides) / data.weights.sum() / math.log(2))
        assert root["ratio"] == pytest.approx(ratio_of(data, net_gain, sides))
        if root["missing_child"] == ALL_BRANCHES and not categorical:
            assert np.array_equal(column < root["threshold"], sides[0])


def test_a_high_ratio_does_not_win_with_less_than_the_average_gain():
    target = np.arange(400) % 2
    sliver = np.where(np.arange(400) < 60, target, 0)
    broad = np.where(np.arange(400) % 16 < 3, 1 - target, target) * 4 + np.arange(400) // 100
    data = table_of([sliver, broad], target, 2, [2, 8])
    winner, competitor = (splits.candidates[0] for splits in grow(data, group=False, n_competitors=1).ranked)
    assert (winner["feature"], competitor["feature"]) == (1, 0)
    assert competitor["ratio"] > winner["ratio"]


def test_rows_without_the_value_are_shared_as_the_others_are():
    data = table_of([[0] * 30 + [1] * 10 + [np.nan] * 8], [0] * 30 + [1] * 10 + [0, 1] * 4, 2)
    tree, fractional_cases, _ = grow(data)
    assert tree.missing_child[0] == ALL_BRANCHES
    assert count_classes(tree, fractional_cases, data)[1:3].tolist() == [[33, 3], [1, 11]]


def test_many_missing_values_lose_no_weight_and_cut_no_row_into_too_many_fractional_cases():
    data = random_table(0, 5, n_rows=5000, missing=0.5)
    _, fractional_cases, _ = grow(data)
    assert np.bincount(fractional_cases.row, fractional_cases.weight) == pytest.approx(data.weights)
    assert MAX_FRACTIONS / 2 < np.bincount(fractional_cases.row).max() <= MAX_FRACTIONS


def test_similar_categories_share_a_child_and_absent_ones_join_the_heaviest():
    codes = np.repeat([0, 1, 2, 3, 4, 5], [20, 50, 20, 20, 50, 20])
    data = table_of([codes], np.array([0, 1, 2, 0, 1, 2])[codes], 3, [7])
    children = grow(data).tree.branches[:7]
    assert children[:3].tolist() == children[3:6].tolist()
    assert children[0] != children[1]
    assert children[6] == children[1]
    assert grow(data, group=False).tree.n_children[0] == 6


@pytest.mark.parametrize("confidence", [0.01, 0.25, 0.5])
def test_growing_stops_only_where_pruning_would_undo_any_split(confidence):
    stump, level = empty_tree(3, 2, 0), at_confidence(confidence)
    stump.n_children[:], stump.first_child[:] = [2, 0, 0], 1
    settings, n_stopped = TreeParams(2, 2.0, True, level), 0
    for common, rare in product([3, 8, 30], [1, 2, 3]):
        target = [0] * common + [1] * rare
        data = table_of([np.arange(len(target)) >= min(common, len(target) - 2)], target, 2)
        with ThreadPoolExecutor(1) as pool:
            grower = LevelGrower(data, settings, pool, Control(1))
            tree = grower.grow(data.weights, np.int32([0]), settings, 0, Control(1)).tree
        if tree.n_nodes == 1:
            n_stopped += 1
            for side in product(range(common + 1), range(rare + 1)):
                cases = np.array([(common, rare), side, np.subtract((common, rare), side)], float)
                assert cases.sum(axis=1).min() < 2 or not prune_locally(stump, cases, level)[0]
    assert n_stopped


def test_a_chain_stops_at_the_greatest_depth():
    values = np.arange(9000)
    assert grow(table_of([values], values // 30 % 2, 2)).tree.depths().max() == MAX_DEPTH


@pytest.mark.parametrize("group", [True, False])
def test_a_split_on_very_many_categories_has_at_most_255_children(group):
    codes = np.repeat(np.arange(600), 30)
    tree, fractional_cases, _ = grow(data := table_of([codes], codes % 20, 20, [600]), group=group)
    assert tree.n_children[0] == (20 if group else 255)
    counts = count_classes(tree, fractional_cases, data)[tree.n_children == 0]
    assert counts.max(axis=1).sum() == data.n_rows
