"""Generated loans and applicants, and a reader's own check of conditions and rules."""

import math
import re

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

JOBS = ["baker", "clerk", "driver", "farmer", "nurse", "smith"]
FEATURES = ["income", "age", "flag", "job", "insured", "opened"]

quick = settings(max_examples=12, derandomize=True, deadline=None, database=None)


def loans():
    rng, n = np.random.default_rng(0), 700
    income, age, job, day = (
        rng.lognormal(size=n),
        rng.integers(18, 70, n),
        rng.integers(6, size=n),
        rng.integers(90, size=n),
    )
    is_missing = rng.random((4, n)) < [[0.15], [0.5], [0.15], [0.4]]
    loss = (
        np.log(income)
        + np.sin(age / 6)
        + job % 3
        + day / 60
        + is_missing.sum(axis=0)
        + rng.normal(size=n) / 2
    )
    return {
        "income": np.where(is_missing[0], None, income),
        "age": age,
        "flag": np.where(is_missing[1], None, 1),
        "job": np.where(is_missing[2], None, np.array(JOBS)[job]),
        "insured": np.where(is_missing[3], None, "yes"),
        "opened": (np.datetime64("2024-01-01") + day).astype(str),
        "loss": loss,
        "binary": np.where(loss > 3.5, "bad", "good"),
        "grade": np.array(["A", "B", "C"])[np.digitize(loss, [2, 3.5])],
    }


def applicants(conditions):
    """Any values, and those on a threshold or one float to either side."""

    def numbers(feature, low, high):
        cuts = [c["threshold"] for c in conditions if c["feature"] == feature and "threshold" in c]
        edges = [math.nextafter(cut, toward) for cut in cuts for toward in (-math.inf, cut, math.inf)]
        return st.sampled_from(edges) | st.floats(low, high) | st.none() | st.floats(-1e300, 1e300)

    days = (np.datetime64("2023-12-25") + np.arange(105)).astype(str).tolist()
    return st.fixed_dictionaries(
        {
            "income": numbers("income", 0, 5),
            "age": numbers("age", 18, 70),
            "flag": st.sampled_from([1, None, 7]),
            "job": st.sampled_from([*JOBS, None, "pilot"]),
            "insured": st.sampled_from(["yes", None, "no"]),
            "opened": st.sampled_from([*days, *[f"{day}T13:00:00" for day in days]]) | st.none(),
        }
    )


def absence(value):
    return "missing" if value is None else "unseen" if value in ("pilot", "no") else None


def holds(condition, value):
    match condition["operator"]:
        case "<":
            return value < condition["threshold"]
        case ">=":
            return value >= condition["threshold"]
        case "in":
            return value in condition["values"]
    return condition["operator"] == "is_present"


def clause_holds(clause, row):
    def read(text):
        return text if re.match(r"\d{4}-", text) else float(text)

    if found := re.fullmatch(r"\((.*) or (missing|unseen)\)", clause):
        [feature] = set(found[1].split()) & set(FEATURES)
        return absence(row[feature]) == found[2] or clause_holds(found[1], row)
    [feature] = set(clause.split()) & set(FEATURES)
    value = row[feature]
    match clause.split(maxsplit=2):
        case [_, "is", "missing"]:
            return value is None
        case _ if absence(value):
            return False
        case [_, "is", name]:
            return name in ("present", value)
        case [_, "in", names]:
            return value in names.strip("{}").split(", ")
        case [low, "<=", rest]:
            return read(low) <= value < read(rest.split()[-1])
        case [_, operator, threshold]:
            return holds({"operator": operator, "threshold": read(threshold)}, value)


def rule_holds(rule, row):
    return all(clause_holds(clause, row) for clause in rule.split(" and "))


def values_of(answer):
    return np.array(
        list(answer["probabilities"].values()) if "probabilities" in answer else [answer["prediction"]]
    )
