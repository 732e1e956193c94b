"""Tests of counter-offers, and of what would change a stored decision."""

from itertools import product

import pytest

from app.lending.decisions.decision import describe_assessment
from app.lending.deployments.schemas import Version
from app.lending.policy.assessment import Assessor
from tests.api import answer, notice_codes
from tests.counterfactuals.book import FEATURES, applicants, changed, in_memory
from tests.counterfactuals.test_curves import values_in
from tests.lending.lending import Lender, rule, when
from tests.web.books import Drawing

VARY = {
    "amount": {"min": 0, "step": 1000, "direction": "down", "cost": 1e-4, "scales": ["instalment"]},
    "term": {"cost": 0.0137},
}
POLICY = {
    "policy": {"approve_below": 0.25, "decline_from": 0.35},
    "calibration": "platt",
    "inputs": {"term": {"values": [12, 24, 36, 48, 60, 240]}, "amount": {"min": 1500}, "deposit": {}},
    "rules": [
        rule("short", when("amount", ">", 12_000), when("term", "<=", 24)),
        rule("long", when("term", "in", [60]), when("job", "in", ["temp", "smith"]), then="refer"),
        rule("heavy", when("instalment", ">=", 700)),
        rule("deposit", when("deposit", "<", 500), when("amount", ">=", 8000)),
        rule("debt", when("debt", ">", 0.97)),
    ],
    "grades": [{"name": "A", "below": 0.1}, {"name": "B", "below": 1, "terms": {"rate": 9}}],
    "protected": ["Religion"],
    "counter_offers": {"vary": VARY},
}
DECLINED = {
    "amount": 22000,
    "term": 24,
    "instalment": 1035.83,
    "income": 45,
    "debt": 0.3,
    "job": "clerk",
    "since": "2024-03-01",
    "deposit": 900,
}


def make_assessor(server, model, **changes):
    version = Lender(server.client).deploy(model, **POLICY | changes).version
    return Assessor(Version.model_validate(version), in_memory(server, model))


def is_approved(assessor, rows):
    assessments = assessor.assess(assessor.read_rows(rows)).assessments
    return [each.outcome == "approve" and not each.rejection for each in assessments]


def offers_of(assessor, rows):
    """Yield each row that is referred or declined, with its offers, which must be all that there are."""
    for row, assessment in zip(rows, assessor.assess(assessor.read_rows(rows)).assessments, strict=True):
        if assessment.outcome != "approve" and not assessment.rejection:
            offers, why_incomplete = assessor.offers.find(assessor, assessor.read_rows([row]), assessment)
            assert not why_incomplete
            yield row, offers


@pytest.mark.parametrize(
    ("kind", "calibration"), [("forest", "none"), ("boosted", "platt"), ("c50", "isotonic")]
)
def test_thousands_of_offers_are_approved_when_they_are_sent_back(server, models, kind, calibration):
    assessor = make_assessor(server, models[kind], calibration=calibration)
    declined = list(offers_of(assessor, applicants(1800)))
    sent_back = [changed(row, offer) for row, offers in declined for offer in offers]
    assert len(declined) > 1000 and len(sent_back) > 600
    assert all(is_approved(assessor, sent_back))


@pytest.mark.parametrize("kind", ["forest", "boosted"])
def test_no_application_that_would_be_approved_is_cheaper(server, models, kind):
    """A term of 240 is allowed, but unusual. The deposit is no feature, and only a rule tests it."""
    others = {"job": {"cost": 1.7}, "deposit": {"values": [0, 499, 500, 9000], "cost": 1.1e-3}}
    assessor = make_assessor(server, models[kind], counter_offers={"vary": VARY | others, "limit": 1})
    rows = [
        row | {"amount": 90_000, "instalment": 600} if n % 9 == 0 else row
        for n, row in enumerate(applicants(70))
    ]
    n_offers = 0
    for row, offers in offers_of(assessor, rows):
        moves = [
            [
                (
                    {"amount": new, "instalment": round(row["instalment"] * new / row["amount"], 2)},
                    (row["amount"] - new) * 1e-4,
                )
                for new in range(0, min(row["amount"], 29_900), 1000)
            ],
            [({"term": new}, abs(new - row["term"]) * 0.0137) for new in (12, 24, 36, 48, 60, 240)],
            [
                ({"job": new}, 1.7)
                for new in ["clerk", "typist", "smith", "temp", "refused"][: 5 - (kind == "forest")]
            ],
            [({"deposit": new}, abs(new - row["deposit"]) * 1.1e-3) for new in (0, 499, 500, 9000)],
        ]
        cells = [pair for i in range(4) for j in range(i) for pair in product(moves[i], [({}, 0), *moves[j]])]
        cells += [(move, ({}, 0)) for move in moves[0]]
        approved = is_approved(assessor, [row | one[0] | other[0] for one, other in cells])
        costs = sorted(
            one[1] + other[1] for (one, other), works in zip(cells, approved, strict=True) if works
        )
        assert [each["cost"] for each in offers] == pytest.approx(costs[:1])
        n_offers += len(offers)
    assert n_offers > 25


