"""Cases that other tree tools have got wrong."""

import math

import numpy as np
import pytest

from tests.api import notice_codes

ALGORITHMS = ["cart", "random_forest"]


def train(api, x, y, name="x", **request):
    """Train a model on 30 copies of each pair of `x` and `y`."""
    return api.train({name: list(x) * 30, "y": list(y) * 30}, holdout=None, **request)


def explain(api, model, *values):
    [name] = model["features"]
    return [row["paths"][0] for row in api.predict(model, [{name: value} for value in values])]


def test_names_that_look_like_formats_stay_text(api):
    classes, name = ["100%", '%b, "%s"'], "rate %d"
    model = train(api, ["%a", "%s"], classes, name=name, algorithm="random_forest")
    [answer] = api.predict(model, [{name: "%a"}], explain=["paths", "contributions"])
    assert answer["probabilities"] == {classes[0]: 1, classes[1]: 0}
    assert answer["votes"] == {classes[0]: 100, classes[1]: 0}
    assert [path["rule"] for path in answer["paths"]] == ["rate %d is %a"] * 3
    assert answer["paths"][0]["steps"][0]["observed"] == "%a"


def test_a_prediction_has_the_documented_shape(api):
    model = train(api, [12, 13, 13, 13], ["low", "high", "high", "low"], name="education.num")
    shares = {"high": 2 / 3, "low": 1 / 3}
    step = {"feature": "education.num", "operator": ">=", "threshold": 12.5, "observed": 13, "samples": 90}
    path = {
        "tree": 0,
        "leaf": 2,
        "weight": 1.0,
        "samples": 90,
        "rule": "education.num >= 12.5",
        "steps": [step],
    }
    outcome = {"prediction": "high", "probabilities": shares}

    assert api.post_rows(model, [{"education.num": 13}]).json() == {
        "model_id": model["id"],
        "predictions": [{**outcome, "notices": [], "paths": [path | outcome]}],
    }


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "pair",
    [(99999999, 100000000), (1, 1 + 1e-9), (0.1, math.nextafter(0.1, 1)), (1e-300, 2e-300), (-1e300, 1e300)],
)
def test_neighbouring_values_are_split_and_the_path_is_true_as_printed(api, algorithm, pair):
    model = train(api, pair, "ab", algorithm=algorithm)
    threshold = explain(api, model, pair[0])[0]["steps"][0]["threshold"]
    values = [pair[0], math.nextafter(threshold, -math.inf), threshold, pair[1]]
    paths = explain(api, model, *values)

    assert [path["prediction"] for path in paths] == ["a", "a", "b", "b"]
    assert [path["steps"][0]["observed"] for path in paths] == values
    assert [path["rule"] for path in paths] == [f"x < {threshold}"] * 2 + [f"x >= {threshold}"] * 2


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_rescaling_a_column_changes_no_partition(api, algorithm):
    rng = np.random.default_rng(0)
    x = rng.random(400)
    y = np.where(rng.random(400) < x, "a", "b")
    models = [api.train({"x": x * scale, "y": y}, algorithm=algorithm) for scale in (1, 1e-12, 1e12)]
    first, *others = ([node["class_counts"] for node in api.nodes(model)] for model in models)
    assert len(first) > 1 and others == [first, first]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("value", [1, "yes"])
def test_a_column_of_one_value_or_none_splits_on_being_missing(api, algorithm, value):
    model = train(api, [value, None], "ab", algorithm=algorithm)
    present, missing = explain(api, model, value, None)

    assert (present["prediction"], present["rule"]) == ("a", "x is present")
    assert (missing["prediction"], missing["rule"]) == ("b", "x is missing")
    assert [{**step, "samples": 0} for step in missing["steps"]] == [
        {"feature": "x", "operator": "is_missing", "observed": None, "samples": 0, "as_missing": True}
    ]


def test_a_missing_value_that_training_never_saw_goes_with_most_rows(api):
    [path] = explain(api, train(api, [1, 9, 9], "abb"), None)
    assert (path["prediction"], path["rule"]) == ("b", "(x >= 5 or missing)")


