"""Each applicant's verdict before and after a change of version, computed a chunk at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
from sqlalchemy import func, select

from app.engine.control import Control
from app.errors import InvalidInput
from app.infra.db.database import Database
from app.lending.decisions.decision import parse_request
from app.lending.decisions.service import WITH_BODIES, Conditions, Stored, in_chunks, read_answer
from app.lending.decisions.tables import FORMAT_VERSION, DecisionRecord
from app.lending.deployments.service import describe_version
from app.lending.deployments.tables import VersionRecord
from app.lending.policy.assessment import AssessedBatch, Assessment, Assessor, give_same_reasons
from app.lending.policy.reasons import Reason
from app.lending.policy.schemas import Outcome
from app.lending.previews.schemas import Verdict
from app.models.dataset_reader import DatasetReader
from app.schemas import Json
from app.tabular.encoding.encoder import Encoder
from app.tabular.table import distinct_cells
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
    assessment: Assessment | None = None
    """The candidate's assessment, unless it can't read the applicant's features."""


def compare_on_dataset(
    reader: DatasetReader,
    active: Assessor | None,
    candidate: Assessor,
    reference_column: str | None,
    control: Control,
) -> Iterator[list[Comparison]]:
    """Yield the comparisons of a dataset's rows. Reasons are computed only where they could differ."""
    kept_columns = [reference_column] if reference_column else []
    active_batches = _assess_dataset(reader, active, [], control) if active else None
    n_done = 0
    for after, kept in _assess_dataset(reader, candidate, kept_columns, control):
        n_rows = len(after.assessments)
        references = _labels(kept[reference_column]) if reference_column else [None] * n_rows
        old_verdicts: Sequence[Verdict | InvalidInput | None] = [None] * n_rows
        to_explain: Sequence[int] = []
        if active_batches:
            before, _ = next(active_batches)
            to_explain = _rows_that_may_differ(before, after)
            old_verdicts = _verdicts(before, to_explain, control)
        new_verdicts = _verdicts(after, to_explain, control)
        yield [
            Comparison(None, reference, old if isinstance(old, Verdict) else None, new, each)
            for reference, old, new, each in zip(
                references, old_verdicts, new_verdicts, after.assessments, strict=True
            )
        ]
        n_done += n_rows
        control.on_progress(n_done / reader.n_rows)


def compare_on_log(
    db: Database, deployment: str, conditions: Conditions, candidate: Assessor, control: Control
) -> Iterator[list[Comparison]]:
    """Yield the comparisons of the logged decisions that meet `conditions`, oldest first."""
    with db.read() as session:
        total = session.scalar(select(func.count(DecisionRecord.id)).where(*conditions)) or 1
        versions = session.scalars(select(VersionRecord).filter_by(deployment=deployment))
        similar = [
            each.id for each in versions if give_same_reasons(describe_version(each), candidate.config)
        ]
    # A decision of an earlier format got its reasons by other rules.
    has_reusable_reasons = DecisionRecord.version_id.in_(similar) & (DecisionRecord.format == FORMAT_VERSION)
    query = WITH_BODIES.add_columns(has_reusable_reasons.label("has_reusable_reasons"))
    for number, chunk in enumerate(in_chunks(db, query, conditions, _ROWS_PER_CHUNK), 1):
        control.check()
        yield _compare_logged(chunk, candidate, control)
        control.on_progress(number * _ROWS_PER_CHUNK / total)


def _compare_logged(chunk: Sequence[Stored], candidate: Assessor, control: Control) -> list[Comparison]:
    encoder = candidate.model.encoder
    answers = [read_answer(stored.answer) for stored in chunk]
    applicants = [parse_request(stored.request).applicant for stored in chunk]
    errors = [_encoding_error(encoder, applicant) for applicant in applicants]
    # The batch has a row for each decision whose applicant the candidate can encode.
    encodable = [index for index, error in enumerate(errors) if error is None]
    batch = candidate.assess(candidate.read_rows([applicants[index] for index in encodable]))

    stored_reasons, to_explain = {}, []
    for row, index in enumerate(encodable):
        answer = answers[index]
        has_same_outcomes = (answer["outcome"], answer["model_outcome"]) == _outcomes(batch.assessments[row])
        if chunk[index].has_reusable_reasons and has_same_outcomes and not batch.assessments[row].findings:
            stored_reasons[row] = answer["reasons"]
        else:
            to_explain.append(row)
    reasons = stored_reasons | batch.reasons(to_explain, control.part(0, 0))

    comparisons, assessed = [], enumerate(batch.assessments)
    for stored, answer, error in zip(chunk, answers, errors, strict=True):
        before = _verdict(answer["outcome"], answer["probability"], answer["grade"], answer["reasons"])
        if error:
            comparisons.append(Comparison(stored.id, answer["reference"], before, error))
            continue
        row, assessment = next(assessed)
        after = assessment.rejection or _verdict_of(assessment, reasons[row])
        comparisons.append(Comparison(stored.id, answer["reference"], before, after, assessment))
    return comparisons


def _assess_dataset(
    reader: DatasetReader, assessor: Assessor, kept_columns: list[str], control: Control
) -> Iterator[tuple[AssessedBatch, pa.Table]]:
    """Yield the assessments of each chunk of the dataset, with that chunk's `kept_columns`."""
    n_done = 0
    for chunk, kept in reader.chunks_for(assessor.columns_in(reader), kept_columns, _ROWS_PER_CHUNK):
        control.check()
        yield assessor.assess(assessor.read_table(chunk, first_row=n_done)), kept
        n_done += chunk.num_rows


def _rows_that_may_differ(before: AssessedBatch, after: AssessedBatch) -> Sequence[int]:
    """Return the rows to which the two versions could give different reasons."""
    rows = range(len(after.assessments))
    if not give_same_reasons(before.assessor.config, after.assessor.config):
        return rows
    pairs = enumerate(zip(before.assessments, after.assessments, strict=True))
    return [row for row, (old, new) in pairs if new.findings or _outcomes(old) != _outcomes(new)]


def _outcomes(assessment: Assessment) -> tuple[Outcome, Outcome]:
    """Return the two outcomes that together decide which kind of reasons an applicant gets."""
    return assessment.outcome, assessment.model_outcome


def _verdicts(
    batch: AssessedBatch, to_explain: Iterable[int], control: Control
) -> list[Verdict | InvalidInput]:
    """Return each row's verdict or rejection. Only the rows in `to_explain` get their reasons."""
    reasons = batch.reasons(to_explain, control.part(0, 0))
    return [
        each.rejection or _verdict_of(each, reasons.get(row, ()))
        for row, each in enumerate(batch.assessments)
    ]


def _verdict_of(assessment: Assessment, reasons: Iterable[Reason]) -> Verdict:
    grade = assessment.grade.name if assessment.grade else None
    return _verdict(assessment.outcome, assessment.probability, grade, reasons)


def _verdict(outcome: Outcome, probability: float, grade: str | None, reasons: Iterable[Reason]) -> Verdict:
    texts = [f"{reason['code']}: {reason['text']}" for reason in reasons]
    return Verdict(outcome=outcome, probability=probability, grade=grade, reasons=texts)


def _encoding_error(encoder: Encoder, applicant: Json) -> InvalidInput | None:
    try:
        encoder.encode_rows([applicant])
    except InvalidInput as problem:
        return problem.with_traceback(None)
    return None


def _labels(column: pa.ChunkedArray) -> list[str | None]:
    values, codes = distinct_cells(column)
    labels = [*(None if value is None else label(value) for value in values), None]  # the last is for code -1
    return [labels[code] for code in codes.tolist()]
