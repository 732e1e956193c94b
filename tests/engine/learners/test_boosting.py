"""Tests of gradient boosting in the engine, against a slow and plain version of each step."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from app.engine.control import Control, Stopped
from app.engine.explain.scorecard import make_scorecard, weigh_bins
from app.engine.inference.additive import AdditivePredictor
from app.engine.learners.boosting import booster, early_stopping
from app.engine.learners.boosting.config import BoostingConfig, default_config
from app.engine.learners.boosting.fit import fit_boosting
from app.engine.tree.concatenation import slice_trees
from tests.engine.tables import assert_same_trees, random_table, rows_by_node, table_of

ONE_THREAD = Control(threads=1)


def fit(data, seed=0, control=ONE_THREAD, **given):
    return fit_boosting(
        data, default_config(data.n_rows, data.n_features, data.n_classes, **given), seed, control
    )


def predict(fitted, data):
    return AdditivePredictor(fitted.ensemble, data.n_categories).predict(data.matrix())


def each_tree(ensemble, matrix):
    """Yield each tree with the rows that reach each of its nodes."""
    for number in range(ensemble.trees.n_trees):
        tree = slice_trees(ensemble.trees, number, number + 1)
        yield tree, rows_by_node(tree, matrix)


def derivatives(data, raw):
    """Return the gradients and hessians, each as [row, output]."""
    weights = (data.weights / data.weights.mean())[:, None]
    if not data.n_classes:
        return weights * (raw - data.target[:, None]), weights
    is_class = data.target[:, None] == np.arange(data.n_classes)[-raw.shape[1] :]
    chances = expit(raw) if data.n_classes == 2 else softmax(raw, axis=1)
    return weights * (chances - is_class), weights * chances * (1 - chances)


class NaiveSplitter:
    def __init__(self, data, gradients, hessians, l2):
        self.data, self.gradients, self.hessians, self.l2 = data, gradients, hessians, l2

    def value(self, rows):
        return -self.gradients[rows].sum() / (self.hessians[rows].sum() + self.l2)

    def gain(self, rows, is_left):
        def fall(part):
            return -self.value(part) * self.gradients[part].sum()

        is_allowed = min(self.hessians[rows[side]].sum() for side in (is_left, ~is_left)) >= (
            self.hessians[rows].mean() / 2
        )
        return max(fall(rows[is_left]) + fall(rows[~is_left]) - fall(rows), 0) if is_allowed else 0

    def score(self, rows, feature, is_left):
        values = self.data.columns[feature]
        if self.data.n_categories[feature]:
            handicap = np.sqrt(2 / np.pi) * (np.sqrt(max(len(set(values[rows])) - 1, 1)) - 1)
        else:
            handicap = 0.075 * np.log2(len(set(values[~np.isnan(values)])) - 1)
        dispersion = np.square(self.gradients).sum() / self.hessians.sum()
        return np.sqrt(self.gain(rows, is_left) / dispersion) - handicap

    def sides(self, rows, feature):
        values, gradients, hessians = (
            self.data.columns[feature][rows],
            self.gradients[rows],
            self.hessians[rows],
        )
        if self.data.n_categories[feature]:
            excess = gradients - hessians * gradients.sum() / hessians.sum()
            order = sorted(
                set(values), key=lambda c: excess[values == c].sum() / (hessians[values == c].sum() + 3)
            )
            return [np.isin(values, order[:end]) for end in range(1, len(order))]
        below = [values <= cut for cut in np.unique(values[~np.isnan(values)])]
        return below + [side | np.isnan(values) for side in below]

    def best_score(self, rows):
        features = range(self.data.n_features)
        return max([0, *(self.score(rows, f, side) for f in features for side in self.sides(rows, f))])


@pytest.mark.parametrize(("n_classes", "l2"), [(0, 0.0), (0, 3.0), (2, 1.0), (3, 0.5)])
def test_each_split_and_value_is_that_of_a_naive_grower(n_classes, l2):
    data, config = random_table(n_classes, n_classes, 90), BoostingConfig(2, 0.5, max_leaves=6, l2=l2)
    ensemble = fit_boosting(data, config, 0, ONE_THREAD).ensemble
    raw = np.tile(ensemble.base_score, (data.n_rows, 1))
    assert derivatives(data, raw)[0].sum(axis=0) == pytest.approx(0, abs=1e-9)
    for output, (tree, rows) in zip(ensemble.tree_output, each_tree(ensemble, data.matrix()), strict=True):
        if output == 0:
            gradients, hessians = derivatives(data, raw)
        naive = NaiveSplitter(data, gradients[:, output], hessians[:, output], l2)
        best, leaves = [naive.best_score(each) for each in rows], {0}
        assert tree.n_leaves == 6
        for node in sorted(np.flatnonzero(tree.n_children), key=tree.first_child.item):
            left = tree.first_child[node]
            is_left = np.isin(rows[node], rows[left])
            score = naive.score(rows[node], tree.feature[node], is_left)
            assert score == pytest.approx(max(best[leaf] for leaf in leaves), rel=1e-4)
            gain = naive.gain(rows[node], is_left) * data.weights.mean()
            assert tree.gains()[node] * tree.weight[node] == pytest.approx(gain, rel=1e-3)
            leaves ^= {node, left, left + 1}
        for leaf in leaves:
            assert tree.value[leaf, 0] == pytest.approx(0.5 * naive.value(rows[leaf]), abs=1e-5)
            raw[rows[leaf], output] += tree.value[leaf, 0]


def test_random_strength_chooses_among_features_that_are_about_as_good():
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 500))
    data = table_of([signal, signal, noise], signal, 0)

    def used(strength):
        config = BoostingConfig(20, 0.01, max_leaves=2, random_strength=strength)
        trees = fit_boosting(data, config, 0, ONE_THREAD).ensemble.trees
        return set(trees.feature[trees.roots])

    assert (used(0), used(1.5)) == ({0}, {0, 1})


def wide_table(n_classes, n_rows=5000):
    """Return 20 columns, among them one of 60 categories and one of 300."""
    data, random = random_table(1, n_classes, n_rows), np.random.default_rng(0)
    many = [np.where(random.random(n_rows) < 0.1, -1, random.integers(0, size, n_rows)) for size in (60, 300)]
    many = [np.where(data.target > 0.5, codes // 2, codes).astype(np.int32) for codes in many]
    return replace(
        data,
        columns=[*data.columns, *many, *random.normal(size=(13, n_rows))],
        n_categories=np.array([*data.n_categories, 60, 300, *[0] * 13], np.int32),
    )


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_any_number_of_threads_gives_the_same_bytes(n_classes):
    data = wide_table(n_classes)
    first, *others = (fit(data, 7, Control(threads), n_trees=8).ensemble for threads in (1, 2, 5))
    for other in others:
        assert_same_trees(first.trees, other.trees)
    assert fit(data, 8, n_trees=8).ensemble.trees.value.tobytes() != first.trees.value.tobytes()


def test_early_stopping_does_not_depend_on_threads_and_reports_its_progress():
    data, progress = random_table(0, 2, 300), []
    first, second = fit(data), fit(data, control=Control(3, progress.append))
    assert_same_trees(first.ensemble.trees, second.ensemble.trees)
    assert first.validation.losses == second.validation.losses
    assert progress == sorted(progress) and progress[-1] == pytest.approx(1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_nodes_count_all_training_rows_as_new_ones_would_be_sent(n_classes):
    data = wide_table(n_classes, 700)
    ensemble = fit(data, n_trees=2, max_features=20).ensemble
    assert {5, 6} <= set(ensemble.trees.feature)
    for tree, rows in each_tree(ensemble, data.matrix()):
        assert tree.samples.tolist() == list(map(len, rows))
        assert tree.weight == pytest.approx([data.weights[each].sum() for each in rows])
        weighted, is_split = tree.weight * tree.value[:, 0], tree.n_children > 0
        assert tree.sum_children(weighted)[is_split] == pytest.approx(weighted[is_split])


def test_the_trees_score_the_rows_as_the_booster_did():
    data = random_table(0, 0, 4500)
    fitted = fit(data, n_trees=20, max_leaves=256, min_samples_leaf=2)
    assert fitted.ensemble.trees.n_leaves > 20 * 200
    error = np.average(np.square(predict(fitted, data)[:, 0] - data.target), weights=data.weights)
    assert fitted.training_losses[20] == pytest.approx(error, rel=1e-5)


def test_leaves_keep_their_rows_and_depth_whatever_the_weights():
    data = random_table(0, 2, 400)
    weights = np.random.default_rng(0).lognormal(0, 2, 400)
    weights[np.nanargmax(data.columns[0])] = 2 * weights.sum()
    trees = fit(replace(data, weights=weights), n_trees=30, min_samples_leaf=25, max_depth=3).ensemble.trees
    assert (trees.samples.min() >= 25, trees.depths().max()) == (True, 3)
    assert trees.n_children[trees.roots].mean() > 1.8


@pytest.mark.parametrize(("n_classes", "max_depth"), [(0, 9), (2, 9), (2, 1)])
@pytest.mark.parametrize("directions", [(1, -1, 1), (-1, 1, 0)])
def test_no_row_moves_against_a_constraint(n_classes, max_depth, directions):
    data = replace(random_table(3, n_classes, 300), monotone=np.array([*directions, 0, 0], np.int32))
    ensemble = fit(data, n_trees=40, min_samples_leaf=1, max_depth=max_depth).ensemble
    for feature in np.flatnonzero(directions):
        grid = np.unique(data.columns[feature])[:-1]
        matrix = np.repeat(data.matrix(slice(40)), len(grid), axis=0)
        matrix[:, feature] = np.tile(grid, 40)
        steps = np.diff(AdditivePredictor(ensemble, data.n_categories).predict(matrix)[:, -1].reshape(40, -1))
        assert (steps * directions[feature] >= 0).all()
        assert steps.any() or (feature, directions[feature]) != (0, 1)


def postal_codes(effect, n_rows=16_000):
    random = np.random.default_rng(0)
    income, codes = random.normal(size=n_rows), random.integers(0, 800, n_rows)
    risk = expit(-2 - income + random.normal(0, effect, 800)[codes])
    return table_of([income, codes], random.random(n_rows) < risk, 2, [0, 800]), risk


@pytest.mark.parametrize(("effect", "most"), [(0, 1.5), (1, 0.8)])
def test_800_postal_codes_help_if_they_matter_and_do_little_harm_if_not(effect, most):
    data, risk = postal_codes(effect)
    without = replace(data, columns=data.columns[:1], n_categories=data.n_categories[:1])

    def error(table):
        scores = predict(fit(table.subset(slice(8000))), table.subset(slice(8000, None)))
        return np.square(scores[:, 1] - risk[8000:]).mean()

    assert error(data) < most * error(without)


def test_the_branches_of_many_categories_are_limited(monkeypatch):
    monkeypatch.setattr(booster, "MAX_BRANCHES", 8000)
    trees = fit(postal_codes(1, 4000)[0], n_trees=50, max_leaves=2).ensemble.trees
    assert 0 < len(trees.branches) <= 8000


def test_copies_of_a_row_validate_together():
    data = random_table(0, 2, 150)
    noise = replace(data, target=np.random.default_rng(0).permutation(data.target))
    rows = np.arange(150).repeat(5)
    validation = fit(replace(noise.subset(rows), groups=rows.astype(np.int32))).validation
    assert (
        min(validation.losses.values()) > 0.65 > 0.3 > min(fit(noise.subset(rows)).validation.losses.values())
    )


def test_a_large_table_keeps_its_pilot_run_which_is_what_a_new_run_would_find(monkeypatch):
    monkeypatch.setattr(early_stopping, "_MANY_ROWS", 300)
    data = random_table(0, 2, 300)
    fitted = fit(data)
    again = fit(data, learning_rate=0.2, max_leaves=fitted.config.max_leaves)
    assert (fitted.config, fitted.validation.losses) == (again.config, again.validation.losses)


def test_one_group_cannot_stop_early():
    fitted = fit(replace(random_table(0, 2), groups=np.zeros(120, np.int32)))
    assert (fitted.validation, fitted.config.n_trees) == (None, 100)


@pytest.mark.parametrize(
    ("columns", "target", "n_classes", "n_categories"),
    [
        ([[1, 2]], [0, 1], 2, None),
        ([[1]], [5], 0, None),
        ([[np.nan] * 9, [3] * 9], [0, 1, 2] * 3, 3, None),
        ([range(99)], [7] * 99, 0, None),
        ([range(99)], [0] * 98 + [1], 2, None),
        ([range(40)], [0, 1] * 20, 2, [40]),
        ([[-1] * 40], [0, 1] * 20, 2, [40]),
        ([[-1.7e308, 1.7e308] * 20], [-1e100, 1e100] * 20, 0, None),
    ],
)
@pytest.mark.parametrize("given", [{}, {"max_depth": 1}, {"l2": 0.0, "learning_rate": 1.0, "n_trees": 60}])
def test_odd_tables_give_finite_models(columns, target, n_classes, n_categories, given):
    data = table_of(columns, target, n_classes, n_categories)
    fitted = fit(data, **given)
    assert np.isfinite(predict(fitted, data)).all() and np.isfinite(fitted.ensemble.trees.impurity).all()


@pytest.mark.parametrize(("offset", "unit"), [(1e12, 1.0), (0, 1e-20)])
def test_a_regression_does_not_depend_on_the_unit_of_its_target(offset, unit):
    data = random_table(0, 0, 300)
    data = replace(data, target=np.round(data.target * 8) / 8)
    moved = predict(fit(replace(data, target=offset + unit * data.target), n_trees=5), data)
    assert (moved - offset) / unit == pytest.approx(predict(fit(data, n_trees=5), data), abs=2e-3)


def test_a_stop_ends_the_kernel_and_its_helpers():
    def stop_once_growing(fraction):
        if fraction > 0.05:
            control.stop()

    control = Control(3, stop_once_growing)
    with pytest.raises(Stopped):
        fit(wide_table(2), control=control, n_trees=5000)


def test_a_scorecard_has_few_bins_of_enough_rows_and_adds_up():
    data = wide_table(2)
    ensemble = fit(data, max_depth=1, max_bins=5, min_samples_leaf=300).ensemble
    card = make_scorecard(ensemble, data.n_categories)
    bins = [each.find_bins(data.columns[each.feature]) for each in card.features]
    assert {0, 2, 3, 4, 5, 6} <= {each.feature for each in card.features} and len(card.features) < 16
    assert max(len(each.values) for each in card.features) == 6
    assert all(
        np.bincount(own)[: len(each.values) - 1].min() >= 300
        for own, each in zip(bins, card.features, strict=True)
        if each.feature < 5
    )
    total = card.base + sum(each.values[own] for own, each in zip(bins, card.features, strict=True))
    raw = AdditivePredictor(ensemble, data.n_categories).predict_raw(data.matrix())[:, -1]
    assert total == pytest.approx(raw, abs=1e-12)
    assert weigh_bins(ensemble, data)[:, 1].sum() == pytest.approx(len(bins) * data.weights @ data.target)


@pytest.mark.parametrize(("n_missing", "has_own_points"), [(5, False), (50, True)])
def test_a_few_missing_values_get_the_points_of_the_median(n_missing, has_own_points):
    values = np.append(np.linspace(-3, 3, 1001), [np.nan] * n_missing)
    data = table_of([values], np.random.default_rng(0).logistic(size=len(values)) < values, 2)
    scores = predict(fit(data, max_depth=1), data)[:, 1]
    assert (scores[-1] != scores[500]) == has_own_points


def count_scorecard_bins(data):
    card = make_scorecard(fit(data, max_depth=1, n_trees=200).ensemble, data.n_categories)
    return {each.feature: len(each.values) - 1 for each in card.features}


def test_large_groups_discount_only_the_features_that_their_rows_share():
    random = np.random.default_rng(0)
    branch, debt = random.integers(0, 20, 4000), random.normal(size=4000)
    risk = debt / 2 + random.normal(size=20)[branch]
    data = table_of([debt, random.normal(size=20)[branch]], random.logistic(size=4000) < risk, 2)
    apart, grouped = (count_scorecard_bins(replace(data, groups=each)) for each in (None, branch))
    assert apart.keys() == {0, 1} and grouped.keys() == {0}
    assert grouped[0] >= apart[0] - 1 > 2


def test_copies_give_a_scorecard_no_more_bins():
    data, rows = random_table(0, 2, 400), np.arange(400, dtype=np.int32).repeat(8)
    copied = count_scorecard_bins(replace(data.subset(rows), groups=rows))
    assert sum(copied.values()) <= sum(count_scorecard_bins(data).values())


@pytest.mark.parametrize("rare_class", [0, 1])
@pytest.mark.parametrize(("n_rare", "n_validated"), [(60, 60), (300, 120), (5000, 1000)])
def test_early_stopping_validates_on_enough_rows_of_a_rare_class(rare_class, n_rare, n_validated):
    is_rare = np.arange(40_000) < n_rare
    data = table_of([np.random.default_rng(0).normal(size=40_000) + is_rare], is_rare == rare_class, 2)
    assert is_rare[fit(data).validation.rows].sum() == n_validated