def test_an_unusual_input_that_no_offer_changes_leaves_none(server, models):
    unusual, guarded = DECLINED | {"income": 5000}, make_assessor(server, models["boosted"])
    unguarded = make_assessor(server, models["boosted"], policy=POLICY["policy"] | {"on_unusual": "score"})
    assert describe_assessment(guarded, guarded.read_rows([unusual])).fields["counter_offers"] == []
    assert describe_assessment(unguarded, unguarded.read_rows([unusual])).fields["counter_offers"]


def test_offers_are_stored_replayed_and_approved(client, client_with_scope, models):
    lender = Lender(client).deploy(models["boosted"], **POLICY)
    decision = lender.decide(DECLINED)
    offers, address = decision["counter_offers"], f"/v1/decisions/{decision['id']}"
    assert decision["outcome"] == "decline" and offers
    for offer in offers:
        again = lender.decide(changed(DECLINED, offer))
        assert (again["outcome"], again["counter_offers"]) == ("approve", [])
        assert offer == {name: again.get(name, value) for name, value in offer.items()}
    dry_run = client.post(f"{lender.url}/decisions?dry_run=true", json={"applicant": DECLINED})
    assert answer(dry_run)["counter_offers"] == answer(client.get(address))["counter_offers"] == offers

    plain = lender.deploy(models["forest"]).decide(DECLINED | {"amount": 29000, "job": "temp"})
    assert "counter_offers" not in plain
    assert "give `vary`" in answer(client.post(f"/v1/decisions/{plain['id']}/counterfactuals"), 422)["detail"]
    replay = lender.replay(decision)
    assert replay["matches"] and replay["replayed"]["counter_offers"] == offers
    found = answer(client_with_scope("review").post(f"{address}/counterfactuals"))
    assert found["complete"] and all(each["paths"] for each in found["alternatives"])
    assert [{name: each[name] for name in offers[0]} for each in found["alternatives"]] == offers
    wider = {"vary": VARY | {"debt": {}, "job": {}}, "limit": 1}
    assert len(answer(client.post(f"{address}/counterfactuals", json=wider))["alternatives"]) == 1
    assert client_with_scope("score").post(f"{address}/counterfactuals").status_code == 404
    assert answer(client.post(f"/v1/decisions/{again['id']}/counterfactuals"))["already_met"]


def test_names_match_in_any_case_and_offers_spell_them_as_the_application_did(client, models):
    expected = Lender(client).deploy(models["boosted"], **POLICY).decide(DECLINED)
    vary = {"Amount": VARY["amount"] | {"scales": ["INSTALMENT"]}, "Term": VARY["term"]}
    lender = Lender(client).deploy(models["boosted"], **POLICY | {"counter_offers": {"vary": vary}})
    decision = lender.decide(shouted := {name.upper(): value for name, value in DECLINED.items()})
    assert decision["counter_offers"] == [
        each | {"changes": {name.upper(): change for name, change in each["changes"].items()}}
        for each in expected["counter_offers"]
    ]
    assert lender.decide(changed(shouted, decision["counter_offers"][0]))["outcome"] == "approve"
    own, plain = (
        answer(client.get(f"/v1/decisions/{each['id']}/what-if", params={"feature": name}))
        for each, name in [(decision, "Amount"), (expected, "amount")]
    )
    assert own == plain


def test_an_inputs_values_that_the_model_cannot_score_are_not_offered(server, models):
    inputs = {"job": {"values": ["clerk", "temp", "student"]}}
    assessor = make_assessor(
        server, models["boosted"], inputs=inputs, rules=[], counter_offers={"vary": {"job": {}}}
    )
    found = offers_of(assessor, [row | {"job": "temp"} for row in applicants(40)])
    assert {each["changes"]["job"]["to"] for _, offers in found for each in offers} == {"clerk"}


