"""Tests of a decision's reasons, against brute-force Shapley values."""

import math
from itertools import combinations

import pytest

from app.lending.policy.reasons import Format1ReasonCodes, ReasonCodes
from app.lending.policy.schemas import Materiality, ReasonCode
from tests.api import notice_codes
from tests.lending.lending import RISKY, SAFE

NEVER_APPROVE = {"approve_below": 0, "decline_from": 0}
EVERY_REASON = {"min_contribution": 0, "min_share": 0}
LOW_INCOME = {"code": "R1", "text": "Income is too low", "features": ["income"]}


def nest(nodes):
    """Return the root, with each node's `children` filled in."""
    for node in nodes:
        node["children"] = [each for each in nodes if each["parent"] == node["id"]]
    return nodes[0]


def expected_risk(node, row, known):
    """Return a tree's risk if only the `known` features are set, and the rest follow the training rows."""
    if not (children := node["children"]):
        return node["probabilities"]["1"]
    if children[0]["condition"]["feature"] in known:
        [taken] = [each for each in children if holds(each["condition"], row)]
        return expected_risk(taken, row, known)
    return sum(each["weight"] * expected_risk(each, row, known) for each in children) / node["weight"]


def holds(condition, row):
    value, operator = row[condition["feature"]], condition["operator"]
    if value is None:
        return condition["takes_missing"]
    if "threshold" in condition:
        return (value < condition["threshold"]) == (operator == "<")
    return value in condition["values"] if operator == "in" else operator == "is_present"


def brute_force_shapley(trees, row, features):
    n = len(features)
    subsets = [frozenset(each) for size in range(n + 1) for each in combinations(features, size)]
    worth = {known: sum(expected_risk(root, row, known) for root in trees) / len(trees) for known in subsets}
    return {
        feature: sum(
            (worth[known | {feature}] - worth[known]) / (n * math.comb(n - 1, len(known)))
            for known in subsets
            if feature not in known
        )
        for feature in features
    }


def test_reasons_on_hmeq_agree_with_a_brute_force_oracle(api, lender, hmeq, hmeq_rows):
    features = ["LOAN", "JOB", "DEROG", "DELINQ", "CLAGE", "NINQ", "DEBTINC"]
    groups = {name: [name] for name in features if name not in ("DEROG", "DELINQ")} | {
        "past": ["DEROG", "DELINQ"]
    }
    params = {"n_trees": 4, "max_depth": 4}
    model = api.train(hmeq, target="BAD", algorithm="random_forest", features=features, params=params)
    trees = [nest(api.nodes(model, tree)) for tree in range(4)]
    past = {"code": "past", "text": "Past credit", "features": groups["past"]}
    lender.deploy(model, bad_class=1, policy=NEVER_APPROVE, reasons=[past], materiality=EVERY_REASON)
    lengths = set()
    for row in hmeq_rows[::100]:
        values = brute_force_shapley(trees, row, features)
        totals = {code: sum(values[name] for name in names) for code, names in groups.items()}
        adverse = sorted((code for code in totals if totals[code] > 1e-12), key=lambda code: -totals[code])
        reasons = lender.decide(row)["reasons"]
        assert [(each["code"], each["features"]) for each in reasons] == [
            (code, groups[code]) for code in adverse[:4]
        ]
        assert [each["contribution"] for each in reasons] == pytest.approx(
            [totals[code] for code in adverse[:4]]
        )
        lengths.add(len(adverse))
    assert min(lengths) < 3 and max(lengths) > 4


@pytest.mark.parametrize(
    "training",
    [
        {},
        {"costs": {"bad": {"good": 3}}},
        {"algorithm": "c50"},
        {"algorithm": "random_forest", "params": {"n_trees": 3, "replace": False, "sample_fraction": 1}},
    ],
)
def test_class_weights_do_not_shift_the_average_applicant(api, lender, training):
    data = {"debt": [0] * 900 + [1] * 100, "y": ["good"] * 880 + ["bad"] * 80 + ["good"] * 40}
    lender.deploy(api.train(data, class_weight="balanced", holdout=None, **training))
    safe, risky = lender.decide({"debt": 0}), lender.decide({"debt": 1})
    average = 0.9 * safe["raw_probability"] + 0.1 * risky["raw_probability"]
    assert risky["reasons"][0]["contribution"] == pytest.approx(risky["raw_probability"] - average)
    assert lender.replay(risky)["matches"]


