"""A condition gives the same answer for one value and for a column, and refuses what it can't test."""

import pyarrow as pa
import pytest
from pydantic import ValidationError

from app.tabular.conditions import UNSEEN, Condition
from app.tabular.encoding.feature import Feature
from app.tabular.values.column_format import BadValue

AGE = Feature("age", "numeric"), [17.0, 18.0, 19.0, None]
OPENED = Feature("opened", "date"), ["2023-12-31", "2024-01-01", "2024-01-02", None]
STATE = Feature("state", "categorical", ("NY", "TX")), ["ny ", "TX", "Guam", None]


@pytest.mark.parametrize(
    ("column", "operator", "operands", "expected"),
    [
        (AGE, "<", {"threshold": 18}, "1000"),
        (AGE, "<=", {"threshold": 18}, "1100"),
        (AGE, ">", {"threshold": "18"}, "0010"),
        (AGE, ">=", {"threshold": 18, "takes_missing": True}, "0111"),
        (AGE, "in", {"values": [17, "19"]}, "1010"),
        (AGE, "is_missing", {}, "0001"),
        (OPENED, ">=", {"threshold": "1 Jan 2024"}, "0110"),
        (STATE, "in", {"values": ["Ny"]}, "1000"),
        (STATE, "in", {"values": ["guam"]}, "0010"),
        (STATE, "not_in", {"values": ["NY"]}, "0110"),
        (STATE, "is_present", {}, "1110"),
    ],
)
def test_a_condition_holds_alike_for_a_value_and_a_column(column, operator, operands, expected):
    feature, cells = column
    bound = Condition(feature=feature.name, operator=operator, **operands).bind(feature)
    codes = [UNSEEN if code is None else code for code in map(bound.feature.encode, cells)]

    assert "".join(str(int(bound.holds(code))) for code in codes) == expected
    assert "".join(str(int(each)) for each in bound.test_column(pa.chunked_array([cells]))) == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"operator": "<"}, "needs `threshold`"),
        ({"operator": "in", "threshold": 1}, "needs `values`"),
        ({"operator": "is_missing", "values": [1]}, "takes no `values`"),
        ({"operator": "<", "threshold": True}, "a number or a date"),
    ],
)
def test_an_operator_needs_its_own_operand(fields, message):
    with pytest.raises(ValidationError, match=message):
        Condition(feature="age", **fields)


@pytest.mark.parametrize(
    ("feature", "fields", "message"),
    [
        (STATE[0], {"operator": "<", "threshold": 1}, "holds categories"),
        (STATE[0], {"operator": "in", "values": ["NA"]}, "is_missing"),
        (AGE[0], {"operator": "<", "threshold": "young"}, "can't be read"),
        (OPENED[0], {"operator": "<", "threshold": "01/02/2024"}, "day first or month first"),
    ],
)
def test_an_operand_must_suit_its_feature(feature, fields, message):
    with pytest.raises(BadValue, match=message):
        Condition(feature=feature.name, **fields).bind(feature)
