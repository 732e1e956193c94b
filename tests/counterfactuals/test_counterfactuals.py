"""Tests of a model's counterfactuals, against sending every value that a request allows."""

import json
import math
from itertools import combinations, product

import numpy as np
import pytest

from app.counterfactuals import search, service
from app.counterfactuals.schemas import CounterfactualRequest
from app.counterfactuals.service import find_counterfactuals
from app.engine.explain.counterfactual.search import MaxWork
from app.errors import InvalidInput, TooLarge
from app.settings import Settings
from tests.api import answer, notice_codes
from tests.counterfactuals.book import FEATURES, applicants, changed, in_memory

RISKY = {
    "amount": 25000,
    "term": 24,
    "instalment": 1177.08,
    "income": 30,
    "debt": 0.8,
    "job": "temp",
    "since": "2024-09-01",
}
SETTINGS = Settings()


@pytest.fixture(scope="module")
def loaded(server, models):
    return {kind: in_memory(server, model) for kind, model in models.items()}


def find(model, row, vary, goal=None, **options):
    body = {"row": row, "goal": goal or {"below": 0.3}, "vary": vary, **options}
    return json.loads(find_counterfactuals(model, CounterfactualRequest.model_validate(body), SETTINGS))


def risks(model, rows):
    return model.predictor.predict(model.encoder.encode_rows(rows).matrix)[:, model.classes.index("bad")]


def test_each_alternative_gets_its_answer_when_it_is_sent_back(api, client_with_scope, models):
    vary = {"amount": {"step": 500, "scales": ["instalment"]}, "debt": {"direction": "down"}, "job": {}}
    body = {"row": RISKY, "goal": {"class": "good", "from": 0.6}, "vary": vary}
    client, address = client_with_scope("score"), f"/v1/models/{models['boosted']['id']}/counterfactuals"
    found = answer(client.post(address, json=body))

    assert (found["already_met"], found["complete"], found["notices"]) == (False, True, [])
    assert found["vary"]["job"] == {"cost": 1} and found["vary"]["amount"]["min"] == 1000
    costs = [each.pop("cost") for each in found["alternatives"]]
    assert len(costs) > 1 and costs == sorted(costs)
    for each in found["alternatives"]:
        [prediction] = api.predict(models["boosted"], [changed(RISKY, each)])
        assert prediction["probabilities"]["good"] >= 0.6
        assert all(change["from"] == RISKY[name] for name, change in each.pop("changes").items())
        assert each == prediction
    reordered = body | {"vary": dict(reversed(vary.items()))}
    assert client.post(address, json=reordered).content == client.post(address, json=body).content
    met = answer(client.post(address, json=body | {"goal": {"from": 0.1}}))
    assert (met["already_met"], met["complete"], met["alternatives"]) == (True, True, [])


