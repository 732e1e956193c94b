"""The fairness report: its groups, its figures against fairlearn's, and its proxies."""

from datetime import date
from itertools import repeat

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from app.engine.stats.intervals import ratio_interval
from app.lending.impact.fairness import measure_fairness
from app.lending.impact.groups import OTHERS, make_groups, to_labels
from app.lending.impact.proxies import FeatureSample, find_proxies
from app.lending.impact.rates import Verdicts
from app.tabular.encoding.feature import Feature
from tests.api import answer, notice_codes, to_rows
from tests.lending.lending import book

NO_SAMPLE = FeatureSample([], np.zeros((0, 0)), np.zeros(0, np.intp))


def groups_of(values, field="group", **options):
    return make_groups(to_labels(values, repeat(date(2024, 6, 1))), field, **options)


def names_of(values, field="group", **options):
    groups = groups_of(values, field, **options)
    return [groups.names[code] for code in groups.codes]


def report_on(values, outcomes, went_bad=None, **options):
    outcomes = np.array(outcomes, np.int8)
    went_bad = np.full(len(outcomes), -1, np.int8) if went_bad is None else went_bad.astype(np.int8)
    verdicts = Verdicts(outcomes, np.full(len(outcomes), 0.2))
    return measure_fairness("group", groups_of(values), verdicts, outcomes, went_bad, NO_SAMPLE, **options)


def test_the_figures_are_those_of_fairlearn():
    from fairlearn import metrics

    rng = np.random.default_rng(0)
    group, went_bad = rng.choice(list("abc"), 3000, p=[0.6, 0.3, 0.1]), rng.random(3000) < 0.3
    is_approved = rng.random(3000) < 0.8 - 0.3 * went_bad - 0.25 * (group == "c")
    report = report_on(group.tolist(), np.where(is_approved, 0, rng.integers(1, 3, 3000)), went_bad)
    ours = {
        metrics.count: lambda each: each.decisions,
        metrics.selection_rate: lambda each: each.approval_rate,
        metrics.false_negative_rate: lambda each: each.repaid.good_not_approved.rate,
        metrics.false_positive_rate: lambda each: each.repaid.bad_approved.rate,
    }
    data = {"y_true": ~went_bad * 1, "y_pred": is_approved * 1, "sensitive_features": group}
    theirs = metrics.MetricFrame(metrics={each.__name__: each for each in ours}, **data).by_group
    for metric, read in ours.items():
        assert list(map(read, report.groups)) == pytest.approx(theirs[metric.__name__].tolist())
    lowest = report.groups[2]
    assert lowest.impact_ratio == pytest.approx(metrics.demographic_parity_ratio(**data))
    wilson = binomtest(lowest.approved, lowest.decisions).proportion_ci(method="wilson")
    assert lowest.approval_interval == pytest.approx(tuple(wilson))
    assert [each.code for each in report.notices] == ["below_four_fifths"]


@pytest.mark.parametrize(("rate", "size", "base", "base_size"), [(0.5, 30, 0.7, 90), (0.1, 60, 0.9, 40)])
def test_the_interval_of_a_ratio_covers_the_truth_95_times_in_100(rate, size, base, base_size):
    chances = np.outer(
        binom.pmf(range(size + 1), size, rate), binom.pmf(range(base_size + 1), base_size, base)
    )
    covered = 0
    for count, base_count in np.argwhere(chances > 1e-7).tolist():
        low, high = ratio_interval(count, size, base_count, base_size)
        covered += chances[count, base_count] * (low <= rate / base <= high)
    assert 0.94 < covered < 0.965


def test_small_and_missing_groups_are_neither_judged_nor_the_reference():
    sizes = {"a": (800, 1000), "b": (760, 1000), "c": (25, 40), "d": (29, 29), "e": (0, 5), None: (300, 300)}
    values = [name for name, (_, size) in sizes.items() for _ in range(size)]
    outcomes = [2 * (n >= approved) for approved, size in sizes.values() for n in range(size)]
    report = report_on(values, outcomes)
    statuses = ["reference", "above_four_fifths", "inconclusive", "too_few", "too_few", "not_judged"]
    assert [each.status for each in report.groups] == statuses
    assert [each.code for each in report.notices] == ["much_missing"]
    assert report_on(values, outcomes, reference="B").groups[0].impact_ratio == pytest.approx(800 / 760)
    for nobody in (report_on([], []), report_on(["a", "b"] * 30, [2] * 60)):
        assert nobody.reference is None and [each.code for each in nobody.notices] == ["nothing_judged"]


