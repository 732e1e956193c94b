"""The console's pages of monitoring, batches and retraining, by plain requests."""

import re
from datetime import UTC, datetime

import pytest

from app.web.formatting import percent
from tests.api import answer
from tests.lending.lending import RISKY, SAFE
from tests.servers import wait_for_job
from tests.web.visitor import faults, send, words

SECTIONS = "drift", "repayments", "overrides", "fairness", "challenger"


@pytest.fixture
def show(console, veteran):
    return lambda section, **query: console.get(
        f"/console/deployments/{veteran.name}/{section}", params=query
    )


def test_each_section_shows_the_apis_figures(show, client, veteran):
    report = veteran.monitor()
    fairness = answer(client.get(f"{veteran.url}/fairness", params={"by": "sex"}))
    women = next(each for each in fairness["groups"] if each["value"] == "F")
    assert f"Went bad {percent(report['performance']['observed'])}" in words(show("repayments"))
    assert f"Waiting {report['reviews']['pending']} " in words(show("overrides"))
    assert f"F {women['decisions']} {percent(women['approval_rate'])}" in words(show("fairness"))
    assert "too few: 30 needed" in words(show("fairness"))
    assert f"Both {report['challenger']['both']['applicants']} " in words(show("challenger"))


def test_a_notice_and_the_table_round_an_impact_ratio_alike(console, lender, tree):
    applicants = [SAFE | {"sex": "M"}] * 30 + [each | {"sex": "F"} for each in [SAFE] * 5 + [RISKY] * 25]
    lender.deploy(tree, protected=["sex"]).decide_all(applicants)
    shown = words(console.get(f"/console/deployments/{lender.name}/fairness"))
    interval = re.search(r"approved 0\.16 times as often as 'M' \(from (.*?)\)", shown)[1]
    assert f"{interval} 0.16 below" in shown


def test_drift_leads_to_the_earlier_version_and_says_how_many_decisions_it_needs(show):
    latest = show("drift")
    assert "Decisions 130" in words(latest) and 'href="?version=1' in latest.text
    earlier = words(show("drift", version=1, side=""))
    assert "Decisions 10" in earlier and "needs about 100 decisions" in earlier
    assert "Version 1 has no challenger" in words(show("challenger", version=1))
    assert show("overrides", version=1, side="challenger").status_code == 200


@pytest.mark.parametrize("section", SECTIONS)
def test_a_period_includes_both_of_its_days(show, veteran, section):
    day = datetime.fromisoformat(veteran.decisions[0]["created_at"]).astimezone(UTC).date()
    one_day = show(section, since=day, through=day)
    assert one_day.status_code == 200 and "There are no decisions" not in words(one_day)
    assert "There are no decisions" in words(show(section, since="2001-01-01", through="2001-01-01"))
    assert faults(show(section, since=day, through="2001-01-01")) == {
        "through": "This can't be before “First day”."
    }


@pytest.mark.parametrize(
    ("section", "query"),
    [
        ("drift", {"recent": "5"}),
        ("drift", {"since": "yesterday"}),
        ("fairness", {"by": "sexx"}),
        ("fairness", {"reference": "nobody"}),
        ("fairness", {"bands": "25 forty"}),
    ],
)
def test_a_mistake_is_marked_at_its_filter(show, section, query):
    assert list(faults(show(section, **query))) == list(query)


@pytest.mark.parametrize(
    ("section", "kind", "shown"),
    [("batches", "batch-decisions", "reasons of 1,200 rows"), ("retraining", "extracts", "Train a model")],
)
def test_a_job_is_started_and_leads_to_its_result(show, console, client, loans, section, kind, shown):
    started = send(console, show(section), {"dataset_id": loans} if section == "batches" else {})
    address = started.headers["location"]
    wait_for_job(client, answer(client.get(f"/v1/{kind}/{address.rpartition('/')[2]}"))["job_id"])
    assert shown in words(console.get(address)) and address in show(section).text
