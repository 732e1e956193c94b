"""Protected fields are never used, and sensitive ones only if that is accepted."""

import numpy as np
import pytest

from app.lending.policy.protected import find_protected, suggested_traits
from tests.api import answer, notice_codes
from tests.lending.lending import RISKY, SAFE, book, rule, when
from tests.servers import wait_for_job

SENSITIVE = {
    "sex": "sex SEX CODE_GENDER applicantSex coapplicantsex sex_male is_female Geschlecht género sex1",
    "race": "race applicant_race_1 RaceCode derived-ethnicity isHispanic",
    "religion": "religion Religious_Affiliation",
    "marital status": "marital marital.status MaritalStatus MARRIAGE is_married NAME_FAMILY_STATUS",
    "nationality": "nationality native.country foreign_worker CountryOfBirth us_citizen nationalité",
}
HARMLESS = """trace Essex ESSEX Middlesex_branch sextile grace_period bracelet terrace raceway embrace
    engendered international_plan foreign_currency good_faith_estimate country origination_country
    SeniorCitizen country_origination_fee malevolent forecasted age status family_size"""


def test_names_that_suggest_a_trait_are_told_from_those_that_only_contain_its_letters():
    for trait, names in SENSITIVE.items():
        assert [name for name in names.split() if suggested_traits(name) != [trait]] == []
    assert [name for name in HARMLESS.split() if suggested_traits(name)] == []


def test_a_protected_field_is_found_under_any_spelling():
    protected = ["Date of birth", "sex"]
    names = ["date_of_birth", "ApplicantAge", " SEX", "gender", "personal_status_sex", "Essex", "account_age"]
    expected = ["Date of birth"] * 2 + ["sex"] * 3 + [None] * 2
    assert [find_protected(name, protected) for name in names] == expected


@pytest.fixture(scope="module")
def with_gender(api):
    return api.train(book(400) | {"Gender": np.resize(["f", "m"], 400)})


def test_nothing_that_decides_may_use_a_protected_field(lender, tree, with_gender):
    age = {"inputs": {"Age_Years": {"type": "numeric"}}, "protected": ["age years"]}
    for model, changes, cause in [
        (tree, {"protected": ["J.O.B."]}, "the model has the feature 'job'"),
        (with_gender, {"protected": ["sex"]}, "the model has the feature 'Gender'"),
        (
            tree,
            {"protected": ["gender"], "challenger": {"model_id": with_gender["id"]}},
            "For the `challenger`",
        ),
        (tree, age | {"rules": [rule("old", when("age_years", ">", 70))]}, "the rule 'old' tests"),
        (tree, age | {"counter_offers": {"vary": {"Age_Years": {"min": 18, "max": 90}}}}, "never varied"),
        (tree, age | {"challenger": {"model_id": tree["id"], "assign_by": "age_years"}}, "assign_by"),
    ]:
        assert cause in answer(lender.put(model, accept=["sensitive_feature"], **changes), 422)["detail"]
    version = answer(lender.put(tree, protected=["sex", "Sex", "incomes"]))
    assert version["protected"] == ["sex", "incomes"]
    assert ("similar_to_protected", "incomes") in notice_codes(version)


def test_a_sensitive_feature_must_be_accepted_when_it_is_new(lender, tree, with_gender):
    assert "'Gender' (sex)" in answer(lender.put(with_gender), 422)["detail"]
    answer(lender.put(tree))
    answer(lender.put(tree, challenger={"model_id": with_gender["id"]}), 422)
    version = answer(lender.put(with_gender, accept=["sensitive_feature"]))
    assert ("sensitive_feature", "Gender") in notice_codes(version)
    answer(lender.put(with_gender, note="Another cutoff"))
    widowed = {"inputs": {"widowed": {"type": "numeric"}}, "rules": [rule("w", when("widowed", ">", 0))]}
    detail = answer(lender.put(with_gender, **widowed), 422)["detail"]
    assert "'widowed'" in detail and "Gender" not in detail


def test_a_retraining_dataset_leaves_out_what_was_protected(client, lender, tree):
    lender.deploy(tree, protected=["sex", "age"])
    made = lender.decide_all([SAFE | {"Sex": "f", "AGE": 30, "branch": "north"}, RISKY | {"gender": "m"}])
    answer(lender.report(*({"decision_id": each["id"], "went_bad": False} for each in made)))
    lender.deploy(tree)
    started = client.post(f"{lender.url}/datasets", json={})
    wait_for_job(client, answer(started, 202)["job_id"])
    dataset = answer(
        client.get(f"/v1/datasets/{answer(client.get(started.headers['location']))['dataset_id']}")
    )
    assert {each["name"] for each in dataset["columns"]} == {*SAFE, "branch", "went_bad"}
    assert {("protected_left_out", "sex"), ("protected_left_out", "age")} <= notice_codes(dataset)
