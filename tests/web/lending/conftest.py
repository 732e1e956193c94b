"""Fixtures for the lending pages: two models, a deployment with a past, and the console under each scope."""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.api import answer, to_rows
from tests.lending.lending import Lender, book, rule, when
from tests.web.visitor import signed_in_client


@pytest.fixture(scope="package")
def loans(api):
    names = [f"Applicant Number{row}" for row in range(1200)]
    return api.upload({"borrower": names, **book(1200)})


@pytest.fixture(scope="package")
def tree(api, loans):
    return api.train(loans, name="the tree", exclude=["borrower"], params={"min_samples_leaf": 40})


@pytest.fixture(scope="package")
def forest(api, loans):
    settings = {"algorithm": "random_forest", "params": {"n_trees": 8}, "class_weight": "balanced"}
    return api.train(loans, name="the forest", exclude=["borrower"], **settings)


@pytest.fixture
def lender(client):
    return Lender(client)


@pytest.fixture(scope="package")
def veteran(client, tree, forest):
    """Version 1 made 10 decisions with the tree. Version 2 made 120 with the forest, and has outcomes."""
    lender, rows = Lender(client).deploy(tree, note="The first policy"), to_rows(book(120, seed=5))
    applicants = [
        {**row, "y": None, "sex": "FM"[n % 2] if n else "unusual answer", "email": "someone@example.org"}
        for n, row in enumerate(rows)
    ]
    for applicant in applicants[:10]:
        lender.decide(applicant)
    settings = {"protected": ["sex"], "challenger": {"model_id": tree["id"]}, "note": "It ranks better"}
    lender.deploy(forest, rules=[rule("indebted", when("debt", ">", 0.95))], **settings)
    lender.decisions = lender.decide_all(applicants)
    outcomes = [
        {"decision_id": decision["id"], "went_bad": row["y"] == "bad"}
        for decision, row in zip(lender.decisions, rows, strict=True)
        if decision["outcome"] == "approve"
    ]
    answer(lender.report(*outcomes))
    referral = next(each for each in lender.decisions if each["outcome"] == "refer")
    answer(lender.review(referral, note="She showed her payslips"))
    return lender


@pytest.fixture(scope="package")
def key_of(client):
    return cache(
        lambda scope: answer(client.post("/v1/keys", json={"name": scope, "scope": scope}), 201)["key"]
    )


@pytest.fixture(scope="package")
def console_of(server, key_of):
    with ExitStack() as stack:
        yield cache(lambda scope: stack.enter_context(signed_in_client(server, key_of(scope))))


@pytest.fixture(scope="package")
def console(console_of):
    return console_of("admin")
