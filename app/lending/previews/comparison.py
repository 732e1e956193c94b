"""Each applicant's verdict before and after a change of version, computed a chunk at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlalchemy import func, select

from app.engine.control import Control
from app.errors import InvalidInput
from app.infra.db.database import Database
from app.infra.db.records import now, time_of_id
from app.lending.decisions.decision import parse_request
from app.lending.decisions.service import WITH_BODIES, Conditions, Stored, in_chunks, read_answer
from app.lending.decisions.tables import FINAL_OUTCOME, FORMAT_VERSION, DecisionRecord
from app.lending.deployments.service import describe_version
from app.lending.deployments.tables import VersionRecord
from app.lending.impact.groups import find_value, to_labels
from app.lending.impact.rates import UNKNOWN, Loans, Verdicts
from app.lending.policy.assessment import Assessment, give_same_reasons
from app.lending.policy.outcomes import APPROVE, OUTCOMES
from app.lending.policy.reasons import Reason
from app.lending.policy.schemas import Outcome
from app.lending.policy.sides import Results, Sides
from app.lending.previews.impact import Applicants
from app.lending.previews.schemas import Verdict
from app.models.dataset_reader import DatasetReader
from app.tabular.table import json_cells
from app.tabular.values.labels import label

_ROWS_PER_CHUNK = 1000


class Comparison(NamedTuple):
    """One applicant's verdicts under the earlier version and under the candidate."""

    decision_id: str | None
    reference: str | None
    before: Verdict | None
    """The earlier verdict, or None if there is no version yet or if it would reject the applicant."""
    after: Verdict | InvalidInput
    """The candidate's verdict, or the error with which it would reject the applicant."""
    assessment: Assessment | InvalidInput
    """The candidate's assessment, or that same error."""


class Compared(NamedTuple):
    """A chunk of applicants, one by one and as arrays."""

    comparisons: list[Comparison]
    applicants: Applicants


def compare_on_dataset(
    reader: DatasetReader,
    active: Sides | None,
    candidate: Sides,
    reference_column: str | None,
    went_bad: NDArray[np.int8],
    control: Control,
) -> Iterator[Compared]:
    """Yield the comparisons of a dataset's rows. Reasons are computed only where they could differ."""
    columns = {name: name for name in reader.columns}
    protected = [find_value(columns, field) for field in candidate.champion.config.protected]
    kept_columns = list(dict.fromkeys(filter(None, [reference_column, *protected])))
    active_results = _assess_dataset(reader, active, [], control) if active else None
    n_done, today = 0, repeat(now().date())
    for after, kept in _assess_dataset(reader, candidate, kept_columns, control):
        new, before = after.decided(), None
        old_verdicts: Sequence[Verdict | InvalidInput | None] = [None] * len(new)
        to_explain: Sequence[int] = []
        if active_results:
            before, _ = next(active_results)
            to_explain = _rows_that_may_differ(before, after)
            old_verdicts = _verdicts(before, to_explain, control)
        references = (
            None if each is None else label(each) for each in _cells(kept, reference_column, len(new))
        )
        rows = zip(references, old_verdicts, _verdicts(after, to_explain, control), new, strict=True)
        yield Compared(
            [
                Comparison(None, reference, old if isinstance(old, Verdict) else None, verdict, each)
                for reference, old, verdict, each in rows
            ],
            Applicants(
                before and Verdicts.of(before.decided()),
                after,
                Loans(
                    went_bad[n_done : n_done + len(new)],
                    np.ones(len(new), np.bool_),
                    np.zeros(len(new), np.bool_),
                ),
                [to_labels(_cells(kept, column, len(new)), today) for column in protected],
            ),
        )
        n_done += len(new)
        control.on_progress(n_done / reader.n_rows)


def compare_on_log(
    db: Database, deployment: str, conditions: Conditions, candidate: Sides, control: Control
) -> Iterator[Compared]:
    """Yield the comparisons of the logged decisions that meet `conditions`, oldest first."""
    record, config = DecisionRecord, candidate.champion.config
    with db.read() as session:
        total = session.scalar(select(func.count(record.id)).where(*conditions)) or 1
        versions = session.scalars(select(VersionRecord).filter_by(deployment=deployment))
        similar = [each.id for each in versions if give_same_reasons(describe_version(each), config)]
    # A decision of an earlier format got its reasons by other rules.
    is_reusable = record.version_id.in_(similar) & (record.format == FORMAT_VERSION) & ~record.by_challenger
    query = WITH_BODIES.add_columns(
        is_reusable.label("has_reusable_reasons"), FINAL_OUTCOME.label("final_outcome")
    )
    for number, chunk in enumerate(in_chunks(db, query, conditions, _ROWS_PER_CHUNK), 1):
        control.check()
        yield _compare_logged(chunk, candidate, control)
        control.on_progress(number * _ROWS_PER_CHUNK / total)