def test_no_offer_or_alternative_moves_an_applicant_to_the_other_side(client, models):
    strict = {"approve_below": 0, "decline_from": 0}
    challenger = {"model_id": models["boosted"]["id"], "share": 0.5, "policy": strict}
    lender = Lender(client).deploy(models["boosted"], **POLICY, challenger=challenger)
    rows, sent_back = applicants(60), []
    for row, response in zip(rows, map(lender.post, rows), strict=True):
        decision = response.json()
        if decision.get("decided_by") == "champion" and decision["outcome"] != "approve":
            wider = {"vary": VARY | {"debt": {}, "job": {}, "since": {}}}
            found = answer(client.post(f"/v1/decisions/{decision['id']}/counterfactuals", json=wider))
            assert not found["complete"] and notice_codes(found) == {("other_side", None)}
            sent_back += [changed(row, each) for each in found["alternatives"] + decision["counter_offers"]]
    assert {lender.decide(row)["outcome"] for row in sent_back} == {"approve"}
    for vary, assign_by in [(VARY, "term"), ({name: {} for name in FEATURES}, None)]:
        offers = {"vary": vary, "max_changes": 1}
        refusal = lender.put(
            models["boosted"], counter_offers=offers, challenger=challenger | {"assign_by": assign_by}
        )
        assert answer(refusal, 422)["errors"][0]["field"] == "challenger.assign_by"


def test_a_protected_field_is_never_varied(client, models):
    same_trait = {
        "inputs": {"creed": {"type": "numeric"}},
        "counter_offers": {"vary": {"creed": {"values": [1]}}},
    }
    lender = Lender(client).deploy(models["boosted"], **POLICY)
    address = f"/v1/decisions/{lender.decide(DECLINED)['id']}"
    refusals = [
        lender.put(models["boosted"], **POLICY | same_trait),
        lender.put(models["boosted"], **POLICY | {"protected": ["term"]}),
        lender.put(models["boosted"], **POLICY | {"protected": ["instalment"]}),
        client.post(f"{address}/counterfactuals", json={"vary": {"religion": {}}}),
        client.get(f"{address}/what-if", params={"feature": "religion"}),
    ]
    assert all("protected" in answer(each, 422)["detail"] for each in refusals)


def test_a_version_whose_offers_would_slow_its_decisions_is_refused(client, models):
    many = {"values": list(range(2000, 12_000))}
    policy = {"approve_below": 0.25, "decline_from": 0.35, "on_unusual": "score"}
    offers = {"vary": {"amount": many, "instalment": many, "income": many}}
    refusal = Lender(client).put(models["boosted"], policy=policy, counter_offers=offers)
    assert "the limit is 200,000,000" in answer(refusal, 413)["detail"]


@pytest.mark.parametrize("feature", ["amount", "deposit", "job"])
def test_a_decisions_what_if_has_the_outcome_of_both_ends_of_each_segment(
    server, client_with_scope, models, feature
):
    lender, reviewer = Lender(server.client).deploy(models["boosted"], **POLICY), client_with_scope("review")
    row = DECLINED | {"amount": 9000, "term": 60, "instalment": 170}
    address, query = f"/v1/decisions/{lender.decide(row)['id']}", {"feature": feature}
    curve = answer(reviewer.get(f"{address}/what-if", params=query))
    assessor = Assessor(Version.model_validate(lender.version), in_memory(server, models["boosted"]))
    cases = [(value, each) for each in curve["segments"] for value in values_in(each)]
    found = assessor.assess(assessor.read_rows([row | {feature: value} for value, _ in cases])).assessments
    for each, (_, segment) in zip(found, cases, strict=True):
        assert (None if each.rejection else each.outcome) == segment["outcome"]
        assert (each.probability, each.rules) == (segment["probability"], segment["rules"])
    assert len({each["outcome"] for each in curve["segments"]}) > 1
    picture = Drawing(reviewer.get(f"{address}/pictures/what-if", params=query))
    assert {"Approve below 25%", "Decline from 35%"} <= set(picture.texts)


def test_a_row_that_the_inputs_refuse_has_no_picture(client, models):
    address = f"{Lender(client).deploy(models['boosted'], **POLICY).url}/pictures/what-if"
    refusal = client.post(address, json={"row": DECLINED | {"deposit": "much"}, "feature": "deposit"})
    assert answer(refusal, 422)["errors"][0]["field"] == "deposit"
