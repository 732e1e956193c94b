"""Inputs and rules, directly on the functions that check and apply them."""

import itertools

import pyarrow as pa
import pytest
from pydantic import ValidationError

from app.errors import InvalidInput
from app.lending.deployments.rule_checks import resolve_rules
from app.lending.deployments.schemas import VersionRequest
from app.lending.policy.inputs import InputFields
from app.lending.policy.outcomes import OUTCOMES, find_grade
from app.lending.policy.rules import PolicyRules, least_outcomes
from app.tabular.encoding.feature import Feature
from app.tabular.values.column_format import ColumnFormat
from tests.lending.lending import POLICY, rule, when

FEATURES = [
    Feature("income", "numeric", min=10, max=100, spelling=ColumnFormat(special_codes=(99999999,))),
    Feature("job", "categorical", ("clerk", "smith", "temp")),
]
NEW_FIELDS = {
    "age": {"type": "numeric"},
    "born": {"type": "date"},
    "bankrupt": {"type": "categorical", "values": [True, False]},
    "passport": {"type": "text"},
}
MINOR = when("age", "<", 18)
ABSENT = object()


def request(**changes):
    return VersionRequest.model_validate({"model_id": "m", "bad_class": "bad", "policy": POLICY, **changes})


def bind(rules, **inputs):
    asked = request(inputs=NEW_FIELDS | inputs, rules=rules)
    resolved = resolve_rules(asked.inputs, asked.rules, FEATURES, None, "y")
    fields = InputFields(resolved.inputs, resolved.rules, [*FEATURES, *resolved.other_fields])
    return fields, PolicyRules(resolved.rules, fields)


def outcomes(rules, values):
    least = least_outcomes(rules.check(values.matrix), len(values.matrix))
    return ["422" if row in values.rejections else OUTCOMES[each] for row, each in enumerate(least)]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (
            MINOR,
            {"decline": [17, 17.9, "17", " 17 "], "approve": [18, "18"], "refer": [None, "", "n/a", ABSENT]},
        ),
        (MINOR, {"422": ["seventeen", True, [17], {"years": 17}, 10**400, "17 months"]}),
        (MINOR | {"takes_missing": True}, {"decline": [17, None], "approve": [18], "refer": [ABSENT]}),
        (when("age", "is_missing"), {"decline": [None, "NA"], "approve": [0], "refer": [ABSENT]}),
        (when("born", "is_present"), {"decline": ["2020-01-01"], "approve": [None], "refer": [ABSENT]}),
        (
            when("born", ">", "2009-01-04"),
            {
                "decline": ["2009-01-05", "31.01.2010"],
                "approve": ["2009-01-04"],
                "422": ["01/02/2009", "soon"],
            },
        ),
        (when("income", ">=", 50), {"decline": [50, 1e6], "approve": [49], "refer": [99999999]}),
        (when("income", "in", [99999999]), {"decline": [99999999], "approve": [49]}),
        (when("JOB", "in", ["Temp"]), {"decline": ["temp", "TEMP ", "Temp."], "refer": ["tmep", None]}),
        (when("job", "not_in", ["clerk"]), {"decline": ["smith"], "approve": ["Clerk"], "refer": ["clerc"]}),
        (
            when("bankrupt", "in", [True]),
            {"decline": [True, "TRUE"], "approve": [False], "refer": [None], "422": ["yes", 1, "ture"]},
        ),
        (
            when("passport", "in", ["AB-012", "X", "007"]),
            {"decline": ["ab-012", "X"], "approve": ["CD-345"], "refer": ["AB 012", "x", 7, "unknown"]},
        ),
    ],
)
def test_no_value_slips_past_a_rule_or_is_declined_on_a_guess(condition, expected):
    fields, rules = bind([rule("R", condition)])
    name = condition["feature"].lower()
    for outcome, values in expected.items():
        for value in values:
            for spelling in name, f" {name.upper()}":
                row = {"other": 1} if value is ABSENT else {spelling: value}
                assert outcomes(rules, fields.read_rows([row])) == [outcome], row


@pytest.mark.parametrize("first", ["age", "Age"])
def test_a_field_that_is_sent_under_two_spellings_is_refused(first):
    fields, _ = bind([rule("R", MINOR)])
    assert "Send it once" in fields.read_rows([{first: 40, "AGE": 17}]).rejections[0].detail


def test_rules_follow_three_valued_logic_alike_for_one_row_many_rows_and_a_table():
    fields, rules = bind(
        [
            rule("young temp", when("age", "<", 21), when("job", "in", ["temp"])),
            rule("low", when("income", "is_present"), when("income", "<", 20), then="refer"),
        ],
        age={"type": "numeric", "min": 0},
    )
    cases = list(itertools.product([-1, 20, 21, None], ["temp", "clerk", "tmep", None], [10, 20, None]))

    def naive(age, job, income):
        if age == -1:
            return "422"
        if (age, job) == (20, "temp"):
            return "decline"
        return "refer" if (age != 21 and job != "clerk") or income == 10 else "approve"

    rows = [dict(zip(["age", "job", "income"], case, strict=True)) for case in cases]
    expected = [naive(*case) for case in cases]
    assert [outcomes(rules, fields.read_rows([row]))[0] for row in rows] == expected
    assert outcomes(rules, fields.read_rows(rows)) == expected
    assert outcomes(rules, fields.read_table(pa.Table.from_pylist(rows))) == expected


