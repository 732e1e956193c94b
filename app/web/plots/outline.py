"""The part of a tree that a picture shows, and what each of its nodes says."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from app.engine.tree.nodes import NONE, sum_subtrees
from app.errors import InvalidInput
from app.models.model import Model
from app.models.views.tree_text import Visit, branch_text, check_tree, walk
from app.predictions.scoring import choose_paths, score_blocks
from app.tabular.encoding.encoded import Encoded
from app.web.formatting import cell, counted, number, outcome, percent, short_rule
from app.web.plots.drawing.palette import BLUE, VERMILION, class_colours, tint
from app.web.plots.drawing.text_layout import shorten, text_width, unbroken, wrap

LABEL_WIDTH = 176
MAX_NODES = 2000
_DEFAULT_DEPTH, _DEFAULT_MAX_NODES = 4, 31
_MAX_FOLLOWED_PATHS = 8
_UNBREAKABLE_PHRASE = re.compile(r"or missing$|(<|>=) \S+|… \S+ more")


@dataclass
class Node:
    """The text and colours of one visible node."""

    id: int
    branch: str
    """The whole condition that leads to the node. It is empty at the root."""
    label: list[str]
    """The same condition in a few lines, with long names and lists shortened."""
    prediction: str
    """The class or the number or, in a sum, what the node adds to the raw score."""
    probability: str
    """The probability of the predicted class. It is empty for regression and for a sum."""
    rows: str
    shares: list[tuple[float, str]]
    """The parts of a bar, each with its colour."""
    fill: str
    hidden: int
    """The number of nodes below it that are not shown."""
    lit: float
    """The share of the applicant's row that passes through the node. A lit node is highlighted."""
    observed: str
    """The row's value of the tested feature, if the node is lit."""
    children: list["Node"] = field(default_factory=list)

    @property
    def more(self) -> str:
        return f"+ {counted(self.hidden, 'node')} below" if self.hidden else ""


class Outline(NamedTuple):
    """The visible part of a tree, ready to be drawn in any format."""

    title: str
    caption: str
    nodes: list[Node]
    """The nodes, each before its descendants."""
    colours: dict[str, str]


def outline_tree(model: Model, tree: int | None, depth: int | None, row: Encoded | None = None) -> Outline:
    """Return a tree down to `depth`. With a `row`, its paths are lit and followed to their leaves.

    The default tree is that of the row's first path, or else the first.
    """
    if tree is None:
        tree = choose_paths(model, next(score_blocks(model, row)), 1).trees.item() if row else 0
    check_tree(model, tree)
    tree_nodes, depths = model.trees.nodes_of(tree), model.trees.depths()
    depth = _choose_depth(np.bincount(depths[tree_nodes.start : tree_nodes.stop]).cumsum().tolist(), depth)
    reached = _reached_leaves(model, tree, row) if row else []
    lit, followed = _node_shares(model, reached), _node_shares(model, reached[:_MAX_FOLLOWED_PATHS])
    describer, nodes = _Describer(model, tree, row, lit), dict[int, Node]()
    for visit in walk(model, tree, lambda node: depths[node] < depth or node in followed):
        nodes[visit.id] = node = describer.describe(visit)
        if visit.parent_id is not None:
            nodes[visit.parent_id].children.append(node)
            nodes[visit.parent_id].hidden = 0
    title = f"Tree {tree}, one of {model.trees.n_trees:,}" if model.trees.n_trees > 1 else "Decision tree"
    caption = _caption(model, tree, len(nodes), len(reached))
    if any(short_rule(node.branch) != node.branch for node in nodes.values()):
        caption += " Long thresholds are rounded: a node's tooltip has the exact one."
    return Outline(title, caption, list(nodes.values()), _legend(model))


def name_score(model: Model, of_class: str | None) -> str:
    """Return the phrase for what a model's leaf values and contributions add up to."""
    if of_class is None:
        return f"{'the logarithm of ' if model.scale == 'log_value' else ''}the predicted value"
    measure = {"logit": "log odds", "softmax": "raw score"}.get(model.ensemble.link, "probability")
    return f"the {measure} of {name_class(model.target, of_class)}"


