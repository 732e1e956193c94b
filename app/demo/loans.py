"""A generated book of loans. No row describes a real person."""

import io
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv

N_LOANS = 5000
_SEED = 2024

# Each category's share of the book, and what it adds to the log odds of a bad loan.
_HOUSING = {"rent": (0.42, 1.1), "mortgage": (0.38, -0.6), "own": (0.14, -0.9), "with family": (0.06, 0.7)}
_PURPOSES = {
    "debt consolidation": (0.38, 0.25),
    "car": (0.22, -0.25),
    "home improvement": (0.18, -0.3),
    "education": (0.08, 0.0),
    "medical": (0.08, 0.2),
    "small business": (0.06, 1.0),
}


def loans_csv() -> bytes:
    """Return the same CSV file every time. About one loan in ten is bad."""
    return _to_csv(_generate(np.random.default_rng(_SEED)))


def export_csv() -> bytes:
    """Return the same loans as a loan system exports them: with a date, and a status in place of the outcome.

    They were issued over three years, and half of those of the last quarter are still being repaid.
    """
    rng = np.random.default_rng(_SEED)
    loans = _generate(rng)
    days = np.sort(rng.integers(0, 3 * 365, N_LOANS))
    bad_status = rng.choice(["Charged off", "Default"], N_LOANS, p=[0.8, 0.2])
    status = np.where(loans["outcome"].to_numpy() == "bad", bad_status, "Fully paid")
    status[(days >= 3 * 365 - 90) & (rng.random(N_LOANS) < 0.5)] = "Current"
    loans = loans.drop_columns("outcome").append_column("status", pa.array(status))
    return _to_csv(loans.add_column(1, "issued", pa.array(np.datetime64("2021-01-01") + days)))


def later_loans(n_loans: int = 300) -> list[dict[str, Any]]:
    """Return other loans from the same population, as rows. They also have the applicant's age."""
    rng = np.random.default_rng(_SEED + 1)
    loans = _generate(rng)
    age = 19 + loans["years_employed"].fill_null(0).to_numpy() + rng.gamma(2, 7, N_LOANS)
    rows = loans.append_column("age", pa.array(age.clip(max=85).astype(int))).slice(0, n_loans).to_pylist()
    return [row | {"loan_id": f"A-{number}"} for number, row in enumerate(rows, 1)]


def _to_csv(table: pa.Table) -> bytes:
    file = io.BytesIO()
    csv.write_csv(table, file)
    return file.getvalue()


def _generate(rng: np.random.Generator) -> pa.Table:
    income = rng.lognormal(np.log(52_000), 0.45, N_LOANS).round(-2)
    amount = np.clip(income * rng.lognormal(np.log(0.25), 0.55, N_LOANS), 1000, 60_000).round(-2)
    term = rng.choice([12, 24, 36, 48, 60], N_LOANS, p=[0.08, 0.17, 0.4, 0.15, 0.2])
    debt = np.clip(rng.beta(2.5, 8, N_LOANS) + 0.3 * amount / income * 12 / term, 0.01, 0.95).round(2)
    score = np.clip(rng.normal(690, 62, N_LOANS) + 25 * np.log(income / 52_000), 420, 850).round()
    late = rng.poisson(0.4 * np.exp((690 - score) / 75))
    years = rng.gamma(1.6, 4, N_LOANS).round()
    no_employer, no_score = rng.random(N_LOANS) < 0.07, rng.random(N_LOANS) < 0.03
    housing, housing_risk = _draw_categories(rng, _HOUSING)
    purpose, purpose_risk = _draw_categories(rng, _PURPOSES)

    log_odds = -4.7 + housing_risk + purpose_risk + (690 - score) / 50 + 0.4 * np.minimum(late, 4)
    log_odds += 2.6 * (debt > 0.43) + 1.6 * amount / income + 0.008 * (term - 36)
    log_odds += np.where(no_employer, 2.0, -0.06 * np.minimum(years, 10))
    is_bad = rng.random(N_LOANS) < 1 / (1 + np.exp(-log_odds))
    return pa.table(
        {
            "loan_id": [f"L{100_001 + number}" for number in range(N_LOANS)],
            "income": income,
            "loan_amount": amount,
            "term_months": term,
            "debt_to_income": debt,
            "credit_score": pa.array(score, mask=no_score),
            "late_payments": late,
            "years_employed": pa.array(years, mask=no_employer),
            "housing": housing,
            "purpose": purpose,
            "outcome": np.where(is_bad, "bad", "good"),
        }
    )


def _draw_categories(
    rng: np.random.Generator, categories: dict[str, tuple[float, float]]
) -> tuple[pa.Array, np.typing.NDArray[np.float64]]:
    shares, risks = np.array(list(categories.values())).T
    codes = rng.choice(len(categories), N_LOANS, p=shares)
    return pa.array(categories.keys()).take(codes), risks[codes]
