"""Making, previewing and switching versions in the console, by plain posts of the pages' own forms."""

import re

import pytest

from app.lending.deployments.schemas import VersionRequest
from app.web.console.forms.schema import join, shape_of
from tests.api import answer
from tests.lending.lending import POLICY, RISKY, at_once, book, rule, when
from tests.servers import wait_for_job
from tests.web.visitor import Controls, faults, send, words

SWITCH = {"_switch": ""}
_OF_THE_VERSION = ("version", "replaces", "created_at", "switched_at", "note")


def full_settings(challenger):
    """Every setting away from its default, with values that a control's text could be mistaken for."""
    by_value = [
        {**when("income", "<", 20.5), "text": "Income is very low"},
        {**when("job", "in", ["temp"]), "text": "The job is temporary"},
    ]
    reasons = [
        {"code": "007", "text": "Means", "missing_text": "None", "features": ["job", "income"]}
        | {"text_by_value": by_value}
    ]
    codes = [1, "1.10", "1,200", True, "two\nlines"]
    return {
        "policy": {"approve_below": 0.1 + 0.2, "decline_from": 0.5, "on_unusual": "reject"},
        "calibration": "isotonic",
        "points": {"score": -500, "at_odds": 1e-7, "to_double_odds": 33.3},
        "materiality": {"min_contribution": 0, "min_share": 0.2},
        "reason_baseline": "near_cutoff",
        "reasons": reasons,
        "inputs": {
            "income": {"required": True, "min": 0, "max": 1e6},
            "opened.on": {"type": "date", "min": "2020-01-31"},
            "code": {"type": "categorical", "values": codes},
            "customer": {"type": "text"},
        },
        "rules": [
            rule("12", when("debt", ">=", 0.9), {**when("code", "not_in", codes[1:]), "takes_missing": True}),
            rule("new", when("opened.on", ">", "2024-01-01"), when("job", "is_present"), then="refer"),
        ],
        "grades": [
            {
                "name": "1",
                "below": 0.1,
                "terms": {"rate": "5", "limit": "1,200", "fee": None, "fixed": "true"},
            },
            {"name": "1.0", "below": 1, "terms": {"rate": 5.5, "limit": 1200, "fee": 0, "fixed": False}},
        ],
        "counter_offers": {
            "vary": {
                "debt": {
                    "min": 0,
                    "max": 0.8,
                    "step": 0.05,
                    "direction": "down",
                    "cost": 2,
                    "scales": ["income"],
                },
                "job": {"values": ["clerk"]},
            },
            "max_changes": 1,
            "limit": 2,
        },
        "protected": ["sex", "date of birth"],
        "challenger": {
            "model_id": challenger["id"],
            "share": 0.25,
            "assign_by": "customer",
            "bad_class": "good",
            "policy": {"approve_below": 0.95, "decline_from": 0.99, "on_unusual": "score"},
            "calibration": "none",
            "reasons": [{**reasons[0], "text": "Other means"}],
        },
    }


def edit(console, lender, **query):
    return console.get("/console/deploy", params={"deployment": lender.name, **query})


def switch(console, page, changes=()):
    checked = send(console, page, changes)
    assert checked.status_code == 200, words(checked)
    switched = send(console, checked, button=SWITCH)
    assert switched.status_code == 303, words(switched)


def settings_of(lender):
    version = answer(lender.client.get(lender.url))
    return {name: value for name, value in version.items() if name not in _OF_THE_VERSION}


def leaves(shape, key=""):
    """Yield the control's name for each field of a request, in the first row of each list."""
    if shape.fields:
        for name, field in shape.fields.items():
            yield from leaves(field, join(key, name))
    elif shape.entry:
        yield from leaves(shape.entry, f"{key}.0.value")
    elif shape.item and shape.item.fields:
        yield from leaves(shape.item, f"{key}.0")
    else:
        yield key


def test_the_form_has_every_setting_and_an_edit_changes_only_what_was_typed(console, lender, tree, forest):
    lender.deploy(forest, **full_settings(tree))
    before, page = settings_of(lender), edit(console, lender)
    assert set(leaves(shape_of(VersionRequest))) - Controls(page).names == {"accept"}

    switch(console, page)
    assert repr(settings_of(lender)) == repr(before)  # unlike ==, this tells 1 from true

    typed = {"rules.0.code": "13", "grades.0.name": "A", "challenger.share": ",5", "note": "Tidied"}
    switch(console, edit(console, lender), typed)
    before["rules"][0]["code"], before["grades"][0]["name"] = "13", "A"
    after = settings_of(lender)
    assert repr([after["rules"], after["grades"]]) == repr([before["rules"], before["grades"]])
    entry = lender.audit()[0]
    assert (entry["actor"]["name"], entry["note"], entry["action"]) == ("admin", "Tidied", "version.created")
    assert entry["changes"]["challenger.share"] == {"from": 0.25, "to": 0.5}
    assert {name.partition(".")[0] for name in entry["changes"]} == {
        "version",
        "rules",
        "grades",
        "challenger",
    }


