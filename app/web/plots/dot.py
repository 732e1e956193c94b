"""A tree in Graphviz's DOT language. Other programs read it, so no name or list is shortened."""

from app.web.plots.drawing.palette import LINE, LIT
from app.web.plots.drawing.text_layout import printable, wrap
from app.web.plots.outline import LABEL_WIDTH, Node, Outline

# Graphviz reads entities and backslash codes even inside quotes.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def write_dot(outline: Outline) -> str:
    lines = [
        f'graph [rankdir=LR, fontname="Arial", labelloc=t, label={_quoted(outline.title, outline.caption)}]',
        'node [shape=box, style="rounded,filled", fontname="Arial", fontsize=12]',
        'edge [fontname="Arial", fontsize=12]',
    ]
    for node in outline.nodes:
        outcome = f"{node.prediction} {node.probability}".strip()
        label = _quoted(outcome, node.rows, node.more)
        lines.append(f'{node.id} [label={label}, fillcolor="{node.fill}", {_stroke(node)}]')
        lines += (
            f"{node.id} -> {child.id} [label={_condition(child)}, {_stroke(child)}]"
            for child in node.children
        )
    return "digraph tree {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _condition(node: Node) -> str:
    return _quoted(*wrap(node.branch, 2 * LABEL_WIDTH), node.observed)


def _stroke(node: Node) -> str:
    return f'color="{LIT}", penwidth=3' if node.lit else f'color="{LINE}"'


def _quoted(*lines: str) -> str:
    return '"' + "\\n".join(printable(line).translate(_ESCAPES) for line in lines if line) + '"'