def name_class(target: str | None, label: str) -> str:
    """Return a class with its target, as in “default = 1”, short enough for a picture."""
    return f"“{outcome(target and shorten(target, 120), shorten(label, 120))}”"


def _legend(model: Model) -> dict[str, str]:
    """Return the colour of each class or, for a sum, those of a negative and of a positive value."""
    if model.ensemble.link == "logit":
        return {f"Towards {label}": colour for label, colour in class_colours(model).items()}
    return {"Lowers it": BLUE, "Raises it": VERMILION} if model.additive else class_colours(model)


def _choose_depth(nodes_down_to: list[int], asked: int | None) -> int:
    """Return the depth to show, or raise a 422 if the requested one has too many nodes."""
    deepest = sum(count <= (MAX_NODES if asked else _DEFAULT_MAX_NODES) for count in nodes_down_to) - 1
    if asked is None:
        return max(min(deepest, _DEFAULT_DEPTH), 1)
    if min(asked, len(nodes_down_to) - 1) > deepest:
        message = f"That depth shows over {MAX_NODES:,} nodes. Ask for a `depth` of {deepest} or less."
        raise InvalidInput.at("depth", message)
    return asked


def _reached_leaves(model: Model, tree: int, row: Encoded) -> list[tuple[int, float]]:
    """Return the leaves that the row reaches in the tree, each with its share, the largest first."""
    trees, leaves, weights = model.predictor.weighted_leaves(row.matrix[0])
    leaves, weights = leaves[trees == tree], weights[trees == tree]
    reached = zip(leaves.tolist(), (weights / weights.sum()).tolist(), strict=True)
    return sorted(reached, key=lambda end: -end[1])


def _node_shares(model: Model, reached: list[tuple[int, float]]) -> dict[int, float]:
    """Return the share of the row that passes through each node on its paths to these leaves."""
    parents, passing = model.trees.parents(), defaultdict[int, float](float)
    for node, part in reached:
        while node != NONE:
            passing[node] += part
            node = parents.item(node)
    return dict(passing)


def _caption(model: Model, tree: int, n_shown: int, n_paths: int) -> str:
    tree_nodes, what = model.trees.nodes_of(tree), "the mean"
    if model.classes:
        what = f"the class{f' of {shorten(model.target, 160)}' if model.target else ''}, its probability"
    if model.additive:
        what = f"what they add to {name_score(model, model.tree_class(tree))},"
    n_rows = model.node_samples(tree_nodes.start)
    rows = "the tree's cover" if n_rows is None else counted(n_rows, "training row")
    sentences = [f"Nodes show {what} and the share of {rows}."]
    if model.costs is not None and not model.additive:
        sentences.append("The class is the one of least cost, which may not be the likeliest.")
    if n_shown < len(tree_nodes):
        sentences.append(f"{len(tree_nodes) - n_shown:,} of {len(tree_nodes):,} nodes are hidden.")
    if n_paths == 1:
        sentences.append("The bold line is the row's path.")
    elif n_paths:
        sentences.append(f"Missing or unseen values divide the row over {n_paths:,} paths, in bold.")
    if n_paths > _MAX_FOLLOWED_PATHS:
        sentences.append(f"The {_MAX_FOLLOWED_PATHS} heaviest are followed to their leaves.")
    return " ".join(sentences)


