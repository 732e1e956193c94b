"""Each applicant's verdict before and after, a chunk at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson
import pyarrow as pa
from sqlalchemy import func, select

from app.db import Database
from app.decisions.deciding import parse_request
from app.decisions.previews.schemas import Verdict
from app.decisions.service import WITH_BODIES, Conditions, Stored, in_chunks
from app.decisions.tables import DecisionRecord
from app.deployments.assessor import Assessor
from app.deployments.reasons import Reason
from app.engine.control import Control
from app.errors import InvalidInput
from app.models.source import Source
from app.predictions.scoring import Json
from app.tabular.encoded import Encoded
from app.tabular.encoder import Encoder
from app.tabular.labels import label
from app.tabular.table import distinct_cells

_CHUNK_ROWS = 1000


class Pair(NamedTuple):
    decision_id: str | None
    reference: str | None
    before: Verdict | None
    """None if there is no version yet."""
    after: Verdict | InvalidInput


def pair_dataset(
    source: Source,
    active: Assessor | None,
    candidate: Assessor,
    reference_column: str | None,
    control: Control,
) -> Iterator[list[Pair]]:
    kept = [reference_column] if reference_column else []
    befores = _judge_dataset(source, active, [], control) if active else None
    done = 0
    for afters, others in _judge_dataset(source, candidate, kept, control):
        blanks = [None] * len(afters)
        references = _labels(others[reference_column]) if reference_column else blanks
        sides = zip(references, next(befores)[0] if befores else blanks, afters, strict=True)
        yield [Pair(None, *each) for each in sides]
        done += len(afters)
        control.on_progress(done / source.n_rows)


def pair_record(
    db: Database, conditions: Conditions, candidate: Assessor, control: Control
) -> Iterator[list[Pair]]:
    with db.read() as session:
        total = session.scalar(select(func.count(DecisionRecord.id)).where(*conditions)) or 1
    for number, chunk in enumerate(in_chunks(db, WITH_BODIES.where(*conditions), _CHUNK_ROWS), 1):
        applicants = [parse_request(stored.request).applicant for stored in chunk]
        yield list(map(_pair_stored, chunk, _judge_applicants(candidate, applicants, control)))
        control.on_progress(number * _CHUNK_ROWS / total)


def _pair_stored(stored: Stored, after: Verdict | InvalidInput) -> Pair:
    answer = orjson.loads(stored.answer)
    before = Verdict(
        outcome=answer["outcome"], probability=answer["probability"], reasons=_words(answer["reasons"])
    )
    return Pair(stored.id, answer["reference"], before, after)


def _judge_dataset(
    source: Source, assessor: Assessor, kept: list[str], control: Control
) -> Iterator[tuple[list[Verdict], pa.Table]]:
    encoder, done = assessor.model.encoder, 0
    for chunk, others in source.chunks_for(encoder.features, kept, _CHUNK_ROWS):
        yield _judge(assessor, encoder.encode_table(chunk, first_row=done), control), others
        done += chunk.num_rows


def _judge_applicants(
    assessor: Assessor, applicants: list[Json], control: Control
) -> list[Verdict | InvalidInput]:
    encoder = assessor.model.encoder
    refusals = [_refusal(encoder, applicant) for applicant in applicants]
    usable = [applicant for applicant, refusal in zip(applicants, refusals, strict=True) if refusal is None]
    verdicts = iter(_judge(assessor, encoder.encode_rows(usable), control) if usable else [])
    return [refusal or next(verdicts) for refusal in refusals]


def _refusal(encoder: Encoder, applicant: Json) -> InvalidInput | None:
    try:
        encoder.encode_rows([applicant])
    except InvalidInput as problem:
        return problem.with_traceback(None)
    return None


def _judge(assessor: Assessor, encoded: Encoded, control: Control) -> list[Verdict]:
    control.check()
    probabilities = assessor.calibrate(
        assessor.model.predictor.predict(encoded.matrix)[:, assessor.bad]
    ).tolist()
    outcomes = list(map(assessor.outcome, probabilities))
    adverse = [row for row, outcome in enumerate(outcomes) if outcome != "approve"]
    reasons = dict(zip(adverse, assessor.reasons(encoded, adverse, control.part(0, 0)), strict=True))
    return [
        Verdict(outcome=outcome, probability=probability, reasons=_words(reasons.get(row, [])))
        for row, (outcome, probability) in enumerate(zip(outcomes, probabilities, strict=True))
    ]


def _words(reasons: Sequence[Reason]) -> list[str]:
    return [f"{reason['code']}: {reason['text']}" for reason in reasons]


def _labels(column: pa.ChunkedArray) -> list[str | None]:
    values, codes = distinct_cells(column)
    labels = [*(None if value is None else label(value) for value in values), None]  # the last is for code -1
    return [labels[code] for code in codes.tolist()]
