"""A generated book of loans, shaped like the tables that lenders bring."""

import numpy as np
import pandas as pd

from benchmarks.shapes import TARGET, Shape

NOT_FEATURES = ["loan_id", "issued"]
_PURPOSES = {  # each with its share of the loans, and its effect on the log odds
    "debt consolidation": (0.55, 0.05),
    "credit card": (0.22, -0.15),
    "home improvement": (0.07, 0.0),
    "other": (0.06, 0.1),
    "major purchase": (0.03, -0.1),
    "car": (0.02, -0.2),
    "medical": (0.02, 0.2),
    "small business": (0.02, 0.6),
    "moving": (0.01, 0.25),
}


def loan_book(n_rows: int, n_postal_codes: int = 0, seed: int = 0) -> pd.DataFrame:
    """Return loans with an id, a date, 14 features, optional postal codes, and the target.

    About one loan in ten is "bad". The signal is as weak as in a real book, with an AUC under 0.7.
    The other columns don't depend on whether there are postal codes, which have a slight effect.
    """
    random = np.random.default_rng(seed)
    quality = random.standard_normal(n_rows)

    def noise(scale: float) -> np.ndarray:
        return random.normal(0, scale, n_rows)

    def with_missing(values: np.ndarray, share: float) -> pd.Series:
        return pd.Series(values).mask(random.random(n_rows) < share)

    income = np.exp(11.05 + 0.1 * quality + noise(0.52))
    income = np.where(random.random(n_rows) < 0.8, income.round(-3), income.round(2))
    amount = (np.clip(income * np.exp(noise(0.65) - 1.7), 1000, 40_000) / 25).round() * 25
    is_long = random.logistic(size=n_rows) < amount / 8000 - 3
    score = (695 + 22 * quality + noise(22)).clip(620, 850).round()
    rate = (12.5 - 2.2 * quality + 3 * is_long + noise(2.6)).clip(5.3, 31).round(2)
    debt_ratio = (random.gamma(4.5, 4, n_rows) - quality).clip(0).round(2)
    usage = (100 * random.beta(2.2, 2, n_rows) - 8 * quality).clip(0, 130).round(1)
    late, inquiries = (random.poisson(np.exp(mean - 0.5 * quality)) for mean in (-1.4, -0.5))
    years = with_missing(random.gamma(1.5, 4.5, n_rows).round().clip(0, 10), 0.06)
    since_late = with_missing(random.gamma(2.4, 14, n_rows).round(), 0.5)
    home = random.choice(4, n_rows, p=[0.49, 0.4, 0.108, 0.002])
    shares, effects = np.array(list(_PURPOSES.values())).T
    purpose = random.choice(len(shares), n_rows, p=shares)
    log_odds = (
        random.logistic(size=n_rows)
        - 4.0
        - 0.3 * quality
        + 0.06 * rate
        + 0.4 * is_long
        + 1.3 * np.minimum(amount / income, 0.5)
        + 0.012 * debt_ratio
        + 0.01 * np.maximum(usage - 70, 0) * (1 + (late > 0))
        + 0.1 * np.minimum(inquiries, 4)
        + 0.35 * years.isna().to_numpy()
        + 0.25 * (home == 1)
        + effects[purpose]
    )
    columns = {
        "loan_id": 10_000_000 + np.cumsum(random.integers(1, 40, n_rows)),
        "issued": np.datetime64("2019-01-01") + np.sort(random.triangular(0, 1460, 1460, n_rows).astype(int)),
        "amount": amount.astype(int),
        "term": np.where(is_long, 60, 36),
        "interest_rate": rate,
        "income": income,
        "years_employed": years.astype("Int64"),
        "home": pd.Categorical.from_codes(home, ["mortgage", "rent", "own", "other"]),
        "purpose": pd.Categorical.from_codes(purpose, list(_PURPOSES)),
        "debt_to_income": with_missing(debt_ratio, 0.002),
        "credit_score": score.astype(int),
        "revolving_balance": (np.exp(9.2 + noise(1.1)) * (usage > 0)).astype(int),
        "revolving_usage": with_missing(usage, 0.001),
        "late_payments": late,
        "months_since_late": since_late.astype("Int64"),
        "inquiries": inquiries,
    }
    if n_postal_codes:
        popularity = random.lognormal(0, 1, n_postal_codes)
        code = random.choice(n_postal_codes, n_rows, p=popularity / popularity.sum())
        names = [f"{100 + number}xx" for number in range(n_postal_codes)]
        columns["postal_code"] = pd.Categorical.from_codes(code, names)
        log_odds += random.normal(0, 0.15, n_postal_codes)[code]
    columns[TARGET] = pd.Categorical.from_codes((log_odds < 0).astype(int), ["bad", "good"])
    return pd.DataFrame(columns)


def loan_shape(n_rows: int, n_postal_codes: int = 0, seed: int = 0) -> Shape:
    """Return the features and the target of `n_rows` loans to train on, and of 50,000 more to test on."""
    table = loan_book(n_rows + 50_000, n_postal_codes, seed).drop(columns=NOT_FEATURES)
    return Shape(table[:n_rows], table[n_rows:], "auc")