def test_a_missing_value_that_c50_splits_by_class_weights_is_explained_as_it_is_scored(api, lender):
    data = {"debt": [0] * 900 + [1] * 100, "y": ["good"] * 880 + ["bad"] * 80 + ["good"] * 40}
    model = api.train(data, algorithm="c50", class_weight="balanced", holdout=None)
    lender.deploy(model, policy=NEVER_APPROVE)
    safe, risky, missing = (lender.decide({"debt": debt}) for debt in (0, 1, None))
    average = 0.9 * safe["raw_probability"] + 0.1 * risky["raw_probability"]
    assert missing["raw_probability"] > average + 0.1
    assert [(each["text"], each["contribution"]) for each in missing["reasons"]] == [
        ("No value was given for debt", pytest.approx(missing["raw_probability"] - average))
    ]


def texts(decision):
    return {reason["code"]: reason["text"] for reason in decision["reasons"]}


def test_only_a_referral_or_a_decline_has_reasons(lender, forest):
    assert lender.deploy(forest).decide(SAFE | {"job": "temp"})["reasons"] == []
    referral = lender.deploy(forest, policy={"approve_below": 0, "decline_from": 1}).decide(
        SAFE | {"job": "temp"}
    )
    assert (referral["outcome"], texts(referral)) == (
        "refer",
        {"job": "The value of job counted against the application"},
    )


def test_a_decline_with_no_adverse_factor_is_not_padded(lender, forest):
    decision = lender.deploy(forest, policy=NEVER_APPROVE).decide(SAFE)
    assert (decision["outcome"], decision["reasons"]) == ("decline", [])
    assert notice_codes(decision) == {("no_adverse_factor", "reasons")}
    assert ("average_not_approved", "policy") in notice_codes(lender.version)


def test_a_missing_income_is_never_worded_as_a_low_one(lender, forest):
    missing = RISKY | {"income": None}
    assert texts(lender.deploy(forest, reasons=[LOW_INCOME]).decide(RISKY))["R1"] == "Income is too low"
    assert texts(lender.decide(missing))["R1"] == "No value was given for income"
    lender.deploy(forest, reasons=[LOW_INCOME | {"missing_text": "No income was stated"}])
    assert (
        texts(lender.decide(missing))["R1"]
        == texts(lender.decide(RISKY | {"income": "n/a"}))["R1"]
        == "No income was stated"
    )


def test_a_reason_code_may_be_a_number(lender, forest):
    lender.deploy(forest, reasons=[LOW_INCOME | {"code": 14}])
    assert texts(lender.decide(RISKY))["14"] == "Income is too low"


def test_a_code_of_several_features_words_what_counted_most(lender, forest):
    group = LOW_INCOME | {"features": ["debt", "income"], "missing_text": "Finances are incomplete"}
    lender.deploy(forest, reasons=[group], policy=NEVER_APPROVE)
    assert texts(lender.decide(RISKY))["R1"] == "Income is too low"
    assert texts(lender.decide(RISKY | {"income": None, "debt": 0.5}))["R1"] == "Finances are incomplete"
    assert texts(lender.decide(RISKY | {"debt": None}))["R1"] == "Income is too low"


@pytest.mark.parametrize(
    ("contributions", "materiality", "expected"),
    [
        ([0.06, 0.005, 0.0049, -0.1], {}, "ab"),
        ([0.001, 0.0009, 0, 0], {}, "a"),
        ([0.02, 0.4, 0.019, 0.1], {}, "bda"),
        ([0.06, 0.005, 0.0049, 0.001], EVERY_REASON, "abcd"),
        ([0.3, 0.2, 0.1, 0.05], {"min_contribution": 0.15}, "ab"),
        ([0.3, 0.2, 0.1, 0.05], {"min_share": 1}, "a"),
        ([-0.1, 0, 0, 0], {}, ""),
    ],
)
def test_after_the_first_only_material_reasons_are_given(contributions, materiality, expected):
    reasons = ReasonCodes([], list("abcd"), Materiality(**materiality)).reasons(contributions, {})
    assert "".join(reason["code"] for reason in reasons) == expected