def _compare_logged(chunk: Sequence[Stored], candidate: Sides, control: Control) -> Compared:
    answers = [read_answer(stored.answer) for stored in chunk]
    applicants = [parse_request(stored.request).applicant for stored in chunk]
    results = candidate.assess_rows(applicants)
    decided, stored_reasons, to_explain = results.decided(), {}, []
    for row, (answer, each) in enumerate(zip(answers, decided, strict=True)):
        if isinstance(each, Assessment):
            is_alike = (answer["outcome"], answer["model_outcome"]) == _outcomes(each) and not each.findings
            if is_alike and chunk[row].has_reusable_reasons and not results.by_challenger[row]:
                stored_reasons[row] = answer["reasons"]
            else:
                to_explain.append(row)
    reasons = stored_reasons | results.reasons(to_explain, control.part(0, 0))
    comparisons = [
        Comparison(
            stored.id,
            answer["reference"],
            _verdict(answer["outcome"], answer["probability"], answer["grade"], answer["reasons"]),
            _verdict_of(each, reasons.get(row, ())),
            each,
        )
        for row, (stored, answer, each) in enumerate(zip(chunk, answers, decided, strict=True))
    ]

    before = Verdicts(
        np.array([OUTCOMES.index(answer["outcome"]) for answer in answers], np.int8),
        np.array([answer["probability"] for answer in answers]),
    )
    went_bad = np.array([UNKNOWN if each.went_bad is None else each.went_bad for each in chunk], np.int8)
    is_granted = np.array([each.final_outcome == "approve" for each in chunk])
    loans = Loans(went_bad, is_granted, is_granted & (before.outcomes != APPROVE))
    days = [time_of_id(each.id).date() for each in chunk]
    labels = [
        to_labels((find_value(each, field) for each in applicants), days)
        for field in candidate.champion.config.protected
    ]
    return Compared(comparisons, Applicants(before, results, loans, labels))


def _assess_dataset(
    reader: DatasetReader, sides: Sides, kept_columns: list[str], control: Control
) -> Iterator[tuple[Results, pa.Table]]:
    """Yield the assessments of each chunk of the dataset, with that chunk's `kept_columns`."""
    n_done = 0
    for chunk, kept in reader.chunks_for(sides.columns_in(reader), kept_columns, _ROWS_PER_CHUNK):
        control.check()
        yield sides.assess_table(chunk, n_done), kept
        n_done += chunk.num_rows


def _rows_that_may_differ(before: Results, after: Results) -> Sequence[int]:
    """Return the rows to which the two versions could give different reasons."""
    if not give_same_reasons(before.champion.batch.assessor.config, after.champion.batch.assessor.config):
        return range(len(after.by_challenger))
    pairs = enumerate(zip(before.champion.batch.assessments, after.champion.batch.assessments, strict=True))
    return [
        row
        for row, (old, new) in pairs
        if new.findings
        or _outcomes(old) != _outcomes(new)
        or before.by_challenger[row]
        or after.by_challenger[row]
    ]


def _outcomes(assessment: Assessment) -> tuple[Outcome, Outcome]:
    """Return the two outcomes that together decide which kind of reasons an applicant gets."""
    return assessment.outcome, assessment.model_outcome


def _verdicts(results: Results, to_explain: Sequence[int], control: Control) -> list[Verdict | InvalidInput]:
    """Return each row's verdict or rejection. Only the rows in `to_explain` get their reasons."""
    reasons = results.reasons(to_explain, control.part(0, 0))
    return [_verdict_of(each, reasons.get(row, ())) for row, each in enumerate(results.decided())]


def _verdict_of(result: Assessment | InvalidInput, reasons: Iterable[Reason]) -> Verdict | InvalidInput:
    if isinstance(result, InvalidInput):
        return result
    return _verdict(result.outcome, result.probability, result.grade.name if result.grade else None, reasons)


def _verdict(outcome: Outcome, probability: float, grade: str | None, reasons: Iterable[Reason]) -> Verdict:
    texts = [f"{reason['code']}: {reason['text']}" for reason in reasons]
    return Verdict(outcome=outcome, probability=probability, grade=grade, reasons=texts)


def _cells(table: pa.Table, column: str | None, n_rows: int) -> Sequence[Any]:
    return json_cells(table[column]) if column else [None] * n_rows
