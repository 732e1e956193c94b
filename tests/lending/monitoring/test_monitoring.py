"""Tests of a deployment's monitoring report, through HTTP."""

from collections import Counter
from datetime import datetime

import numpy as np
import pytest
from scipy.stats import binomtest, ks_2samp
from sklearn.metrics import roc_auc_score

from tests.api import answer, notice_codes, to_rows
from tests.lending.lending import REFER_ALL, RISKY, SAFE, book


def flagged(report):
    return {field for code, field in notice_codes(report) if code == "drift"}


def start_of(decisions):
    return min(datetime.fromisoformat(each["created_at"]) for each in decisions).isoformat()


def test_on_hmeq_a_shifted_debt_to_income_is_flagged_and_an_unshifted_sample_is_not(
    api, lender, hmeq, hmeq_rows
):
    lender.deploy(api.train(hmeq, target="BAD", algorithm="random_forest", params={"n_trees": 30}))
    sample = np.random.default_rng(0).choice(hmeq_rows, 400, replace=False)
    lender.decide_all(sample)
    shifted = lender.decide_all(
        [row | {"DEBTINC": row["DEBTINC"] and row["DEBTINC"] * 1.3} for row in sample]
    )
    before, after = (lender.monitor(**{side: start_of(shifted)}) for side in ("until", "since"))
    assert before["decisions"] == after["decisions"] == 400
    assert {each["status"] for each in before["drift"]["features"].values()} == {"stable"}
    assert flagged(before) == set() and flagged(after) == {"DEBTINC", None}
    name, drift = next(iter(after["drift"]["features"].items()))
    assert (name, drift["status"]) == ("DEBTINC", "major")
    assert (
        drift["missing_rate"] == drift["observed"][-1] == np.mean([row["DEBTINC"] is None for row in sample])
    )
    expected, observed = np.array([drift["expected"], drift["observed"]]).clip(1e-4)
    assert drift["psi"] == pytest.approx(np.sum((observed - expected) * np.log(observed / expected)))
    assert len(drift["bins"]) == len(expected)


def test_a_shifted_income_is_flagged_with_the_score(lender, forest):
    lender.deploy(forest)
    lender.decide_all(
        [row | {"income": row["income"] and row["income"] * 0.7} for row in to_rows(book(200, seed=5))]
    )
    assert flagged(lender.monitor()) == {"income", None}


@pytest.mark.parametrize("method", ["median", "random"])
def test_a_rise_in_missing_values_is_flagged_though_they_are_filled(api, lender, method):
    data = book()
    data["job"] = np.where(np.arange(3000) % 20, data["job"], None)
    prepare = [
        {"step": "fill", "columns": "income", "method": method},
        {"step": "fill", "columns": "job", "value": "unknown"},
        {"step": "map", "columns": "job", "map": {"unknown": "temp"}},
    ]
    lender.deploy(api.train(data, prepare=prepare, holdout=None))
    rows = to_rows(data)[:120]
    lender.decide_all(rows)
    report = lender.monitor()
    assert flagged(report) == set()
    income, job = (report["drift"]["features"][name] for name in ("income", "job"))
    assert income["expected"][-1] == pytest.approx(np.mean(np.equal(data["income"], None)), abs=0.003)
    shares = [np.mean(data["job"] == name) for name in ("clerk", "smith", "temp")]
    assert job["expected"] == pytest.approx([*shares, 0, 0.05])
    lender.decide_all([row | {"income": None, "job": None} for row in rows[:60]])
    assert flagged(lender.monitor()) == {"income", "job"}


