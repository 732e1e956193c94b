"""The Jinja environment of the HTML templates. It escapes everything except plots."""

import json
import re
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pydantic_core import to_jsonable_python

from app.engine.explain.scorecard import is_scorecard
from app.lending.impact.fairness import MIN_GROUP_SIZE
from app.web import formatting, policy_text
from app.web.plots.lending import drift_charts, repayment_charts
from app.web.plots.service import display_name, distinct_names

STATIC = Path(__file__).with_name("static")

_MARKS = {",": "comma", ";": "semicolon", ".": "point", "\t": "tab", " ": "space", '"': "double quote"}


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def _with_code(message: str) -> Markup:
    """Turn a message's `backticks` into code elements."""
    parts = re.split(r"`([^`]+)`", message)
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in enumerate(parts)
    )


def _demoted(html: Markup) -> Markup:
    """Move each heading down a level, so that a page's parts can stand inside a report's chapter."""
    return Markup(re.sub(r"(</?h)([2-5])\b", lambda found: f"{found[1]}{int(found[2]) + 1}", html))


def _moment(moment: datetime | str) -> str:
    return f"{datetime.fromisoformat(str(moment)):%Y-%m-%d %H:%M} UTC"


def _setting(value: object) -> str:
    """Format a setting's value in words, or else as a request would have it."""
    if value is None:
        return formatting.cell(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return formatting.cell(value)
    if isinstance(value, str) and (value in _MARKS or any(map(str.isalnum, value))):
        return _MARKS.get(value, value)
    plain = to_jsonable_python(value, exclude_none=True)
    if plain and isinstance(plain, dict):
        return ", ".join(f"{key}: {_nested_setting(each)}" for key, each in plain.items())
    return json.dumps(plain, ensure_ascii=False)


def _nested_setting(value: object) -> str:
    return f"({_setting(value)})" if isinstance(value, dict) else _setting(value)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("app.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "number": formatting.number,
        "figure": formatting.figure,
        "probability": formatting.probability,
        "score": formatting.score,
        "threshold": formatting.threshold,
        "setting_label": formatting.setting_label,
        "short_rule": formatting.short_rule,
        "percent": formatting.percent,
        "counted": formatting.counted,
        "basis": formatting.BASES.get,
        "cell": formatting.cell,
        "whole": "{:,}".format,
        "moment": _moment,
        "setting": _setting,
        "with_code": _with_code,
        "demoted": _demoted,
        "name": display_name,
        "in_words": policy_text.setting_value,
        "setting_name": policy_text.setting_name,
        "for_people": policy_text.for_people,
        "ratio": policy_text.ratio,
    }
    environment.globals |= {
        "VERSION": version("leafpath"),
        "ALGORITHMS": formatting.ALGORITHMS,
        "OPERATORS": formatting.OPERATORS,
        "HIGHER_IS_BETTER": formatting.HIGHER_IS_BETTER,
        "outcome": formatting.outcome,
        "is_scorecard": is_scorecard,
        "distinct_names": distinct_names,
        "FIGURES": formatting.FIGURES,
        "SETTINGS": policy_text.SETTINGS,
        "ON_UNUSUAL": policy_text.ON_UNUSUAL,
        "CALIBRATIONS": policy_text.CALIBRATIONS,
        "BASELINES": policy_text.BASELINES,
        "ACTIONS": policy_text.ACTIONS,
        "GROUP_STATUSES": policy_text.GROUP_STATUSES,
        "MIN_GROUP_SIZE": MIN_GROUP_SIZE,
        "drift_charts": drift_charts,
        "repayment_charts": repayment_charts,
    }
    return environment
