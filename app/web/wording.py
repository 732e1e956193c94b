"""Figures and names as pictures and pages show them."""

from app.tabular.labels import plain_number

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
    return f"{value:{sign},.0f}" if 1000 <= abs(value) < 1e12 else f"{value:{sign},.4g}"


def figure(value: float | None) -> str:
    """With three decimals unless it is tiny or large, so that a column of metrics lines up."""
    if value is None or abs(value) >= 100:
        return number(value)
    return f"{value:#.2g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"


def percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return UNDEFINED
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 - 1e-12 else f"{share:.1%}".replace(".0%", "%")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cell(value: object) -> str:
    if value is None:
        return "missing"
    return str(plain_number(value) if isinstance(value, float) else value)