@pytest.mark.parametrize("kind", ["forest", "boosted", "c50", "rules"])
def test_nothing_that_can_be_sent_is_cheaper(loaded, kind):
    """A forest of pure leaves often scores exactly 0.3. The lowest risks are at codes for missing values."""
    model, n_found = loaded[kind], 0
    vary = {
        "amount": {"min": 2000, "max": 29000, "step": 1500, "cost": 1e-4, "scales": ["instalment"]},
        "income": {"min": 44, "max": 62, "direction": "up", "cost": 0.0731},
        "job": {"cost": 0.917},
        "since": {"min": "2024-02-01", "max": "2024-08-01", "step": 14, "cost": 0.00613},
    }
    days = np.arange("2024-02-01", "2024-08-02", dtype="datetime64[D]")
    for row in [each for each in applicants(60) if each["income"] != 50 and risks(model, [each]) >= 0.3][:12]:
        is_prepared = kind == "forest"
        moves = {
            "amount": [
                (
                    {"amount": new, "instalment": round(row["instalment"] / row["amount"] * new, 2)},
                    abs(new - row["amount"]) * 1e-4,
                )
                for new in range(3000, 29000, 1500)
            ],
            "income": [
                ({"income": new}, (new - row["income"]) * 0.0731)
                for new in range(max(44, row["income"] + 1), 63)
                if not (is_prepared and new == 50)
            ],
            "job": [
                ({"job": new}, 0.917)
                for new in ["clerk", "typist", "smith", "temp", "refused"][: 5 - is_prepared]
            ],
            "since": [
                ({"since": str(new)}, abs((new - np.datetime64(row["since"])).astype(int)) * 0.00613)
                for new in days[days.astype(int) % 14 == 0]
            ],
        }
        expected, enough = {}, []
        for names in [*combinations(moves, 1), *combinations(moves, 2)]:
            cells = [
                each for each in product(*map(moves.get, names)) if not any(one in enough for one in each)
            ]
            met = risks(model, [row | each[0][0] | each[-1][0] for each in cells]) < 0.3 if cells else []
            cells = [each for each, is_met in zip(cells, met, strict=True) if is_met]
            enough += [each[0] for each in cells if len(names) == 1]
            if cells:
                expected[names] = pytest.approx(min(sum(cost for _, cost in each) for each in cells))

        found = find(model, row, vary, limit=20)
        assert found["complete"]
        assert {
            tuple(name for name in each["changes"] if name in vary): each["cost"]
            for each in found["alternatives"]
        } == expected
        n_found += len(expected)
    assert n_found > 12


def test_without_a_step_a_value_is_short_and_just_past_a_threshold(loaded):
    model, n_found = loaded["boosted"], 0
    for row in applicants(60):
        found = find(model, row, {"debt": {}, "income": {}, "instalment": {}}, max_changes=1)
        for each in found["alternatives"]:
            [(name, change)] = each["changes"].items()
            assert len(str(change["to"])) <= 7 and (name != "income" or type(change["to"]) is int)
            if change["from"] is not None:
                unit = {"debt": 1e-4, "income": 1, "instalment": 0.1}[name]
                assert (
                    risks(
                        model,
                        [row | {name: change["to"] + math.copysign(unit, change["from"] - change["to"])}],
                    )
                    >= 0.3
                )
                n_found += 1
    assert n_found > 10


def test_a_missing_number_can_be_given_at_the_cost_of_a_spread(loaded):
    model, rows = loaded["c50"], [each | {"debt": None} for each in applicants(60)]
    found = [each for row in rows for each in find(model, row, {"debt": {"direction": "up"}})["alternatives"]]
    assert found and all(
        each["changes"]["debt"]["from"] is None and 1 <= each["cost"] < 2.2 for each in found
    )


def test_three_changes_are_searched_within_a_bound(loaded, monkeypatch):
    model, vary = loaded["boosted"], {name: {} for name in FEATURES}
    goals = ({"below": percent / 100} for percent in range(40, 0, -1))
    goal = next(each for each in goals if not find(model, RISKY, vary, each)["alternatives"])
    pairs, triples = (find(model, RISKY, vary, goal, max_changes=count) for count in (2, 3))
    assert pairs["complete"] and not pairs["alternatives"]
    assert triples["complete"] and {len(each["changes"]) for each in triples["alternatives"]} == {3}
    monkeypatch.setattr(service, "MAX_WORK", MaxWork(10**9, 1000))
    stopped = find(model, RISKY, vary, goal, max_changes=3)
    assert not stopped["complete"] and notice_codes(stopped) == {("work_limit", "max_changes")}


def test_too_much_work_is_refused_before_any_is_done(loaded, monkeypatch):
    monkeypatch.setattr(search, "find_changes", None)
    numbers = {"values": list(range(100, 10_100))}
    monkeypatch.setattr(service, "MAX_WORK", MaxWork(10**8, 0))
    with pytest.raises(TooLarge, match="the limit is 100,000,000"):
        find(loaded["boosted"], RISKY, {"amount": numbers, "instalment": numbers})


