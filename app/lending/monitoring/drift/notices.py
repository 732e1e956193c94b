"""The notices that tell a reader what has drifted."""

from app.errors import Notice
from app.lending.monitoring.schemas import Drift, Stability, WindowDrift
from app.tabular.values.labels import quoted

_MAX_NAMES = 5


def drift_notices(drift: Drift, ignores_weights: bool = False) -> list[Notice]:
    """Return a notice for the score and for each feature that shifted, in all decisions or the recent ones.

    If the baselines ignore the model's row weights, a difference from them is not known to be drift.
    """
    shifted, notices = _find_shifted(drift), {}
    for name, stability in shifted.items():
        notices[name] = _notice(name, stability, "")
    if recent := drift.recent:
        for name, stability in _find_shifted(recent).items():
            if name not in shifted or (shifted[name].status, stability.status) == ("moderate", "major"):
                notices[name] = _notice(name, stability, f" in the latest {recent.decisions:,} decisions")
    if not (notices and ignores_weights):
        return list(notices.values())
    names = ", ".join(
        "the probability" if name is None else quoted(name) for name in list(notices)[:_MAX_NAMES]
    )
    message = (
        f"The applicants differ from the training rows in {names}. The model was stored by version 0.1.0 "
        "without its row weights, so that may be the weights' doing. Train it again to tell."
    )
    return [Notice("unweighted_baseline", "drift", message)]


def _find_shifted(window: WindowDrift) -> dict[str | None, Stability]:
    named: dict[str | None, Stability | None] = {None: window.score}
    named.update(window.features.items())
    return {name: each for name, each in named.items() if each and each.has_shifted}


def _notice(name: str | None, stability: Stability, when: str) -> Notice:
    subject = "The probability" if name is None else quoted(name)
    among = " among its less common values" if stability.is_led_by_minority else ""
    bins = zip(stability.bins, stability.expected, stability.observed, strict=True)
    grown, before, after = max(bins, key=lambda each: ((each[2] or 0) - each[1]) / (each[1] + 0.01) ** 0.5)
    message = (
        f"{subject} shows a {stability.status} shift from training{when} "
        f"(PSI {stability.shown_psi}{among}). The share of {quoted(grown)} rose from {before:.1%} to "
        f"{after:.1%}."
    )
    return Notice("drift", name, message)
