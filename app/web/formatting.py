"""The formats of numbers and names in plots and pages."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal

from app.models.algorithms import DESCRIPTIONS
from app.tabular.values.labels import plain_number, rounded_down

UNDEFINED = "\N{EN DASH}"
ALGORITHMS: dict[str, str] = {name: each.label for name, each in DESCRIPTIONS.items()}
BASES = {"holdout": "holdout", "oob": "out-of-bag", "cv": "cross-validation", "validation": "validation"}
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
OPERATORS = {
    "<": "is below",
    "<=": "is at most",
    ">": "is above",
    ">=": "is at least",
    "in": "is one of",
    "not_in": "is none of",
    "is_missing": "is missing",
    "is_present": "is present",
}
HIGHER_IS_BETTER = FIGURES.keys() - {"log_loss", "brier", "rmse", "mae", "mse"}

_MAX_UNROUNDED_DIGITS = 6
_DECIMAL = r"-?[0-9]+\.[0-9]+(?:e[+-]?[0-9][0-9]?)?"
_THRESHOLD = re.compile(rf"(?:(?<=< )|(?<=>= )){_DECIMAL}(?![\w.])|(?<![^ (]){_DECIMAL}(?= <= )")
_BIN_EDGE = re.compile(rf"(?:(?<=[<>] )|(?<=[<>]= )){_DECIMAL}(?![\w.])|(?<![\w.]){_DECIMAL}(?= to <)")
_SETTING_LABELS = {
    "cp": "Complexity (cp)",
    "cv_folds": "Pruning folds",
    "shrinkage": "Shrinkage",
    "l2": "L2 penalty",
    "group_copies": "Keep duplicate rows together",
    "missing": "Code for missing",
    "n_iterations": "Boosting rounds",
    "n_trees": "Trees",
    "replace": "Sample with replacement",
    "rules": "Rule set",
}


def number(value: float | None, sign: str = "") -> str:
    """Format a measurement to four digits, or whole if it is large. Never use it for a threshold."""
    if value is None:
        return UNDEFINED
    return (
        f"{value:{sign},.0f}" if 1000 <= abs(value) < 1e12 else _without_exponent(f"{value:{sign}.4g}", sign)
    )


def figure(value: float | None) -> str:
    """Format a metric with three decimals, so that a column lines up, unless it is tiny or large."""
    if value is None or abs(value) >= 100:
        return number(value)
    return _without_exponent(f"{value:#.2g}") if 0 < abs(value) < 0.01 else f"{value:.3f}"


def probability(value: float) -> str:
    """Format a decision's probability, rounded down to four decimals."""
    return "<0.0001" if 0 < value < 0.0001 else rounded_down(value, 4)


def score(points: float) -> str:
    """Format a credit score. On every page, "score" means points and never a probability."""
    return f"{points:z.0f}"


def threshold(exact: float, *compared: float) -> str:
    """Format a threshold. A long one gets the fewest digits that leave each of `compared` on its own side."""

    def sides(bound: float) -> list[tuple[bool, bool]]:
        return [(value < bound, value > bound) for value in compared]

    def rounded(digits: int) -> float:
        return float(f"{exact:.{digits}g}")

    if rounded(_MAX_UNROUNDED_DIGITS) == exact:
        return cell(exact)
    candidates = map(rounded, range(max(4, len(f"{abs(exact):.0f}") + 1), 18))
    return cell(next((each for each in candidates if sides(each) == sides(exact)), exact))


def short_rule(rule: str, compared: Iterable[object] = ()) -> str:
    """Return a rule with its long thresholds rounded.

    Each stays on its side of the other thresholds, and of the numbers among a row's `compared` values.
    """
    numbers = {value for value in compared if isinstance(value, int | float)}
    return _shorten_all(_THRESHOLD, [rule], numbers)[0]


def short_bins(labels: Sequence[str]) -> list[str]:
    """Return the labels of a feature's bins with their long edges rounded, so that they still differ."""
    return _shorten_all(_BIN_EDGE, labels, ())


def outcome(target: str | None, label: str) -> str:
    """Return the phrase for a class, as in "default = 1", since a label alone may say nothing."""
    return f"{target or 'class'} = {label}"


def told_apart(names: Mapping[str, str]) -> dict[str, str]:
    """Return the names by id, with the end of the id after each name that is repeated."""
    counts = Counter(names.values())
    return {key: f"{name} ({key[-6:]})" if counts[name] > 1 else name for key, name in names.items()}


def percent(share: float | None) -> str:
    """Format a share as a percentage. Only none shows as 0%, and only all as 100%."""
    if share is None:
        return UNDEFINED
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 - 1e-12 else f"{share:z.1%}".replace(".0%", "%")


def counted(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cell(value: object) -> str:
    """Format a feature's value, with "missing" for None."""
    if value is None:
        return "missing"
    return str(plain_number(value) if isinstance(value, float) else value)


def setting_label(name: str) -> str:
    """Return what forms and pages call one of the API's settings."""
    return _SETTING_LABELS.get(name) or name.replace("_", " ").capitalize()


def _shorten_all(pattern: re.Pattern[str], texts: Sequence[str], compared: Collection[float]) -> list[str]:
    """Round the thresholds that `pattern` finds. Each stays on its side of the rest and of `compared`."""
    bounds = {float(found) for text in texts for found in pattern.findall(text)}

    def shorten(found: re.Match[str]) -> str:
        exact = float(found[0])
        others = (bounds - {exact}) | {float(threshold(each)) for each in bounds - {exact}}
        short = threshold(exact, *compared, *others)
        return found[0] if float(short) == exact else short

    return [pattern.sub(shorten, text) for text in texts]


def _without_exponent(digits: str, sign: str = "") -> str:
    """Write a number out in full unless it is extreme, since an exponent is easily overlooked."""
    return f"{Decimal(digits):{sign}f}" if 1e-9 <= abs(float(digits)) < 1e12 else digits