def test_what_cannot_be_searched_exactly_is_marked_incomplete(api, server, loans, loaded):
    fill = {"step": "fill", "columns": "debt", "method": "random"}
    model = in_memory(server, api.train(loans, features=FEATURES, prepare=[fill], params={"cp": 0.001}))
    n_found = 0
    for row in applicants(40):
        found = find(model, row | {"debt": None}, {"amount": {}, "income": {}})
        assert found["already_met"] or (
            not found["complete"] and notice_codes(found) == {("random_fill", "debt")}
        )
        assert all(
            risks(model, [changed(row | {"debt": None}, each)]) < 0.3 for each in found["alternatives"]
        )
        n_found += len(found["alternatives"])
        assert find(model, row | {"debt": 0.5}, {"amount": {}})["complete"]
    assert n_found > 5
    found = find(
        loaded["boosted"], RISKY | {"amount": None}, {"amount": {"scales": ["instalment"]}}, {"below": 0.01}
    )
    assert not found["complete"] and notice_codes(found) == {("not_scalable", "amount")}


def test_a_regression_reaches_a_band(api, server, loans):
    request = {"algorithm": "gradient_boosting", "params": {"n_trees": 30}}
    model = in_memory(server, api.train(loans, target="instalment", features=["amount", "term"], **request))
    found = find(model, RISKY, {"amount": {}, "term": {"values": [36, 48, 60]}}, {"from": 500, "below": 560})
    assert found["complete"] and len(found["alternatives"]) > 1
    assert all(500 <= each["prediction"] < 560 for each in found["alternatives"])
    with pytest.raises(InvalidInput, match="A regression has no classes"):
        find(model, RISKY, {"amount": {}}, {"class": "bad", "below": 1})


def test_a_score_that_rounding_puts_just_below_the_goal_is_passed_over(api, server):
    columns = {"x": np.repeat([0, 1, 2], 20), "y": np.repeat([0, 0.3, 1], 20)}
    model = in_memory(server, api.train(columns, task="regression", holdout=None))
    middle = model.predictor.predict(np.ones((1, 1))).item()
    for bound, expected in (middle, 1), (np.nextafter(middle, 1), 2):
        found = find(model, {"x": 0}, {"x": {}}, {"from": float(bound)})
        assert found["complete"] and found["alternatives"][0]["changes"]["x"]["to"] == expected


@pytest.mark.parametrize(
    ("vary", "words"),
    [
        ({"amuont": {}}, "Did you mean 'amount'"),
        ({"amount": {}, "Amount": {}}, "the same field"),
        ({"amount": {"min": 50_000}}, "is above its `max`, 29900"),
        ({"amount": {"min": 1001, "max": 1999, "step": 1000}}, "None of the values"),
        ({"amount": {"step": 1e-13}}, "too small"),
        ({"amount": {"min": "a lot"}}, "can't be read"),
        ({"income": {"values": [40, 50]}}, "50 stands for a missing value"),
        ({"job": {"values": ["refused"]}}, "stands for a missing value"),
        ({"job": {"values": ["smyth"]}}, "Did you mean 'smith'"),
        ({"job": {"direction": "up"}}, "holds categories"),
        ({"since": {"step": 0.5}}, "whole number of days"),
        ({"amount": {"scales": ["job"]}}, "only to numbers"),
        ({"amount": {"scales": ["instalment"]}, "instalment": {}}, "varies itself"),
        ({"amount": {"scales": ["instalment"]}, "term": {"scales": ["instalment"]}}, "moves with 'amount'"),
    ],
)
def test_a_variation_that_cannot_work_is_refused_by_name(loaded, vary, words):
    with pytest.raises(InvalidInput, match=words) as refusal:
        find(loaded["forest"], RISKY, vary)
    assert refusal.value.errors[0].field.startswith("vary.")


def test_a_percentage_is_no_goal(loaded):
    with pytest.raises(InvalidInput, match="not a percentage"):
        find(loaded["forest"], RISKY, {"amount": {}}, {"below": 30})