@pytest.mark.parametrize("calibration", ["auto", "none"])
def test_defaults_and_what_a_challenger_inherits_stay_so(console, lender, tree, forest, calibration):
    own = {"reasons": []} if calibration == "none" else {}
    reasons = [{"code": "debt", "text": "Too much debt", "features": ["debt"]}]
    lender.deploy(
        forest, calibration=calibration, reasons=reasons, challenger={"model_id": tree["id"], **own}
    )
    switch(console, edit(console, lender), {"policy.decline_from": "0.6"})
    changed = {"version", "policy.decline_from", "challenger.policy.decline_from"}
    assert set(lender.audit()[0]["changes"]) == changed


def test_a_new_deployment_needs_a_free_name_and_its_warnings_accepted(api, console, lender, tree):
    columns = book(600)
    model = api.train({**columns, "gender": columns["job"]}, features=["income", "gender"])
    page = console.get("/console/deploy", params={"model_id": model["id"]})
    typed = {"bad_class": "bad", "policy.approve_below": ".3", "policy.decline_from": "0,5"}
    assert "Use up to 100 letters" in faults(send(console, page, typed | {"name": "my loans"}))["name"]

    checked = send(console, page, typed | {"name": lender.name})
    assert "Approval rate against bad rate" in checked.text and "suggests sex" in words(checked)
    refused = send(console, checked, button=SWITCH)
    assert "Tick this" in words(refused) and lender.client.get(lender.url).status_code == 404
    accepted = {"accept_sensitive_feature": Controls(refused).values["checked"]}
    assert send(console, refused, accepted, SWITCH).status_code == 303
    version = settings_of(lender)
    assert (version["accept"], version["policy"].items() >= POLICY.items()) == (["sensitive_feature"], True)
    assert "A deployment has this name" in faults(send(console, refused, accepted, SWITCH))["name"]


@pytest.mark.parametrize(
    ("typed", "key", "message"),
    [
        ({"policy.approve_below": ""}, "policy.approve_below", "Fill this in"),
        ({"policy.approve_below": "15"}, "policy.approve_below", "from 0 to 1"),
        ({"policy.approve_below": "15%"}, "policy.approve_below", "Type a number"),
        ({"policy.decline_from": "0.2"}, "policy.approve_below", "can't be above “Decline from”"),
        ({"rules.0.when.0.threshold": "much"}, "rules.0", "'much'"),
        ({"rules.0.when.0.threshold": ""}, "rules.0.when.0.threshold", "needs"),
        ({"rules.0.text": " "}, "rules.0.text", "Fill this in"),
        ({"grades.0.below": "0.95", "grades.0.name": ""}, "grades.0.name", "Fill this in"),
        ({"grades.1.below": "0.2"}, "grades", "would have no grade"),
        ({"protected": "income"}, "protected", "the model has the feature"),
        ({"protected": "sex, income"}, "protected", "a line of its own"),
        ({"inputs.0.value.min": "none at all"}, "inputs.0", "can't be read. Type a number."),
        ({"grades.0.below": "0.9"}, "grades", "a higher “Probability below”"),
        ({"bad_class": ""}, "bad_class", "Fill this in"),
    ],
)
def test_a_mistake_is_marked_at_its_control_and_kept(console, lender, tree, typed, key, message):
    grades = [{"name": "A", "below": 0.1}, {"name": "B", "below": 0.9}]
    lender.deploy(tree, rules=[rule("indebted", when("debt", ">", 0.9))], grades=grades, inputs={"debt": {}})
    refused = send(console, edit(console, lender), typed, SWITCH)
    assert refused.status_code == 422 and message in faults(refused).get(key, ""), faults(refused)
    kept = Controls(refused).values
    assert all(kept.get(name, [""]) == [text] for name, text in typed.items())
    assert len(lender.audit()) == 1


