"""Counter-offers: the cheapest changes to an application that a version's whole policy would approve.

The cutoff becomes a bound on the model's own probability, `inputs` and the unusual-input guard become tests
of single values, and each rule becomes an exclusion. Every offer is then assessed as a new application.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from app.counterfactuals.fields import ValueTest, VariedField, around, bounds_of, model_field
from app.counterfactuals.schemas import Variation
from app.counterfactuals.search import Exclusion, Search
from app.counterfactuals.variables import Moves, can_suggest, make_variables
from app.engine.arrays import BoolArray, FloatArray
from app.engine.explain.counterfactual.search import MaxWork
from app.errors import InvalidInput, Notice
from app.lending.policy.inputs import UNKNOWN, InputField
from app.lending.policy.outcomes import to_points
from app.lending.policy.protected import find_protected
from app.lending.policy.schemas import OfferSettings
from app.schemas import Json
from app.tabular.encoding.feature import Feature
from app.tabular.names import find_name
from app.tabular.values.column_format import BadValue
from app.tabular.values.labels import quoted

if TYPE_CHECKING:
    from app.lending.policy.assessment import Applications, Assessment, Assessor

MAX_WORK_PER_DECISION = MaxWork(in_all=200_000_000, beyond_pairs=20_000_000)


class OfferSearch:
    """The search for one version's offers. Making one raises a 422 or a 413 if `settings` can't be searched.

    Its methods take the assessor that it was made for, which holds it.
    """

    def __init__(self, assessor: "Assessor", settings: OfferSettings, where: str, max_work: MaxWork) -> None:
        vary = {name: _with_input_values(assessor, name, spec, where) for name, spec in settings.vary.items()}
        variables = make_variables(vary, partial(policy_field, assessor), where)
        fields, inputs = [each for variable in variables for each in variable.fields], assessor.inputs
        self.names = names = {each.name for each in fields}
        """The fields that an offer may change."""
        self._search = Search(
            assessor.model,
            variables,
            assessor.bad_index,
            (-math.inf, raw_cutoff(assessor.calibrate, assessor.config.policy.approve_below)),
            settings.max_changes,
            settings.limit,
            max_work,
            max_exclusions=sum(not names.isdisjoint(rule.fields) for rule in assessor.config.rules),
        )
        self.work = self._search.work
        self._rule_codes = {
            each.name: _read_categories(each, inputs.fields[inputs.positions[each.name]])[0]
            for each in fields
            if each.source.kind == "categorical" and each.name in inputs.positions
        }

    def find(
        self, assessor: "Assessor", application: "Applications", assessment: "Assessment"
    ) -> tuple[list[Json], list[Notice]]:
        """Return the offers for one application, and why any cheaper one may exist. An approval has none."""
        if assessment.outcome == "approve":
            return [], []
        [row], notices = application.rows, list[Notice]()
        moves = self._search.list_moves(row, notices)
        exclusions = self._rule_exclusions(assessor, application.fields.matrix.tolist()[0], moves)
        if assessment.unusual and assessor.config.policy.on_unusual != "score":
            exclusions += _unusual_exclusions(assessment.unusual, moves)
        if any(all(holds is None for holds in each) for each in exclusions):
            return [], notices
        found = self._search.run(
            row, application.encoded, moves, partial(_check, assessor), notices, exclusions
        )
        return [{"changes": changes, "cost": cost, **fields} for changes, cost, fields in found], notices

    def _rule_exclusions(
        self, assessor: "Assessor", sent: list[float], moves: Sequence[Moves]
    ) -> list[Exclusion]:
        """Return an exclusion for each rule that some change could leave fired or unchecked."""
        moved = {each.field.name: (axis, each.new) for axis, one in enumerate(moves) for each in one.fields}
        exclusions: list[Exclusion] = []
        for _, tests in assessor.rules.tests:
            fixed = (test for test in tests if test.condition.feature.name not in moved)
            if not all(test.may_hold(sent[test.position]) for test in fixed):
                continue
            by_axis: list[BoolArray | None] = [None] * len(moves)
            for test in tests:
                if (name := test.condition.feature.name) in moved:
                    axis, values = moved[name]
                    if name in self._rule_codes:
                        values = self._rule_codes[name][values.astype(np.intp)]
                    holds, earlier = test.may_hold(np.append(values, sent[test.position])), by_axis[axis]
                    by_axis[axis] = holds if earlier is None else holds & earlier
            exclusions.append(by_axis)
        return exclusions


def policy_field(assessor: "Assessor", name: str, where: str) -> VariedField:
    """Return a field of the model or of the policy, with the policy's thresholds and tests, or a 422."""
    config, inputs = assessor.config, assessor.inputs
    if find_protected(name, config.protected):
        raise InvalidInput.at(
            where, f"{quoted(name)} is a protected field, which is never varied. Leave it out."
        )
    name = find_name(name, dict.fromkeys([*assessor.model.encoder.names, *inputs.positions])) or name
    declared = inputs.fields[inputs.positions[name]] if name in inputs.positions else None
    if declared and name not in assessor.model.encoder.names:
        field = VariedField(_with_declared_range(declared))
    else:
        field = model_field(assessor.model, name, where)
    is_categorical, thresholds, tests = field.source.kind == "categorical", list[float](), list[ValueTest]()
    usual = field.usual
    if config.policy.on_unusual != "score" and (usual.ranges or usual.has_gaps):
        thresholds += [edge for ends in usual.ranges for edge in bounds_of(*ends)]
        tests.append(lambda values: ~usual.is_outside(values))
    if declared and is_categorical:
        is_accepted = _read_categories(field, declared)[1]
        tests.append(lambda codes: is_accepted[codes.astype(np.intp)])
    elif declared:
        conditions = [test.condition for _, each in assessor.rules.tests for test in each]
        for condition in (each for each in conditions if each.feature.name == name):
            is_above = condition.operator in ("<=", ">")
            thresholds += [around([condition.threshold])[is_above], *around(condition.values)]
        thresholds += [*bounds_of(declared.low, declared.high), *around(declared.allowed)]
        tests.append(partial(_is_accepted, declared))
    return field.restricted(thresholds, tests)