def test_by_default_no_later_reason_on_hmeq_is_worth_under_half_a_point(api, lender, hmeq, hmeq_rows):
    def later_contributions(**changes):
        decisions = lender.deploy(model, policy=NEVER_APPROVE, **changes).decide_all(hmeq_rows[::100])
        assert lender.replay(decisions[0])["matches"]
        return [reason["contribution"] for each in decisions for reason in each["reasons"][1:]]

    model = api.train(hmeq, target="BAD")
    assert min(later_contributions(materiality=EVERY_REASON)) < 0.005 <= min(later_contributions())


def test_a_decision_of_format_1_replays_with_the_reasons_that_it_was_given():
    codes = [ReasonCode(**LOW_INCOME | {"features": ["debt", "income"]})]
    reasons = Format1ReasonCodes(codes, ["debt", "income", "job"]).reasons([0, 0.3, 1e-4], {0: "missing"})
    assert [each["text"] for each in reasons] == [
        f"The value of {name} counted against the application" for name in ("income", "job")
    ]


def test_a_filled_in_value_is_still_worded_as_missing(api, lender):
    data = {"income": [10] * 150 + [-9] * 30 + [90] * 100, "y": ["bad"] * 180 + ["good"] * 100}
    prepare = [
        {"step": "missing", "columns": ["income"], "values": [-9]},
        {"step": "fill", "columns": ["income"], "method": "median"},
    ]
    lender.deploy(api.train(data, prepare=prepare), bad_class="bad", reasons=[LOW_INCOME])
    assert texts(lender.decide({"income": 10})) == {"R1": "Income is too low"}
    for value in (None, -9):
        decision = lender.decide({"income": value})
        assert (
            texts(decision) == {"R1": "No value was given for income"} and lender.replay(decision)["matches"]
        )
    assert lender.monitor()["drift"]["features"]["income"]["missing_rate"] == pytest.approx(2 / 3)


def test_an_unseen_category_is_neither_missing_nor_what_the_text_says(api, lender):
    data = {"job": ["temp"] * 200 + ["clerk"] * 100, "y": ["bad"] * 200 + ["good"] * 100}
    wording = {"code": "R2", "text": "Temporary work", "missing_text": "No job stated", "features": ["job"]}
    decision = lender.deploy(api.train(data), bad_class="bad", reasons=[wording]).decide({"job": "judge"})
    assert texts(decision) == {"R2": "The value given for job is not one that the model can assess"}
    assert notice_codes(decision) == {("unseen_category", "job"), ("unusual_input", "job")}


def test_equal_reasons_rank_by_code_and_one_wording_is_given_once(api, lender):
    both = {
        "a": [0, 0, None, None] * 50,
        "b": [0, None, 0, None] * 50,
        "y": ["good", "good", "good", "bad"] * 50,
    }
    model, missing = api.train(both, holdout=None), {"a": None, "b": None}
    codes = [{"code": "Z", "text": "z", "features": ["a"]}, {"code": "A", "text": "a", "features": ["b"]}]
    reasons = lender.deploy(model, reasons=codes).decide(missing)["reasons"]
    assert [(each["code"], each["contribution"]) for each in reasons] == [("A", 0.375), ("Z", 0.375)]
    lender.deploy(model, reasons=[each | {"missing_text": "Incomplete"} for each in codes])
    assert texts(lender.decide(missing)) == {"A": "Incomplete"}


@pytest.mark.parametrize("params", [{}, {"trials": 5}])
def test_c50_decides_on_several_weighted_paths(api, lender, loans, params):
    model, applicant = api.train(loans, algorithm="c50", params=params), RISKY | {"income": None}
    decision = lender.deploy(model, policy=NEVER_APPROVE, materiality=EVERY_REASON).decide(applicant)
    [prediction] = api.predict(model, [applicant], explain=["paths", "contributions"])
    assert len(decision["paths"]) > 1 and decision["paths"] == prediction["paths"]
    adverse = {name: value for name, value in prediction["contributions"]["values"].items() if value > 1e-12}
    assert {each["code"]: each["contribution"] for each in decision["reasons"]} == pytest.approx(adverse)
    assert adverse and lender.replay(decision)["matches"]
    assert lender.version["calibration"]["method"] == ("platt" if params else "none")
