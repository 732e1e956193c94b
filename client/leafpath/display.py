"""Answers as HTML tables, for a notebook. Every value is escaped, since much of it is users' text."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import islice
from typing import Any

Json = Mapping[str, Any]

_MAX_ROWS, _MAX_FEATURES, _MAX_CHARACTERS = 60, 12, 400
_METRICS = ("rows", "auc", "ks", "accuracy", "log_loss", "brier", "rmse", "mae", "r2")
EVALUATION_SETS = {
    "holdout": "Holdout",
    "oob": "Out of bag",
    "cv": "Cross-validation",
    "validation": "Validation",
}
_RAISING, _LOWERING = "#c8553d", "#2f7fc1"


class _Html(str):
    """Text that is already escaped."""


def show_result(kind: str, fields: Json) -> str:
    return _wrap([*_VIEWS.get(kind, _any_object)(fields), *_notices(fields)])


def show_list(items: Sequence[Json]) -> str:
    return _wrap([_objects("", items) if items else "No items"])


def show_page(page: str) -> str:
    """Return a whole page in a frame, where its styles can't affect the notebook."""
    return f'<iframe sandbox srcdoc="{escape(page)}" style="width:100%;height:600px;border:0"></iframe>'


def _model(model: Json) -> Iterator[str]:
    positive = model.get("positive_class")
    summary = {
        "Id": model["id"],
        "Status": None if model["status"] == "ready" else f"{model['status']} {model['error'] or ''}",
        "Predicts": f"{model.get('target') or 'a target with no name'} ({model['task']})",
        "Classes": [
            f"{name} (positive)" if name == positive else name for name in model.get("classes") or ()
        ],
        "Algorithm": model["algorithm"],
        "Size": model.get("size"),
    }
    yield _pairs(model["name"] or "Model", summary)
    measured = {
        label: found
        for name, label in EVALUATION_SETS.items()
        if (found := (model.get("metrics") or {}).get(name))
    }
    if names := [name for name in _METRICS if any(each.get(name) is not None for each in measured.values())]:
        yield _table(
            "Metrics", ["", *names], [[label, *map(each.get, names)] for label, each in measured.items()]
        )
    if shares := (model.get("importance") or {}).get("impurity"):
        yield _bars("Importance", shares, lambda share: f"{share:.1%}", _LOWERING)


def _dataset(dataset: Json) -> Iterator[str]:
    yield _pairs(dataset["name"], {"Id": dataset["id"], "Rows": dataset["rows"]})
    names = ["name", "type", "missing", "distinct", "min", "max"]
    yield _table("Columns", names, [list(map(column.get, names)) for column in dataset["columns"]])


def _tree(tree: Json) -> Iterator[str]:
    """Show the top levels that fit, with each node indented below its parent."""
    children: dict[int | None, list[Json]] = {}
    for node in tree["nodes"]:
        children.setdefault(node["parent"], []).append(node)
    level, depth, n_shown = children[None], 0, 1
    while (level := [child for node in level for child in children.get(node["id"], ())]) and (
        depth == 0 or n_shown + len(level) <= _MAX_ROWS
    ):
        depth, n_shown = depth + 1, n_shown + len(level)

    def rows(node: Json, indent: int) -> Iterator[list[Any]]:
        test = _text(_condition(node["condition"]) if node["condition"] else "all rows")
        is_cut = indent == depth and not node["leaf"]
        style = f"padding-left:{1.5 * indent}em;font-weight:{'bold' if node['leaf'] else 'normal'}"
        label = _Html(f'<div style="{style}">{test}{" …" if is_cut else ""}</div>')
        yield [label, *map(node.get, names)]
        for child in () if is_cut else children.get(node["id"], ()):
            yield from rows(child, indent + 1)

    [root] = children[None]
    names = [
        name for name in ("samples", "prediction", "value", "probabilities") if root.get(name) is not None
    ]
    caption = f"Tree of {len(tree['nodes']):,} nodes, with leaves in bold" + (
        f", to depth {depth}" if level else ""
    )
    yield _table(caption, ["condition", *names], list(rows(root, 0)))


