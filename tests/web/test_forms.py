"""How the console reads forms, and where it marks their faults."""

import pytest

from app.errors import Conflict, InvalidInput
from app.lending.deployments.schemas import EXAMPLE_DEPLOYMENT, VersionRequest
from app.schemas import Window
from app.web.console.forms.faults import Marks
from app.web.console.forms.form import Form, Unfinished
from app.web.console.forms.numbers import parse_number

TERMS = {"model_id": "m", "bad_class": "bad", "policy.approve_below": ".1", "policy.decline_from": "0,3"}


def marked(form, body, labels):
    """Return the faults that a page with these controls would show, by control."""
    with pytest.raises(InvalidInput) as raised:
        form.read(body)
    marks = Marks()
    marks.labels = labels
    marks.place(raised.value, form.key_of_path)
    assert marks.unplaced == []
    return {key: " ".join(messages) for key, messages in marks.placed.items()}


@pytest.mark.parametrize(
    ("typed", "number"),
    [
        *(
            (".5", 0.5),
            ("34,5", 34.5),
            (",5", 0.5),
            ("0,125", 0.125),
            ("1234,567", 1234.567),
            ("1.234", 1.234),
        ),
        *(
            ("1,234.5", 1234.5),
            ("1.234,5", 1234.5),
            ("1,234,567", 1234567),
            ("1 234", 1234),
            ("1'234.5", 1234.5),
        ),
        *((" \N{MINUS SIGN}7 ", -7), ("+5.", 5.0), ("1e3", 1000.0), ("9007199254740993", 9007199254740993)),
    ],
)
def test_a_number_is_read_as_it_was_meant(typed, number):
    assert repr(parse_number(typed)) == repr(number)


@pytest.mark.parametrize(
    "typed", ["1,234", "1,23,4", "3 4", "1.2.3", "1_000", "nan", "1e999", "20%", "-", "9" * 400]
)
def test_a_number_that_is_unclear_is_refused(typed):
    with pytest.raises(ValueError, match="Type "):
        parse_number(typed)


def test_a_request_survives_being_shown_in_a_form():
    conditions = [
        {"feature": "age", "operator": "<", "threshold": 18, "takes_missing": True},
        {"feature": "opened", "operator": ">=", "threshold": "2024-01-31"},
        {"feature": "branch", "operator": "in", "values": ["007", "1,5"]},
    ]
    request = VersionRequest.model_validate(
        EXAMPLE_DEPLOYMENT
        | {
            "inputs": {"age": {"min": 18, "required": True}, "a.1": {"values": ["x"]}},
            "rules": [{"code": "10", "text": "No", "when": conditions, "then": "refer"}],
            "grades": [{"name": "A", "below": 1, "terms": {"rate": 7.5, "code": "007", "secured": False}}],
        }
    )
    assert Form.showing(VersionRequest, request).read(VersionRequest) == request


def test_a_fault_is_marked_in_its_own_row_although_earlier_rows_are_blank_or_removed():
    rows = {"grades.0": "", "grades.4.name": "A", "grades.4.below": "7", "inputs.2.key": "age"}
    form = Form(TERMS | rows | {"inputs.2.value.type": "word", "grades.6.below": "1"})
    keys = ["grades.0.below", "grades.4.below", "grades.6.name", "inputs.2.value.type"]
    faults = marked(form, VersionRequest, dict.fromkeys(keys, "Label"))
    assert sorted(faults) == keys[1:]
    assert faults["grades.6.name"] == "Fill this in."


def test_a_fault_of_two_fields_is_marked_at_the_first_and_uses_their_labels():
    form = Form({"since": "2024-01-01", "until": "2024-01-01"})
    assert marked(form, Window, {"since": "From", "until": "Before"}) == {
        "since": "“From” must be before “Before”, which is itself left out."
    }


def test_a_repeated_key_and_an_unclear_number_are_refused_together():
    form = Form(TERMS | {"inputs.0.key": "age", "inputs.1.key": "age", "inputs.0.value.max": "1,200"})
    faults = marked(form, VersionRequest, {"inputs.1.key": "Field", "inputs.0.value.max": "Highest"})
    assert "1200 or 1.200" in faults["inputs.0.value.max"] and "earlier row" in faults["inputs.1.key"]


def test_what_a_condition_hides_is_ignored():
    rule = {
        "code": "a",
        "text": "b",
        "then": "refer",
        "when.0.feature": "age",
        "when.0.operator": "is_missing",
    }
    hidden = {"when.0.threshold": "1,000", "when.0.values": "x", "when.0.takes_missing": "true"}
    form = Form(TERMS | {f"rules.0.{key}": text for key, text in (rule | hidden).items()})
    [condition] = form.read(VersionRequest).rules[0].when
    assert condition.model_dump(exclude_defaults=True) == {"feature": "age", "operator": "is_missing"}


@pytest.mark.parametrize(
    ("button", "rows", "focus"),
    [({"_add": "grades"}, [0, 3, 4], "grades.4"), ({"_remove": "grades.0"}, [3], "grades")],
)
def test_adding_or_removing_a_row_never_sends_the_request(button, rows, focus):
    form = Form(TERMS | {"grades.0": "", "grades.3": ""} | button)
    assert (form.rows("grades"), form.focus) == ([f"grades.{number}" for number in rows], focus)
    with pytest.raises(Unfinished):
        form.read(VersionRequest)


def test_a_problem_that_is_not_the_inputs_is_marked_at_no_control():
    marks = Marks()
    marks.register("file", "File")
    marks.place(Conflict("Wait."), {"": "file"})
    assert (marks.unplaced, marks.placed) == (["Wait."], {})