def test_repeated_conditions_merge_into_a_range(api):
    [path] = explain(api, train(api, [25, 35, 55], "aba", name="age"), 40)
    assert (len(path["steps"]), path["rule"]) == (2, "30 <= age < 45")


def test_dates_are_shown_as_dates(api):
    model = train(api, ["2024-01-01", "2024-01-04"], "ab", features=["x"])
    before, after = explain(api, model, "2024-01-02T23:00:00", "2024-01-03")

    assert (before["rule"], after["rule"]) == ("x < 2024-01-03", "x >= 2024-01-03")
    assert (after["steps"][0]["threshold"], after["steps"][0]["observed"]) == ("2024-01-03", "2024-01-03")


def test_categories_coded_as_numbers_are_shown_as_coded(api):
    dataset = api.upload({"x": [10, 20, 30] * 30, "y": list("aba") * 30}, types={"x": "categorical"})
    paths = explain(api, api.train(dataset), 10, 10.0, "10")

    assert paths == [paths[0]] * 3
    assert (paths[0]["steps"][0]["values"], paths[0]["rule"]) == (["10", "30"], "x in {10, 30}")


def test_codes_come_back_digit_for_digit(api):
    model = train(api, ["01234", "1234567890123456789", "1234567890123456788"], "abc")
    paths = explain(api, model, "01234", 1234567890123456789)
    assert [path["rule"] for path in paths] == ["x is 01234", "x is 1234567890123456789"]


def test_odd_names_and_categories_stay_text(api):
    name, categories = 'size, "net" <b>', ["=1+1", "a, b", "[é]", "missing", "this and that"]
    paths = explain(api, train(api, categories, "abcde", name=name), *categories)

    assert [path["steps"][-1]["values"] for path in paths] == [[category] for category in categories]
    assert {step["feature"] for path in paths for step in path["steps"]} == {name}
    assert [path["rule"].removeprefix('"size, \\"net\\" <b>" is ') for path in paths] == [
        *("=1+1", '"a, b"', "[é]", '"missing"', '"this and that"')
    ]


def test_an_unseen_category_or_a_far_number_gets_a_notice_on_its_own_row(api):
    model = api.train({"job": list("aab") * 30, "age": [20, 30] * 45, "y": list("xxy") * 30})
    usual = {"job": "b", "age": 25}
    first, unseen, far = api.predict(model, [usual, {**usual, "job": "pilot"}, {**usual, "age": 99}])

    assert [first] == api.predict(model, [usual]) and first["notices"] == []
    assert (notice_codes(unseen), notice_codes(far)) == (
        {("unseen_category", "job")},
        {("out_of_range", "age")},
    )
    assert unseen["paths"][0]["rule"] == "(job is a or unseen)"


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_data_that_grows_a_long_chain_stops_at_the_greatest_depth(api, algorithm):
    params = {"max_depth": 100, "min_samples_split": 2}
    params |= {"cp": 0} if algorithm == "cart" else {"replace": False, "sample_fraction": 1, "n_trees": 2}
    columns = {"x": np.arange(1000) + 0.5, "y": ["a", "b"] * 500}
    if algorithm == "random_forest":
        columns = {name: column[:250] for name, column in columns.items()}
    model = api.train(columns, algorithm=algorithm, holdout=None, params=params)

    depth = max(len(path["steps"]) for path in explain(api, model, *columns["x"].tolist()))
    assert depth == (99 if algorithm == "cart" else 100)  # the last split saves no error, so CART prunes it


def test_a_path_of_any_length_is_whole(api):
    names = [letter * 900 for letter in "abcdefghijklmnopqrstuvwxyz"]
    [path] = explain(api, train(api, names, ["low", "high"] * 13), names[0])
    assert path["steps"][0]["values"] == names[::2]
    assert path["rule"] == f"x in {{{', '.join(names[::2])}}}"
