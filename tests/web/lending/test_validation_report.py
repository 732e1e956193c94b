"""Tests of a version's report for a validator."""

import re

import pytest

from app.web.formatting import figure, percent
from tests.api import answer
from tests.lending.lending import RISKY, SAFE, book, rule, when
from tests.web.visitor import words

CHAPTERS = "Data Model Performance Calibration Policy Reasons Fairness Monitoring History"


def read(client, lender, **query):
    """Return the words of the summary and of each chapter, by title."""
    text = words(client.get(f"{lender.url}/report", params=query).raise_for_status())
    pattern = "".join(rf"(.*) {number}\. {title} " for number, title in enumerate(CHAPTERS.split(), 1))
    return dict(
        zip(["Summary", *CHAPTERS.split()], re.fullmatch(f"{pattern}(.*)", text).groups(), strict=True)
    )


def test_it_has_the_apis_figures_of_the_active_version(client, veteran, forest):
    report, live = read(client, veteran), veteran.monitor(version=2)
    fairness = answer(client.get(f"{veteran.url}/fairness", params={"by": "sex", "version": 2}))
    men = next(each for each in fairness["groups"] if each["value"] == "M")
    line = answer(client.get(f"{veteran.url}/cutoffs"))["items"][5]
    assert "Decisions 120" in report["Summary"] and "What this report lacks" not in report["Summary"]
    assert forest["dataset"]["sha256"] in report["Data"] and forest["checksum"] in report["Model"]
    assert f"{figure(forest['metrics']['holdout']['auc'])}" in report["Performance"]
    assert f"{line['approve_below']} {percent(line['approval_rate'])}" in report["Policy"]
    assert "debt is above 0.95" in report["Policy"] and "income:" in report["Reasons"]
    assert f"M 60 {percent(men['approval_rate'])}" in report["Fairness"]
    assert f"Went bad {percent(live['performance']['observed'])}" in report["Monitoring"]
    assert "The challenger is the tree" in report["Monitoring"]
    assert "Model the tree the forest" in report["History"]


def test_the_calibrated_bands_predict_as_many_bad_rows_as_there_are(client, veteran):
    report = read(client, veteran)

    def excess(chapter):
        bands = re.findall(r" (\d+) (0\.\d+) ([01]\.\d+) \d\.\d+ [\d.]+%", report[chapter])
        assert len(bands) > 5
        return sum(int(rows) * (float(predicted) - float(observed)) for rows, predicted, observed in bands)

    assert abs(excess("Calibration")) < 2 and excess("Performance") > 10  # the forest has class weights
    assert "flatters it" in report["Calibration"]


def test_it_holds_nothing_of_an_applicant_and_loads_nothing(client, veteran):
    response = client.get(f"{veteran.url}/report")
    for private in "someone@example.org", "payslips", "decision_0", "Applicant Number", "unusual answer":
        assert private not in response.text
    assert "Not shown: 1 group with under 30 decisions" in words(response)
    assert not re.search(r'<(script|link|img)|href="[^#]|src=', response.text)
    assert response.headers["content-disposition"] == f'inline; filename="{veteran.name}-version-2.html"'


def test_only_an_admin_reads_who_switched(server, client, key_of, veteran):
    assert re.search(
        "Made version 2 .* LEAFPATH_ADMIN_KEY .* It ranks better", read(client, veteran)["History"]
    )
    with server.client_with(key_of("train")) as analyst:
        history = read(analyst, veteran)["History"]
    assert "LEAFPATH_ADMIN_KEY" not in history and "needs an admin key" in history
    with server.client_with(key_of("review")) as reviewer:
        assert reviewer.get(f"{veteran.url}/report").status_code == 403


def test_an_earlier_version_covers_its_own_decisions_and_says_what_it_lacks(api, client, console, veteran):
    report = read(client, veteran, version=1)
    assert "It is not active" in report["Summary"] and "Decisions 10 " in report["Monitoring"]
    for chapter, why in ("Fairness", "names no protected field"), ("Monitoring", "No repayment of this"):
        assert why in report[chapter] and why in report["Summary"]
    assert client.get(f"{veteran.url}/report", params={"version": 3}).status_code == 404
    assert "version 1</h1>" in api.leafpath.get_validation_report(veteran.name, version=1).text
    saved = console.get(f"/console/deployments/{veteran.name}/report/file", params={"version": 1})
    assert saved.headers["content-disposition"].startswith("attachment") and "version 1</h1>" in saved.text


@pytest.mark.parametrize("holdout", [{"fraction": 0.3}, None])
def test_it_outlasts_the_dataset_and_needs_no_held_out_rows_or_decisions(api, client, lender, holdout):
    dataset_id = api.upload(book(400))
    model = api.train(dataset_id, holdout=holdout)
    lender.deploy(model, rules=[rule("indebted", when("debt", ">", 0.9))], protected=["sex"])
    client.delete(f"/v1/datasets/{dataset_id}").raise_for_status()
    report = read(client, lender)
    assert model["dataset"]["sha256"] in report["Data"] and "has since been deleted" in report["Data"]
    assert all(
        "No decision of this version" in report[each] for each in ("Summary", "Fairness", "Monitoring")
    )
    assert ("leaves out all inputs and rules" if holdout else "no scores of rows") in report["Policy"]


def test_its_summary_says_that_the_bad_rate_leaves_out_the_challengers_loans(client, lender, tree, forest):
    lender.deploy(tree, challenger={"model_id": forest["id"], "share": 0.001})
    answer(lender.report({"decision_id": lender.decide(SAFE)["id"], "went_bad": False}))
    assert "of the champion's 1 reported loan" in read(client, lender)["Summary"]


def test_a_deleted_deployments_history_is_not_that_of_its_namesake(client, lender, tree):
    lender.deploy(tree, note="Of the deleted one")
    client.delete(lender.url).raise_for_status()
    lender.deploy(tree, note="Of the new one").decide(RISKY)
    history = read(client, lender)["History"]
    assert "Of the new one" in history and "deleted one" not in history and "older than" not in history
