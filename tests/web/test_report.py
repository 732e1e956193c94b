"""Tests of the model report."""

import re

import pytest

from tests.api import answer
from tests.web.books import SCRIPT, plain_book


def open_saved(page, client, model, folder):
    """Save the report to a file, open it, and return its text. It must load nothing else."""
    path, requests = folder / "report.html", []
    path.write_bytes(client.get(f"/v1/models/{model['id']}/report").raise_for_status().content)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert requests == [path.as_uri()]
    assert page.locator("script, img, link, a").count() == 0
    return page.locator("main").inner_text()


@pytest.mark.parametrize("kind", ["cart", "forest", "c50", "rules"])
def test_every_kind_of_model_has_a_report_that_stands_alone(page, client, hostile, tmp_path, kind):
    model = hostile[kind]
    text = open_saved(page, client, model, tmp_path)
    dataset = answer(client.get(f"/v1/datasets/{hostile['dataset_id']}"))
    for fact in dataset["sha256"], model["checksum"], f"{model['metrics']['holdout']['auc']:.3f}", SCRIPT:
        assert fact in text
    assert page.locator("svg").count() >= 5
    assert page.locator("main").evaluate("main => getComputedStyle(main).maxWidth") != "none"
    if kind != "forest":
        listed = page.get_by_role("region", name=re.compile("Leaves|Rules")).locator("tbody tr").count()
        assert listed == model["size"]["leaves"] + (kind == "rules")


def test_it_states_the_preparation_the_notices_and_where_missing_values_go(api, client, page, tmp_path):
    book = plain_book()
    book |= {"loan_id": range(1, 401), "debt": [None] * 7 + book["debt"][7:].tolist()}
    steps = [
        {"step": "fill", "columns": "debt", "value": 12345},
        {"step": "map", "columns": "housing", "map": {"own": "owner"}},
    ]
    model = api.train(book, prepare=steps, holdout=None, cross_validation={"folds": 2})
    text = open_saved(page, client, model, tmp_path)
    assert re.search(r"debt\s+fill\s+.*12345\s+7\n", text) and "map: (own: owner)" in text
    assert "'loan_id' looks like an id" in text
    assert re.search(r"\(income >= \S+ or missing\)", text)
    assert "Cross-validation" in text


def test_a_model_and_its_report_keep_the_checksums_of_deleted_datasets(api, client, page, tmp_path):
    ids = api.upload(plain_book()), api.upload(plain_book(100))
    model = api.train(ids[0], target="income", holdout={"dataset_id": ids[1]})
    datasets = [answer(client.get(f"/v1/datasets/{each}")) for each in ids]
    for each in ids:
        client.delete(f"/v1/datasets/{each}").raise_for_status()
    model = answer(client.get(f"/v1/models/{model['id']}"))
    text = open_saved(page, client, model, tmp_path)
    assert text.count("has since been deleted") == 2 and "RMSE" in text
    for kept, dataset in zip((model["dataset"], model["holdout_dataset"]), datasets, strict=True):
        for field in "sha256", "name":
            assert kept[field] == dataset[field] and dataset[field] in text
