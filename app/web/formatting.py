"""Figures and names as pictures and pages show them."""

from decimal import ROUND_FLOOR, Decimal

from app.tabular.values.labels import plain_number

UNDEFINED = "\N{EN DASH}"
ALGORITHMS = {"cart": "CART tree", "c50": "C5.0 model", "random_forest": "Random forest"}
BASES = {"holdout": "holdout", "oob": "out-of-bag", "cv": "cross-validation"}
FIGURES = {
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "f1": "F1",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "rmse": "RMSE",
    "mae": "MAE",
    "mse": "MSE",
    "r2": "R²",
}


def number(value: float | None, sign: str = "") -> str:
    """To four digits, but whole where it is large. For measurements only: a threshold is never rounded."""
    if value is None:
        return UNDEFINED
    return f"{value:{sign},.0f}" if 1000 <= abs(value) < 1e12 else _written_out(f"{value:{sign}.4g}", sign)


def figure(value: float | None) -> str:
    """With three decimals unless it is tiny or large, so that a column of metrics lines up."""
    if value is None or abs(value) >= 100:
        return number(value)
    return _written_out(f"{value:#.2g}") if 0 < abs(value) < 0.01 else f"{value:.3f}"


def rounded_down(value: float, places: int) -> str:
    """For what is read beside a cutoff: rounding up could show it on the wrong side."""
    return f"{Decimal(str(value)).quantize(Decimal(10) ** -places, ROUND_FLOOR):f}"


def probability(value: float) -> str:
    return "<0.0001" if 0 < value < 0.0001 else rounded_down(value, 4)


def percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return UNDEFINED
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 - 1e-12 else f"{share:z.1%}".replace(".0%", "%")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cell(value: object) -> str:
    if value is None:
        return "missing"
    return str(plain_number(value) if isinstance(value, float) else value)


def _written_out(digits: str, sign: str = "") -> str:
    """An exponent is easily overlooked, so only the minute and the vast keep theirs."""
    return f"{Decimal(digits):{sign}f}" if 1e-9 <= abs(float(digits)) < 1e12 else digits