def raw_cutoff(calibrate: Callable[[FloatArray], FloatArray], cutoff: float) -> float:
    """Return the lowest raw probability whose calibrated one reaches the cutoff, or infinity if none does."""
    # Positive floats are in the order of their bits, so bisecting those ends between two adjacent floats.
    one = np.array(1.0).view(np.int64).item()
    below, reaching = -1, one + 1
    while reaching - below > 1:
        middle = np.array([(below + reaching) // 2])
        if calibrate(middle.view(np.float64)).item() >= cutoff:
            reaching = middle.item()
        else:
            below = middle.item()
    return math.inf if reaching > one else float(np.array(reaching).view(np.float64))


def _with_input_values(assessor: "Assessor", name: str, spec: Variation, where: str) -> Variation:
    """Return the entry of `vary`. If it has no range or values, it gets those `values` of the field's input
    that can be suggested, so that a product's terms need not be listed twice."""
    inputs, is_open = assessor.config.inputs, (spec.values, spec.min, spec.max, spec.step) == (None,) * 4
    if not (is_open and (declared := find_name(name, inputs)) and (values := inputs[declared].values)):
        return spec
    field = policy_field(assessor, name, f"{where}.{name}")
    return spec.model_copy(update={"values": [each for each in values if can_suggest(field, each)] or values})


def _check(assessor: "Assessor", rows: Sequence[Mapping[str, Any]]) -> list[Json | None]:
    """Return the terms on which each application is approved, or None if it is not."""
    return [
        {
            "probability": each.probability,
            "raw_probability": each.raw_probability,
            "score": to_points(assessor.config.points, each.probability),
            "grade": each.grade and each.grade.name,
            "terms": each.terms,
        }
        if each.outcome == "approve" and not each.rejection
        else None
        for each in assessor.assess(assessor.read_rows(rows)).assessments
    ]


def _unusual_exclusions(unusual: Sequence[Notice], moves: Sequence[Moves]) -> list[Exclusion]:
    """Return, for each unusual input, the exclusion of the changes that leave it as it is.

    A notice without a field is for a row with too many missing values, so one of those must be given.
    """

    def if_unchanged(one: Moves, notice: Notice) -> BoolArray | None:
        names, size = [each.field.name for each in one.fields], len(one.axis.costs)
        is_cause = one.gives_a_value if notice.field is None else notice.field in names
        return np.arange(size + 1) == size if is_cause else None

    return [[if_unchanged(one, notice) for one in moves] for notice in unusual]


def _with_declared_range(declared: InputField) -> Feature:
    """Return the feature of a field that the model lacks, with the range that `inputs` gives it."""
    low = declared.low if math.isfinite(declared.low) else declared.feature.min
    high = declared.high if math.isfinite(declared.high) else declared.feature.max
    return replace(declared.feature, min=low, max=high)


def _read_categories(field: VariedField, declared: InputField) -> tuple[FloatArray, BoolArray]:
    """Return each of a field's categories as rules see it, and whether `inputs` accepts it."""
    codes, is_accepted = (
        np.full(len(field.feature.categories), UNKNOWN),
        np.zeros(len(field.feature.categories), np.bool_),
    )
    for code, name in enumerate(field.feature.categories):
        with suppress(BadValue):
            codes[code], is_accepted[code] = declared.read(name), True
    return codes, is_accepted


def _is_accepted(declared: InputField, values: FloatArray) -> BoolArray:
    is_in_range: BoolArray = (declared.low <= values) & (values <= declared.high)
    return is_in_range & np.isin(values, list(declared.allowed)) if declared.allowed else is_in_range