class _Describer:
    def __init__(self, model: Model, tree: int, row: Encoded | None, lit: dict[int, float]) -> None:
        self._model, self._tree, self._row, self._lit = model, tree, row, lit
        self._tree_nodes, self._colours = model.trees.nodes_of(tree), _legend(model)
        self._sizes = sum_subtrees(model.trees, np.ones((model.trees.n_nodes, 1)))
        means = model.trees.value[self._tree_nodes.start : self._tree_nodes.stop, 0]
        self._lowest, self._spread = float(means.min()), float(np.ptp(means)) or 1.0
        self._largest = float(np.abs(means).max()) or 1.0

    def describe(self, visit: Visit) -> Node:
        model, node = self._model, visit.node
        prediction = model.node_prediction(node)
        if isinstance(prediction, str):
            # The node's own, since under majority voting it passes on only a whole vote.
            probabilities = dict(zip(model.classes, model.trees.value[node].tolist(), strict=True))
            colour = self._colours.get(prediction, BLUE)
            strength, probability = probabilities[prediction], percent(probabilities[prediction])
            shares = [(probabilities[label], each) for label, each in self._colours.items()]
        elif model.additive:
            strength, shares = abs(prediction) / self._largest, []
            colour = list(self._colours.values())[prediction > 0]
            prediction, probability = number(prediction, "+"), ""
        else:
            strength, colour, shares = (prediction - self._lowest) / self._spread, BLUE, []
            prediction, probability = number(prediction), ""
        return Node(
            id=visit.id,
            branch=branch_text(model.trees, self._tree, visit) if visit.condition else "",
            label=self._label(visit),
            prediction=prediction,
            probability=probability,
            rows=self._share(node),
            shares=shares or [(strength, colour)],
            fill=tint(colour, 0.04 + 0.12 * strength),
            hidden=int(self._sizes.item(node)) - 1,
            lit=self._lit.get(node, 0.0),
            observed=self._observed(visit),
        )

    def _share(self, node: int) -> str:
        trees, root = self._model.trees, self._tree_nodes.start
        sizes, unit = (trees.samples, "rows") if trees.samples[root] > 0 else (trees.weight, "cover")
        return f"{percent(sizes[node] / (sizes[root] or 1))} of {unit}"

    def _label(self, visit: Visit) -> list[str]:
        if visit.condition is None:
            return []
        brief = {**visit.condition, "feature": shorten(visit.condition["feature"], 1.7 * LABEL_WIDTH)}
        if "values" in brief:
            brief["values"] = _first_few(brief["values"])
        words = branch_text(self._model.trees, self._tree, visit._replace(condition=brief))
        words = short_rule(words, self._compared_values(visit))
        return wrap(_UNBREAKABLE_PHRASE.sub(lambda phrase: unbroken(phrase[0]), words), LABEL_WIDTH)

    def _compared_values(self, visit: Visit) -> list[object]:
        """Return the row's value of the tested feature, and the tree's other thresholds on that feature."""
        trees, nodes = self._model.trees, slice(self._tree_nodes.start, self._tree_nodes.stop)
        parent = nodes.start + (visit.parent_id or 0)
        feature, own = trees.feature.item(parent), trees.threshold.item(parent)
        others = trees.threshold[nodes][trees.feature[nodes] == feature]
        nearest = [others[others < own].max(initial=-np.inf), others[others > own].min(initial=np.inf)]
        return [*nearest, self._row.observed(0, feature) if self._row else None]

    def _observed(self, visit: Visit) -> str:
        if self._row is None or visit.parent_id is None or visit.node not in self._lit:
            return ""
        feature = self._model.trees.feature.item(self._tree_nodes.start + visit.parent_id)
        value, part = self._row.observed(0, feature), self._lit[visit.node]
        is_unseen = value is not None and np.isnan(self._row.matrix[0, feature])
        words = [shorten(cell(value), 100 if isinstance(value, str) else LABEL_WIDTH)]
        words += ["(unseen)"] * bool(is_unseen) + [f"· {percent(part)}"] * (part < 1 - 1e-9)
        return f"{'is' if value is None else 'has'} {' '.join(words)}"


def _first_few(categories: list[str]) -> list[str]:
    """Return the categories that fit in a label, followed by a count of the rest."""
    kept, width_left = list[str](), 1.8 * LABEL_WIDTH
    for category in categories:
        brief = shorten(category, LABEL_WIDTH - 20)
        if (width_left := width_left - text_width(f"{brief}, ")) < 0:
            return [*kept, f"… {len(categories) - len(kept):,} more"]
        kept.append(brief)
    return kept
