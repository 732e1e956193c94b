"""What a new version learns from held-out rows: who gets each reason, and the `near_cutoff` baseline."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from app.engine.arrays import FloatArray
from app.errors import InvalidInput, Notice
from app.lending.deployments.held_out import HeldOutRows
from app.lending.policy.assessment import AssessedBatch, Assessor, sent_values
from app.lending.policy.report_schemas import ReasonReport, ReasonUse, RuleUse, ValueRange
from app.lending.policy.schemas import BaselineGroup
from app.tabular.encoding.feature import Feature
from app.tabular.preparation.operations import raw_feature
from app.tabular.values.labels import quoted

MAX_ASSESSED_ROWS = 10_000
# Shapley values take about 10 ns for each node and row, so these bounds keep them to a second or so.
_MIN_EXPLAINED_ROWS, _MAX_EXPLAINED_ROWS, _MAX_NODE_VISITS = 100, 2000, 100_000_000
_NEAR_CUTOFF_SHARE, _MIN_NEAR_CUTOFF_ROWS = 0.1, 30
_END_SHARE = 0.25
_MAX_LISTED_CATEGORIES = 20
_SUSPECT_SHARE_OF_RULE = 0.5


def find_baseline_group(batch: AssessedBatch, weights: FloatArray) -> BaselineGroup:
    """Return the riskiest tenth of the rows that the cutoffs approve, or raise a 422 if those are too few."""
    assessor, assessments = batch.assessor, batch.assessments
    passing = np.flatnonzero([each.model_outcome == "approve" and not each.rejection for each in assessments])
    if len(passing) < _MIN_NEAR_CUTOFF_ROWS:
        raise InvalidInput.at(
            "reason_baseline",
            f"`near_cutoff` needs at least {_MIN_NEAR_CUTOFF_ROWS} held-out rows that the cutoffs approve, "
            f'and there are {len(passing)}. Raise `approve_below`, hold out more rows, or use "average".',
        )
    raw = np.array([assessments[row].raw_probability for row in passing])
    by_share = np.quantile(raw, 1 - _NEAR_CUTOFF_SHARE, weights=weights[passing], method="inverted_cdf")
    rows = passing[raw >= min(by_share, np.sort(raw)[-_MIN_NEAR_CUTOFF_ROWS])]
    rows = _thin_out(rows.tolist(), assessor)
    contributions = assessor.risk.contributions(batch.applicants.matrix[rows])
    means = np.average(contributions, axis=0, weights=weights[rows])
    probabilities = [assessments[row].probability for row in rows]
    return BaselineGroup(
        rows=len(rows),
        min_probability=min(probabilities),
        max_probability=max(probabilities),
        contributions=dict(zip(assessor.model.encoder.names, means.tolist(), strict=True)),
    )


def report_reasons(batch: AssessedBatch, held_out: HeldOutRows) -> tuple[ReasonReport, list[Notice]]:
    """Return who gets each reason in a batch of held-out rows, and notices of reasons that may be false."""
    assessor, encoded = batch.assessor, batch.applicants
    positions = {name: position for position, name in enumerate(assessor.model.encoder.names)}
    adverse = [
        row
        for row, each in enumerate(batch.assessments)
        if each.has_model_reasons and not (each.is_referred_as_unusual or each.rejection)
    ]
    explained = _thin_out(adverse, assessor)
    recipients: dict[tuple[str, int, str], list[int]] = {}
    for row, values in zip(
        explained, assessor.contributions(encoded.matrix[explained]).tolist(), strict=True
    ):
        for reason in batch.model_reasons(row, values):
            most_adverse = max((positions[name] for name in reason["features"]), key=values.__getitem__)
            recipients.setdefault((reason["code"], most_adverse, reason["text"]), []).append(row)

    general_texts = {(each.code, each.text) for each in assessor.config.reasons}
    uses, notices = [], []
    for (code, position, text), rows in sorted(recipients.items()):
        feature, everyone = raw_feature(encoded.features[position]), sent_values(encoded, position)
        use = ReasonUse(code=code, text=text, feature=feature.name, rows=len(rows))
        own, everyone = _present(everyone[rows]), _present(everyone)
        if len(own) and feature.kind == "categorical":
            counts = Counter(feature.categories[int(value)] for value in own)
            use.categories = dict(counts.most_common(_MAX_LISTED_CATEGORIES))
        elif len(own):
            use.range = _value_range(feature, own, everyone)
        uses.append(use)
        if (code, text) in general_texts:  # any other wording is true of its values by construction
            notices += _doubtful_wording_notices(use, len(np.unique(own)), len(np.unique(everyone)))
    rules, rule_notices = _count_rules(batch, held_out)
    report = ReasonReport(
        measured_on=held_out.sample.basis,
        rows=len(batch.assessments),
        explained=len(explained),
        reasons=uses,
        rules=rules,
    )
    return report, _refusal_notices(batch) + rule_notices + notices


def _thin_out(rows: list[int], assessor: Assessor) -> list[int]:
    """Return the rows, or an even spread of as many as can be explained quickly."""
    affordable = _MAX_NODE_VISITS // assessor.model.trees.n_nodes
    limit = min(max(affordable, _MIN_EXPLAINED_ROWS), _MAX_EXPLAINED_ROWS)
    return rows if len(rows) <= limit else [rows[each * len(rows) // limit] for each in range(limit)]


def _present(values: FloatArray) -> FloatArray:
    return values[~np.isnan(values)]


def _value_range(feature: Feature, own: FloatArray, everyone: FloatArray) -> ValueRange:
    """Describe the values `own`. A value that most rows share is at the end that it is nearer to."""
    ordered = np.sort(everyone)
    below = ordered.searchsorted(own, "left") / len(ordered)
    above = 1 - ordered.searchsorted(own, "right") / len(ordered)
    low, median, high = map(feature.display, np.quantile(own, [0, 0.5, 1], method="inverted_cdf").tolist())
    assert low is not None and median is not None and high is not None
    return ValueRange(
        min=low,
        median=median,
        max=high,
        low_end=int(np.sum((below < _END_SHARE) & (below < above))),
        high_end=int(np.sum((above < _END_SHARE) & (above < below))),
    )


def _doubtful_wording_notices(use: ReasonUse, n_values: int, n_all_values: int) -> list[Notice]:
    start = f"Among the held-out rows, the reason {quoted(use.code)}, {quoted(use.text)}, goes to"
    if use.range and use.range.low_end and use.range.high_end:
        message = (
            f"{start} both ends of this feature: to {use.range.low_end:,} in its lowest quarter, and to "
            f"{use.range.high_end:,} in its highest. If the wording is true of only one end, add "
            "`text_by_value`, or train with the feature `monotone`."
        )
        return [Notice("reason_at_both_ends", use.feature, message)]
    if use.categories and n_values > max(n_all_values / 2, 1):
        listed = ", ".join(f"{count:,} {quoted(name)}" for name, count in list(use.categories.items())[:5])
        message = (
            f"{start} {n_values:,} of this feature's {n_all_values:,} categories, such as {listed}. "
            "If the wording is not true of them all, add `text_by_value`."
        )
        return [Notice("reason_for_most_categories", use.feature, message)]
    return []


def _count_rules(batch: AssessedBatch, held_out: HeldOutRows) -> tuple[list[RuleUse], list[Notice]]:
    """Count the rules whose fields the dataset has. One that stops most rows is probably written wrongly."""
    fired, unchecked = Counter[str](), Counter[str]()
    for each in batch.assessments:
        if each.findings and not each.rejection:
            fired.update(each.rules)
            unchecked.update({code for field in each.findings.unchecked.values() for code in field.codes})
    uses = [
        RuleUse(code=rule.code, fired=fired[rule.code], not_checked=unchecked[rule.code])
        for rule in batch.assessor.config.rules
        if not held_out.lacks(rule.fields)
    ]
    n_rows, notices = len(batch.assessments), []
    for use in uses:
        if use.fired + use.not_checked > _SUSPECT_SHARE_OF_RULE * n_rows:
            message = (
                f"Of {n_rows:,} held-out rows, the rule {quoted(use.code)} fires for {use.fired:,} and can't "
                f"be checked for {use.not_checked:,}. Its conditions must describe who is stopped. Add "
                "`is_present` to them if a missing value should pass."
            )
            notices.append(Notice("rule_stops_most", "rules", message))
    return uses, notices


def _refusal_notices(batch: AssessedBatch) -> list[Notice]:
    """Return a notice for each field whose `inputs` refuse some of the rows that the model was tested on."""
    rejections: Sequence[InvalidInput] = list(batch.fields.rejections.values())
    counts = Counter(fault.field for rejection in rejections for fault in rejection.errors)
    message = "Its `inputs` would refuse {:,} of {:,} held-out rows with a 422."
    return [
        Notice("inputs_refuse_rows", field, message.format(count, len(batch.assessments)))
        for field, count in counts.items()
    ]