def test_few_decisions_raise_no_alarm(lender, forest):
    empty = lender.deploy(forest).monitor()
    assert (empty["decisions"], empty["drift"]["score"]["psi"], empty["performance"]) == (0, None, None)
    for applicant in (RISKY, RISKY | {"job": "judge"}, RISKY | {"job": None}, RISKY | {"job": None}):
        answer(lender.report({"decision_id": lender.decide(applicant)["id"], "went_bad": True}))
    report = lender.monitor()
    job = report["drift"]["features"]["job"]
    assert (job["status"], job["missing_rate"], job["unseen_rate"]) == ("too_few", 0.5, 0.25) and job[
        "psi"
    ] > 1
    assert job["decisions_needed"] == 100
    assert notice_codes(report) == {("few_outcomes", "performance")} and report["performance"]["auc"] is None


def test_small_samples_of_unchanged_applicants_are_not_flagged_whatever_their_psi(api, lender, loans):
    lender.deploy(api.train(loans, algorithm="random_forest", params={"n_trees": 30, "min_samples_split": 2}))
    statuses = set()
    for seed in range(10, 14):
        decisions = lender.decide_all(to_rows(book(100, seed)))
        drift = lender.monitor(since=start_of(decisions))["drift"]
        statuses |= {
            (each["psi"] >= 0.1, each["status"]) for each in (drift["score"], *drift["features"].values())
        }
        for each in drift["features"].values():
            assert (
                (each["decisions_needed"] or 0) > 100
                if each["status"] == "too_few"
                else not each["decisions_needed"]
            )
    assert statuses == {(False, "stable"), (True, "too_few")}
    assert lender.monitor()["drift"]["score"]["status"] == "stable"


@pytest.mark.database
def test_realised_performance_agrees_with_scikit_learn(lender, tree):
    loans = book(400, seed=4)
    is_bad = loans["y"] == "bad"
    lender.deploy(tree, calibration="platt")
    decisions = lender.decide_all(to_rows(loans))
    lender.decide(SAFE)
    outcomes = [{"reference": n, "went_bad": bad} for n, bad in enumerate(is_bad.tolist())]
    assert answer(lender.report(*outcomes)) == {"recorded": 400}
    report, scores = lender.monitor(), np.array([each["probability"] for each in decisions])
    assert report["outcomes"] == Counter(["approve", *(each["outcome"] for each in decisions)])
    assert sum(day["decisions"] for day in report["days"]) == 401 and report["notices"] == []
    realised = report["performance"]
    assert realised["auc"] == pytest.approx(roc_auc_score(is_bad, scores), abs=1e-12)
    chances = np.append(scores, 1 - scores)
    implied = roc_auc_score(np.arange(800) < 400, np.tile(scores, 2), sample_weight=chances)
    assert (realised["expected_auc"], realised["unreported"]) == (pytest.approx(implied), 1)
    assert realised["ks"] == pytest.approx(ks_2samp(scores[is_bad], scores[~is_bad]).statistic, abs=1e-12)

    leaves = np.array([each["paths"][0]["leaf"] for each in decisions])
    parts = [
        (band, (scores >= band["lowest_probability"]) & (scores <= band["highest_probability"]))
        for band in realised["bands"]
    ]
    parts += [(leaf, leaves == leaf["leaf"]) for leaf in realised["leaves"]]
    assert 3 < len(realised["bands"]) <= 10 and sum(part["loans"] for part, _ in parts) == 800
    for part, rows in parts:
        interval = binomtest(is_bad[rows].sum(), rows.sum()).proportion_ci(method="wilson")
        expected = [rows.sum(), scores[rows].mean(), is_bad[rows].mean(), *interval]
        assert [part[name] for name in ("loans", "predicted", "observed", "low", "high")] == pytest.approx(
            expected
        )
    complete = next(
        each for each in decisions if not any("as_missing" in step for step in each["paths"][0]["steps"])
    )
    assert complete["paths"][0]["rule"] in {leaf["rule"] for leaf in realised["leaves"]}

    answer(lender.report(*(outcome | {"went_bad": True} for outcome in outcomes[:100])))
    assert notice_codes(lender.monitor()) == {("bad_rate_differs", "performance")}

    # Only the defaults are reported, and only of loans that were approved.
    defaulted = is_bad & [each["outcome"] == "approve" for each in decisions]
    answer(
        lender.report(
            *({"reference": n, "went_bad": bad or None} for n, bad in enumerate(defaulted.tolist()))
        )
    )
    codes = {code for code, _ in notice_codes(lender.monitor())}
    assert codes == {"few_outcomes", "outcomes_incomplete"}