def test_spellings_are_merged_and_missing_values_found():
    sexes = ["Female", "Female", " female", "F", "WOMAN", "m", "", "N/A", "unknown", None, float("nan"), {}]
    assert names_of(sexes, "sex") == ["Female"] * 5 + ["m"] + [None] * 6
    assert names_of(["M", "Male", "None", 1, "1.0", True]) == ["M", "Male", "None", "1", "1", "true"]
    assert names_of(["Non-binary", "non binary", ["b", "a"]]) == ["Non-binary", "Non-binary", "a + b"]
    assert names_of(["a", "a", "b"], min_named=2) == ["a", "a", OTHERS]
    assert len(set(names_of([f"name {n}" for n in range(3000)]))) == 51


def test_numbers_and_dates_are_put_in_bands_unless_they_are_codes():
    ages = [*range(26, 35), 24.5, "25", 62, "1962-06-01", "1962-06-02T10:00:00", -1, 999, "old"]
    bands = ["< 25", "25 to < 35", ">= 62", ">= 62", "55 to < 62", None, None, None]
    assert names_of(ages, "applicantAge")[9:] == bands
    assert names_of([61, 62], "age", bands=[62.0]) == ["< 62", ">= 62"]
    assert np.bincount(groups_of(range(1000), "wage").codes).tolist() == [199, 200, 200, 200, 201]
    assert set(names_of([0] * 500 + list(range(1, 20)), "benefits")) == {"< 1", ">= 1"}
    assert names_of(range(20), "ethnicity_code") == list(map(str, range(20)))


def test_proxies_are_found_whatever_their_shape_and_chance_finds_none():
    rng, n_rows = np.random.default_rng(0), 3000
    is_member = rng.random(n_rows) < 0.3
    columns = {
        "shifted": rng.normal(size=n_rows) + 1.5 * is_member,
        "both ends": rng.normal(size=n_rows) * (1 + 1.5 * is_member),
        "missing": np.where(is_member & (rng.random(n_rows) < 0.2), np.nan, rng.random(n_rows)),
        "itself": is_member * 1.0,
        **{f"noise {n}": rng.integers(0, 3 + 50 * n, n_rows) * 1.0 for n in range(30)},
    }
    features = [Feature(name, "categorical" if "noise" in name else "numeric") for name in columns]
    sample = FeatureSample(features, np.column_stack(list(columns.values())), np.arange(n_rows))
    proxies = find_proxies(sample, groups_of(np.where(is_member, "few", "many").tolist()), "itself")
    assert [each.feature for each in proxies] == ["shifted", "both ends", "missing"]
    assert (proxies[0].group, proxies[0].auc) == ("few", pytest.approx(0.855, abs=0.02))  # Φ(1.5 / √2)


def test_live_decisions_and_previews_give_the_same_report(api, client, lender, tree):
    def fairness(status=200, **query):
        return answer(client.get(f"{lender.url}/fairness", params={"by": "sex", **query}), status)

    loans = book(120, seed=2)
    loans |= {"Sex": np.where(loans["debt"] > 0.5, "F", "male"), "age": np.arange(120) // 2 + 18}
    loans["Sex"][:2] = "x", "?"
    lender.deploy(tree, protected=["sex"])
    assert fairness()["groups"] == []
    made = lender.decide_all(to_rows(loans))
    answer(lender.report(*({"reference": n, "went_bad": bool(y == "bad")} for n, y in enumerate(loans["y"]))))
    live = fairness()
    assert [each["value"] for each in live["groups"]] == ["F", "male", "x", None]
    women = [each["outcome"] for each, sex in zip(made, loans["Sex"], strict=True) if sex == "F"]
    assert live["groups"][0]["approval_rate"] == women.count("approve") / len(women)
    assert [each["feature"] for each in live["proxies"]] == ["debt"]

    for source in ({}, {"dataset_id": api.upload(loans)}):
        [previewed] = lender.preview(tree, protected=["SEX"], **source)["report"]["fairness"]
        assert [each["value"] for each in previewed["after"]["groups"]] == ["F", "male", OTHERS, None]
        for ours, theirs in zip(previewed["after"]["groups"][:2], live["groups"], strict=False):
            assert ours["repaid"].pop("predicted") == pytest.approx(theirs["repaid"]["predicted"])
            assert ours == theirs | {"repaid": {name: theirs["repaid"][name] for name in ours["repaid"]}}
        assert previewed["after"]["proxies"][0]["feature"] == "debt"
        assert previewed["before"]["groups"][0]["approved"] == live["groups"][0]["approved"]

    answer(lender.review(next(each for each in made[2:] if each["outcome"] == "decline")))
    approved = [
        sum(each["approved"] for each in fairness(outcomes=kind)["groups"]) for kind in ("final", "automatic")
    ]
    assert approved[0] == approved[1] + 1
    assert [each["decisions"] for each in fairness(by="age", bands=[30, 62])["groups"]] == [24, 64, 32]
    assert ("is_feature", "job") in notice_codes(fairness(by="job"))
    assert "'age'" in fairness(422, by="agee")["detail"]
    assert fairness(422, reference="x")["errors"][0]["field"] == "reference"
