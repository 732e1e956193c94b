"""Wording by value, the report of who gets each reason, and the baseline near the cutoff."""

import numpy as np
import pytest

from tests.api import answer, notice_codes, to_rows
from tests.lending.lending import when

AMOUNT = {"code": "amount", "text": "The amount is too high", "features": ["amount"]}
CHECK = {"code": "check", "text": "Unable to verify income", "features": ["check"]}
BY_VALUE = [
    AMOUNT | {"text_by_value": [when("amount", "<", 50) | {"text": "The amount is too low"}]},
    CHECK | {"text_by_value": [when("Check", "not_in", ["NONE"]) | {"text": "The kind of income check"}]},
]
DOUBTS = {("reason_at_both_ends", "amount"), ("reason_for_most_categories", "check")}


def loans(n_rows, seed):
    """Return loans that are risky at both ends of the amount, and if the income was verified."""
    rng = np.random.default_rng(seed)
    amount, check = rng.integers(1, 100, n_rows), rng.choice(["none", "payslip", "employer"], n_rows)
    risk = 0.05 + 0.5 * (abs(amount - 50) > 35) + 0.3 * (check != "none")
    return {"amount": amount, "check": check, "y": np.where(rng.random(n_rows) < risk, "bad", "good")}


@pytest.fixture(scope="module")
def held_out():
    return loans(400, 1)


@pytest.fixture(scope="module")
def model(api, held_out):
    holdout = {"dataset_id": api.upload(held_out)}
    return api.train(loans(2000, 0), holdout=holdout, params={"min_samples_leaf": 100}, positive_class="bad")


def test_a_wording_that_goes_to_the_wrong_values_is_noticed_until_it_is_split(lender, model):
    version = lender.deploy(model, reasons=[AMOUNT, CHECK]).version
    assert notice_codes(version) >= DOUBTS
    amount, check = version["reason_report"]["reasons"]
    assert amount["range"]["min"] < 5 and amount["range"]["max"] > 95
    assert check["categories"].keys() == {"payslip", "employer"}

    version = lender.deploy(model, reasons=BY_VALUE).version
    assert not notice_codes(version) & DOUBTS
    uses = {use["text"]: use for use in version["reason_report"]["reasons"]}
    high, low = uses["The amount is too high"], uses["The amount is too low"]
    assert low["range"]["max"] < 50 < high["range"]["min"] and low["rows"] + high["rows"] == amount["rows"]
    for value, text in (3, "The amount is too low"), (97, "The amount is too high"):
        reasons = lender.decide({"amount": value, "check": "Payslip"})["reasons"]
        assert [reason["text"] for reason in reasons] == [text, "The kind of income check"]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        (when("amount", "<", 5), "not among the code's `features`"),
        (when("check", "in", ["payslp"]), "Did you mean 'payslip'?"),
        (when("check", "is_missing"), "missing_text"),
    ],
)
def test_a_wording_that_could_never_be_used_is_refused(lender, model, condition, message):
    response = lender.put(model, reasons=[CHECK | {"text_by_value": [condition | {"text": "Words"}]}])
    assert message in answer(response, 422)["detail"]


def test_a_special_code_is_not_called_high(api, lender):
    table, code = loans(800, 2), 99_999_999
    table["amount"][::10], table["y"][::10] = code, "bad"
    model = api.train(table, params={"min_samples_leaf": 40}, positive_class="bad")
    listed = AMOUNT | {"text_by_value": [when("amount", "in", [code]) | {"text": "No amount is on file"}]}
    texts = [
        lender.deploy(model, reasons=[reason]).decide({"amount": amount, "check": "payslip"})["reasons"][0][
            "text"
        ]
        for reason, amount in [(AMOUNT, 97), (AMOUNT, code), (listed, code)]
    ]
    assert texts == [
        AMOUNT["text"],
        "The value of amount counted against the application",
        "No amount is on file",
    ]


def test_near_cutoff_compares_an_applicant_with_those_who_only_just_pass(api, lender, model, held_out):
    policy = {"approve_below": 0.45, "decline_from": 0.45}
    group = lender.deploy(model, policy=policy, reason_baseline="near_cutoff").version["baseline_group"]
    applicant = {"amount": 97, "check": "payslip"}
    *others, own = api.predict(model, [*to_rows(held_out), applicant], explain=["contributions"])
    passing = sorted((each for each in others if each["probabilities"]["bad"] < 0.45), key=_risk)
    near = [each for each in passing if _risk(each) >= _risk(passing[-30])]
    assert group["rows"] == len(near) < len(passing)

    # Those who only just pass were verified too, so the amount alone sets this applicant apart.
    [reason] = lender.decide(applicant)["reasons"]
    mean = np.mean([each["contributions"]["values"]["amount"] for each in near])
    assert reason["contribution"] == pytest.approx(own["contributions"]["values"]["amount"] - mean)
    assert len(lender.deploy(model, policy=policy).decide(applicant)["reasons"]) == 2
    too_strict = lender.put(model, policy=policy | {"approve_below": 0.001}, reason_baseline="near_cutoff")
    assert "at least 30" in answer(too_strict, 422)["detail"]


def _risk(prediction):
    return prediction["probabilities"]["bad"]