def test_pages_do_not_send_their_reader_to_the_api(api, console, lender, tree, loans):
    rules = [rule("nearly all", when("debt", ">", 0.1))]
    lender.deploy(tree, rules=rules, inputs={"income": {"required": True}})
    policy = words(console.get(f"/console/deployments/{lender.name}/policy"))
    assert "Add “is present”" in policy and "Its inputs would refuse" in policy and "422" not in policy
    assert "/v1/" not in words(console.get("/console/deployments/misspelt"))
    rule_set = api.train(loans, algorithm="c50", exclude=["borrower"], params={"rules": True})
    refused = send(console, edit(console, lender), {"model_id": rule_set["id"]})
    assert "not as a rule set" in faults(refused)["model_id"]
    assert "/console/deploy?" not in console.get(f"/console/models/{rule_set['id']}").text


def test_only_the_draft_that_was_checked_is_switched_to_and_only_once(console, lender, tree):
    lender.deploy(tree)
    page = edit(console, lender)
    assert send(console, page, button=SWITCH).status_code == 409
    checked = send(console, page, {"policy.approve_below": "0.2"})
    assert send(console, checked, {"policy.approve_below": "0.25"}, SWITCH).status_code == 409

    lender.deploy(tree, rules=[rule("theirs", when("debt", ">", 0.9))])
    again = send(console, checked, button=SWITCH)
    assert again.status_code == 409 and "Version 2 became active after this draft was begun" in words(again)
    assert "Rules: theirs, when debt is above 0.9" in words(again)

    statuses = at_once(lambda _: send(console, again, button=SWITCH).status_code, range(3))
    assert sorted(statuses) == [303, 409, 409] and answer(lender.client.get(lender.url))["version"] == 3


def test_an_analyst_previews_a_draft_and_an_admin_switches_to_it(console_of, client, lender, tree, loans):
    analyst, admin = console_of("train"), console_of("admin")
    lender.deploy(tree).decide(RISKY, reference="first")
    checked = send(analyst, edit(analyst, lender), {"policy.decline_from": "1", "note": "Refer them all"})
    assert "checked" not in Controls(checked).names
    assert send(analyst, checked, button=SWITCH).status_code == 403
    for source, n_rows in ("", "1"), (loans, "1,200"):
        address = send(analyst, checked, {"dataset_id": source}, {"_preview": ""}).headers["location"]
        preview = answer(client.get(address.replace("/console", "/v1")))
        wait_for_job(client, preview["job_id"])
        shown = words(analyst.get(address))
        assert f"Applicants {n_rows} " in shown and "Cutoffs: decline from 0.5 1" in shown
    assert analyst.get(f"{address}/file").status_code == 200

    switch(admin, admin.get("/console/deploy", params={"from_preview": preview["id"]}))
    assert (lender.decide(RISKY)["outcome"], lender.audit()[0]["note"]) == ("refer", "Refer them all")


def test_a_preview_of_no_decisions_and_a_change_without_settings_say_so(console, lender, tree):
    address = f"/console/deployments/{lender.name}"
    preview = lender.deploy(tree).deploy(tree, counter_offers={"vary": {"debt": {}}}).preview(tree)
    assert "no decisions in this time" in words(console.get(f"/console/previews/{preview['id']}"))
    assert "vary, debt yes \N{EN DASH}" in words(console.get(f"{address}/versions/1/switch"))
    assert "probability of y = bad below" in words(console.get(address))


def test_a_rollback_shows_its_changes_and_is_refused_after_another_switch(console_of, lender, tree, forest):
    console, address = console_of("admin"), f"/console/deployments/{lender.name}"
    lender.deploy(tree).deploy(forest)
    page = console.get(f"{address}/versions/1/switch")
    assert "Model the forest the tree" in words(page)
    assert send(console_of("train"), page).status_code == 403
    lender.deploy(forest, protected=["sex"])
    refused = send(console, page, {"note": "Too many declines"})
    assert refused.status_code == 409 and "Protected fields sex" in words(refused)

    assert [send(console, refused).status_code for _ in range(2)] == [303, 303]
    assert lender.decide(RISKY)["version"] == 1 and len(lender.audit(action="deployment.rolled_back")) == 1
    history = words(console.get(f"{address}/history", params={"changed": "version"}))
    assert re.search(r"Rolled back to version 1 .* admin .* Too many declines .* Made version 3", history)
    assert console_of("train").get(f"{address}/history").status_code == 403


def test_a_deployment_is_deleted_only_without_decisions(console, lender, tree, veteran):
    assert console.get(f"/console/deployments/{veteran.name}/delete").status_code == 409
    page = console.get(f"/console/deployments/{lender.deploy(tree).name}/delete")
    assert "Its only version goes" in words(page) and send(console, page).status_code == 303
    assert lender.client.get(lender.url).status_code == 404