@pytest.mark.parametrize(
    ("spec", "refused", "accepted", "message"),
    [
        ({"required": True}, [None, "", ABSENT], [0], "is required"),
        ({"min": 18}, [17.99, "17"], [18, None, ABSENT], "below the minimum, 18"),
        ({"max": 99}, [99.5], [99], "above the maximum, 99"),
        ({"values": [12, 24]}, [13], [12.0, "24"], "not one of the allowed values"),
    ],
)
def test_inputs_refuse_what_they_forbid(spec, refused, accepted, message):
    fields, _ = bind([], age={"type": "numeric", **spec})
    values = fields.read_rows([{} if each is ABSENT else {"age": each} for each in refused + accepted])
    assert list(values.rejections) == list(range(len(refused)))
    assert all(
        message in each.detail and each.errors[0].field == "age" for each in values.rejections.values()
    )


@pytest.mark.parametrize(
    ("conditions", "inputs", "message"),
    [
        ([when("incme", "<", 5)], {}, "Did you mean 'income'?"),
        ([MINOR], {"incme": {"min": 0}}, "Did you mean 'income'?"),
        ([MINOR], {"incme": {"type": "numeric", "min": 0}}, "Did you mean 'income'?"),
        ([MINOR], {"AGE": {"type": "numeric"}}, "twice"),
        ([MINOR], {"y": {"type": "text"}}, "target"),
        ([MINOR], {"income": {"type": "date"}}, "reads 'income' as numeric"),
        ([MINOR], {"job": {"min": 1}}, "no `min` or `max`"),
        ([MINOR], {"income": {"min": 2, "max": 1}}, "above its `max`"),
        ([when("job", "in", ["tmp"])], {}, "Did you mean 'temp'?"),
        ([when("job", "in", ["temp"])], {"job": {"values": ["clerk"]}}, "no category 'temp'"),
        ([when("job", "<", 3)], {}, "holds categories"),
        ([when("age", "<", "old")], {}, "can't be read"),
        ([when("state", "in", ["NY"])], {"state": {"type": "categorical"}}, "list its `values`"),
        ([MINOR, when("age", ">", 75)], {}, "never fire"),
        ([MINOR, when("age", ">=", 18)], {}, "never fire"),
        ([MINOR, when("age", "is_missing")], {}, "never fire"),
        ([MINOR], {"age": {"type": "numeric", "min": 18}}, "never fire"),
        ([MINOR], {"age": {"type": "numeric", "values": [18, 19]}}, "never fire"),
        ([when("income", "is_missing")], {"income": {"required": True}}, "never fire"),
        ([when("job", "not_in", ["clerk", "smith", "temp"])], {}, "never fire"),
        ([when("job", "in", ["clerk"]), when("job", "in", ["temp"])], {}, "never fire"),
    ],
)
def test_a_rule_that_would_not_do_what_it_says_is_refused(conditions, inputs, message):
    with pytest.raises(InvalidInput) as raised:
        bind([rule("R", *conditions)], **inputs)
    assert message in raised.value.detail


@pytest.mark.parametrize(
    ("conditions", "inputs"),
    [
        ([when("age", "<=", 18), when("age", ">=", 18)], {}),
        ([when("age", ">", 17), MINOR, when("age", "not_in", [17.5])], {}),
        ([when("age", "<=", 18)], {"age": {"type": "numeric", "min": 18}}),
        ([MINOR | {"takes_missing": True}], {"age": {"type": "numeric", "min": 18}}),
        ([when("job", "in", ["none"])], {"job": {"values": ["clerk", "none"]}}),
        ([when("passport", "not_in", ["X"])], {}),
        ([when("income2", "<", 1)], {"income2": {"type": "numeric"}, "income": {}}),
    ],
)
def test_a_rule_that_can_just_fire_is_accepted(conditions, inputs):
    assert len(bind([rule("R", *conditions)], **inputs)[1].tests) == 1


def grades(*bounds, terms=({}, {})):
    return [{"name": n, "below": below, "terms": terms[n]} for n, below in enumerate(bounds)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grades": grades(0.4, 0.4)}, "safest to the riskiest"),
        ({"grades": grades(0, 0.4)}, "nobody can get"),
        ({"grades": grades(0.1, 0.29)}, "would have no grade"),
        ({"grades": grades(0.1, 1, terms=({"rate": 1}, {"rat": 2}))}, "has the term 'rat'"),
        ({"grades": grades(1, terms=({"limit": 10**400},))}, "a number, a line of text"),
        ({"rules": [rule("R", MINOR)] * 2}, "more than once"),
    ],
)
def test_inconsistent_grades_and_codes_are_refused(change, message):
    with pytest.raises(ValidationError, match=message):
        request(**change)


def test_a_grade_ends_just_below_its_bound_unless_that_is_1():
    closed, open_ended = request(grades=grades(0.1, 1)).grades, request(grades=grades(0.1, 0.3)).grades
    assert [find_grade(closed, each).name for each in (0, 0.0999, 0.1, 1)] == ["0", "0", "1", "1"]
    assert find_grade(open_ended, 0.3) is None
