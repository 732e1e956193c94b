"""A row's paths as JSON. What depends on the leaf alone is written once, and the row's values filled in."""

from collections.abc import Iterable, Mapping

import orjson

from app.models.model import Model
from app.models.ways import Form, Way
from app.predictions.scoring import End, find_absences
from app.tabular.encoded import Encoded


def write_paths(model: Model, ends: Iterable[End], encoded: Encoded, row: int) -> bytes:
    """An array of `Path`."""
    observations, ways, paths = _Observations(encoded, row), model.ways, []
    absences = observations.absences
    for tree, leaf, weight in ends:
        start, middle, rule, features, openings = ways.forms.get(leaf) or _write_form(model, tree, leaf)
        if absences and not absences.keys().isdisjoint(features):
            rule = _write_rule(ways.to(leaf), absences)
        pieces = [b""] * (2 * len(features))
        pieces[::2], pieces[1::2] = openings, map(observations.__getitem__, features)
        steps = b"".join(pieces)[:-1]
        paths.append(b'%b%b%b"%b","steps":[%b]}' % (start, orjson.dumps(weight), middle, rule, steps))
    return b"[%b]" % b",".join(paths)


def number_leaf(model: Model, tree: int, leaf: int) -> int:
    """As callers know it: within its own tree, or by its rule."""
    return tree if model.rules else leaf - model.trees.roots.item(tree)


def _write_form(model: Model, tree: int, leaf: int) -> Form:
    voter = model.rules.trial.item(tree) if model.rules else tree
    way, facts = model.ways.to(leaf), dict[str, object](samples=model.trees.samples.item(leaf))
    facts["prediction"] = model.node_prediction(leaf)
    if model.classes:
        facts["probabilities"] = model.node_probabilities(leaf)
    form = (
        b'{"tree":%d,"leaf":%d,"weight":' % (voter, number_leaf(model, tree, leaf)),
        b',%b,"rule":' % orjson.dumps(facts)[1:-1],
        _write_rule(way, {}),
        tuple([feature for feature, _, _ in way.steps]),
        tuple([opening for _, opening, _ in way.steps]),
    )
    model.ways.keep_form(leaf, form)
    return form


def _write_rule(way: Way, absences: Mapping[int, str]) -> bytes:
    """Without its quotes: the slice is a copy, where orjson's own result holds on to 4 KiB."""
    return orjson.dumps(way.rule(absences))[1:-1]


class _Observations(dict[int, bytes]):
    """For each feature that a path asks about, the end of a step's JSON: the row's value, then a comma."""

    def __init__(self, encoded: Encoded, row: int) -> None:
        self._encoded, self._row = encoded, row
        self.absences = find_absences(encoded, row)

    def __missing__(self, feature: int) -> bytes:
        value = orjson.dumps(self._encoded.observed(self._row, feature))
        if feature in self._encoded.originals:
            value += b',"sent":' + orjson.dumps(self._encoded.sent(self._row, feature))
        self[feature] = ending = value + (b',"as_missing":true},' if feature in self.absences else b"},")
        return ending