@pytest.mark.database
def test_drift_and_performance_never_mix_models(lender, tree, forest):
    for model in (tree, forest, forest):
        lender.deploy(model).decide(SAFE)
    active, first = lender.monitor(), lender.monitor(version=1)
    assert (active["decisions"], active["versions"], active["drift"]["decisions"]) == (3, [2, 3], 2)
    assert notice_codes(active) == {("other_models", "version")}
    assert (first["decisions"], first["model_id"], first["notices"]) == (1, tree["id"], [])


def test_reviews_are_counted_with_how_their_loans_fared(lender, tree):
    approved, declined = (lender.deploy(tree).decide_all([each] * 4) for each in (SAFE, RISKY))
    referred = lender.deploy(tree, policy=REFER_ALL).decide_all([SAFE] * 3)
    for decision in (*declined[:3], referred[0]):
        answer(lender.review(decision))
    for decision in (approved[0], declined[3], referred[1]):
        answer(lender.review(decision, outcome="decline", reasons=[{"code": "fraud", "text": "Fraud"}]))
    repaid = [(declined[0], True), (declined[1], False), (approved[1], False)]
    answer(lender.report(*({"decision_id": each["id"], "went_bad": bad} for each, bad in repaid)))
    report = lender.monitor()
    reviews = report["reviews"]
    assert report["final_outcomes"] == {"approve": 7, "refer": 1, "decline": 3}
    assert [reviews[name] for name in ("pending", "reviewed", "overrides", "override_rate")] == [1, 7, 4, 0.5]
    verdicts = {(each["outcome"], each["reviewed_outcome"]): each for each in reviews["verdicts"]}
    overridden, rates = verdicts["decline", "approve"], verdicts["decline", "approve"]["performance"]
    assert (overridden["decisions"], overridden["share"], rates["loans"], rates["observed"]) == (
        3,
        0.75,
        2,
        0.5,
    )
    assert rates["predicted"] == pytest.approx(declined[0]["probability"])
    assert verdicts["approve", None]["performance"]["observed"] == 0 and len(verdicts) == 7
    assert report["performance"]["unreported"] == 4


def test_vintages_give_the_bad_rate_by_month_of_origination_and_age(lender, tree):
    made = lender.deploy(tree).decide_all([SAFE] * 7)
    reports = [
        (True, "2023-12-31", "2024-01-01"),
        (True, "2023-12-01", "2024-03-31"),
        (False, "2023-12-15", "2024-02-01"),
        (None, "2023-12-15", None),
        (True, "2024-01-01", None),
    ]
    fields = ("went_bad", "originated_on", "settled_on")
    answer(
        lender.report(
            *({"reference": n, **dict(zip(fields, each, strict=True))} for n, each in enumerate(reports))
        )
    )
    december, january, current = lender.monitor()["vintages"]
    assert (december["month"], december["loans"], december["unreported"]) == ("2023-12", 4, 1)
    assert december["performance"]["observed"] == pytest.approx(2 / 3)
    assert december["bad_rate_by_age"][:5] == [0, 0.25, 0.25, 0.5, 0.5]
    assert (january["performance"]["observed"], january["bad_rate_by_age"]) == (1, None)
    assert current == {
        "month": made[6]["created_at"][:7],
        "loans": 2,
        "unreported": 2,
        "performance": None,
        "bad_rate_by_age": [0],
    }
    assert lender.search(reference=0)[0]["settled_on"] == "2024-01-01"