def _prediction(prediction: Json) -> Iterator[str]:
    yield _pairs(
        "Prediction", {name: prediction.get(name) for name in ("prediction", "probabilities", "raw_score")}
    )
    if contributions := prediction.get("contributions"):
        about = "" if contributions["class"] is None else f" to {contributions['class']}"
        scale = contributions.get("scale", "value").replace("_", " ")
        caption = f"Contributions{about} ({scale}), from a baseline of {contributions['baseline']:.4g}"
        yield _bars(caption, contributions["values"], lambda value: f"{value:+.3g}", _RAISING)
    for path in prediction.get("paths", ())[:1]:
        steps = [
            [
                _condition(step),
                "missing" if step["observed"] is None else step["observed"],
                step.get("samples"),
            ]
            for step in path["steps"]
        ]
        yield _table(f"First path, in tree {path['tree']}", ["condition", "observed", "samples"], steps)


def _decision(decision: Json) -> Iterator[str]:
    names = ("outcome", "final_outcome", "probability", "score", "grade", "terms", "rules", "reference", "id")
    yield _pairs("Decision", {name: decision.get(name) for name in names})
    if decision["reasons"]:
        yield _table(
            "Reasons", ["code", "text"], [[each["code"], each["text"]] for each in decision["reasons"]]
        )


def _any_object(fields: Json) -> Iterator[str]:
    lists = {
        name: value
        for name, value in fields.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    yield _pairs("", {name: value for name, value in fields.items() if name not in lists})
    yield from (_objects(name, items) for name, items in lists.items() if name != "notices")


_VIEWS: dict[str, Callable[[Json], Iterator[str]]] = {
    "ModelDetails": _model,
    "Dataset": _dataset,
    "Tree": _tree,
    "Prediction": _prediction,
    "Decision": _decision,
    "RecordedDecision": _decision,
}


def _notices(fields: Json) -> Iterator[str]:
    if notices := fields.get("notices"):
        yield _table("Notices", ["field", "message"], [[each["field"], each["message"]] for each in notices])


def _condition(condition: Json) -> str:
    operand = ", ".join(condition["values"]) if "values" in condition else condition.get("threshold", "")
    missing = (
        " or missing" if condition.get("takes_missing") and condition["operator"] != "is_missing" else ""
    )
    return f"{condition['feature']} {condition['operator'].replace('_', ' ')} {operand}".rstrip() + missing


def _bars(caption: str, values: Mapping[str, float], write: Callable[[float], str], colour: str) -> str:
    """Return the largest values with a bar each. Negative ones point left."""
    ordered = sorted(values.items(), key=lambda item: -abs(item[1]))
    scale = 120 / (abs(ordered[0][1]) or 1)
    zero = -min(0, *values.values()) * scale
    rows = []
    for name, value in ordered:
        style = (
            f"margin-left:{zero + min(value, 0) * scale:.0f}px;width:{abs(value) * scale:.0f}px;height:0.8em"
        )
        bar = _Html(f'<div style="{style};background:{colour if value > 0 else _LOWERING}"></div>')
        rows.append([name, write(value), bar])
    return _table(caption, [], rows, _MAX_FEATURES)


def _pairs(caption: str, fields: Json) -> str:
    rows = [[name.replace("_", " "), value] for name, value in fields.items() if value not in (None, [], {})]
    return _table(caption, [], rows)


def _objects(caption: str, items: Sequence[Json]) -> str:
    names = list(dict.fromkeys(name for item in items[:_MAX_ROWS] for name in item))
    return _table(caption, names, [list(map(item.get, names)) for item in items])


def _table(caption: str, heads: Sequence[str], rows: Sequence[Iterable[Any]], limit: int = _MAX_ROWS) -> str:
    def line(tag: str, cells: Iterable[Any]) -> str:
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align:left">{_text(cell)}</{tag}>' for cell in cells)
            + "</tr>"
        )

    title = f'<div style="font-weight:bold;margin-top:0.6em">{_text(caption)}</div>'
    body = "".join(line("td", row) for row in rows[:limit])
    more = f"<div>and {len(rows) - limit:,} more</div>" if len(rows) > limit else ""
    head = f"<thead>{line('th', heads)}</thead>" if heads else ""
    return f'{title}<table style="margin-left:0">{head}<tbody>{body}</tbody></table>{more}'


def _text(value: Any) -> str:
    if isinstance(value, _Html):
        return value
    text = _plain(value)
    return escape(text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}…")


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{name}: {_plain(item)}" for name, item in islice(value.items(), _MAX_ROWS) if item is not None
        )
    if isinstance(value, list):
        return "; ".join(map(_plain, value[:_MAX_ROWS]))
    if isinstance(value, float):
        return (
            f"{value:.4g}"
            if abs(value) < 1
            else f"{value:,.10g}"
            if round(value, 3) == value
            else f"{value:,.3f}"
        )
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)


def _wrap(parts: Iterable[str]) -> str:
    # These classes stop a notebook from reading what lies between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
