"""Each applicant's verdict before and after, a chunk at a time."""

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
from app.lending.deployments.schemas import Outcome, VersionConfig
from app.lending.deployments.service import describe_version
from app.lending.deployments.tables import VersionRecord
from app.lending.policy.assessment import Assessor
from app.lending.policy.reasons import Reason
from app.lending.previews.schemas import Verdict
from app.models.dataset_reader import DatasetReader
from app.predictions.scoring import Json
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.encoder import Encoder
from app.tabular.table import distinct_cells
from app.tabular.values.labels import label

_CHUNK_ROWS = 1000
_BEHIND_REASONS = ("model_id", "bad_class", "class_weight", "reasons", "materiality")


class Pair(NamedTuple):
    decision_id: str | None
    reference: str | None
    before: Verdict | None
    """None if there is no version yet, or if it would refuse the applicant."""
    after: Verdict | InvalidInput
    is_unusual: bool = False
    """Whether the candidate's cutoffs approve, and an unusual input refers."""


class _Judged:
    """A chunk's verdicts. Reasons cost a hundred times as much as the rest, so they wait to be asked for."""

    def __init__(self, assessor: Assessor, encoded: Encoded, control: Control) -> None:
        control.check()
        self._assessor, self._encoded, self._control = assessor, encoded, control.part(0, 0)
        raw = assessor.model.predictor.predict(encoded.matrix)[:, assessor.bad]
        self.judgements = assessor.judge(encoded, raw)
        self.verdicts = [
            Verdict(outcome=each.outcome, probability=each.probability, reasons=[])
            for each in self.judgements
        ]

    def add_reasons(self, rows: Iterable[int]) -> None:
        adverse = {row: self.judgements[row] for row in rows if self.verdicts[row].outcome != "approve"}
        found = self._assessor.reasons(self._encoded, adverse, self._control)
        for row, reasons in zip(adverse, found, strict=True):
            self.verdicts[row].reasons = _words(reasons)

    def outcomes(self, row: int) -> tuple[Outcome, Outcome]:
        """The row's `outcome` and `model_outcome`. Between them, they decide which reasons it gets."""
        return self.judgements[row].outcome, self.judgements[row].model_outcome

    def as_before(self, row: int) -> Verdict | None:
        return None if self.judgements[row].refusal else self.verdicts[row]

    def as_after(self, row: int) -> tuple[Verdict | InvalidInput, bool]:
        """The last two fields of the row's `Pair`."""
        judgement = self.judgements[row]
        return judgement.refusal or self.verdicts[row], judgement.outcome != judgement.model_outcome


def pair_dataset(
    source: DatasetReader,
    active: Assessor | None,
    candidate: Assessor,
    reference_column: str | None,
    control: Control,
) -> Iterator[list[Pair]]:
    """Only the verdicts that can differ have reasons."""
    kept = [reference_column] if reference_column else []
    befores = _judge_dataset(source, active, [], control) if active else None
    alike, done = active is not None and _reason_alike(active.terms, candidate.terms), 0
    for after, others in _judge_dataset(source, candidate, kept, control):
        rows = range(len(after.verdicts))
        references = _labels(others[reference_column]) if reference_column else [None] * len(rows)
        if before := next(befores)[0] if befores else None:
            may_differ = [row for row in rows if not alike or before.outcomes(row) != after.outcomes(row)]
            before.add_reasons(may_differ)
            after.add_reasons(may_differ)
        yield [
            Pair(None, references[row], before.as_before(row) if before else None, *after.as_after(row))
            for row in rows
        ]
        done += len(rows)
        control.on_progress(done / source.n_rows)


def pair_record(
    db: Database, deployment: str, conditions: Conditions, candidate: Assessor, control: Control
) -> Iterator[list[Pair]]:
    with db.read() as session:
        total = session.scalar(select(func.count(DecisionRecord.id)).where(*conditions)) or 1
        versions = session.scalars(select(VersionRecord).filter_by(deployment=deployment))
        alike = [each.id for each in versions if _reason_alike(describe_version(each), candidate.terms)]
    # A decision of an earlier format got its reasons by other rules.
    reasons_alike = DecisionRecord.version_id.in_(alike) & (DecisionRecord.format == FORMAT_VERSION)
    query = WITH_BODIES.add_columns(reasons_alike.label("reasons_alike"))
    for number, chunk in enumerate(in_chunks(db, query.where(*conditions), _CHUNK_ROWS), 1):
        yield _pair_stored(chunk, candidate, control)
        control.on_progress(number * _CHUNK_ROWS / total)


def _reason_alike(first: VersionConfig, second: VersionConfig) -> bool:
    """Whether both give an applicant the same reasons, if any. Cutoffs and calibration don't bear on them."""
    return all(getattr(first, name) == getattr(second, name) for name in _BEHIND_REASONS)


def _pair_stored(chunk: Sequence[Stored], candidate: Assessor, control: Control) -> list[Pair]:
    encoder, answers = candidate.model.encoder, [read_answer(stored.answer) for stored in chunk]
    befores = list(map(_stored_verdict, answers))
    applicants = [parse_request(stored.request).applicant for stored in chunk]
    refusals = [_refusal(encoder, applicant) for applicant in applicants]
    usable = [place for place, refusal in enumerate(refusals) if refusal is None]
    judged = _Judged(candidate, encoder.encode_rows([applicants[place] for place in usable]), control)
    unexplained = []
    for row, (place, after) in enumerate(zip(usable, judged.verdicts, strict=True)):
        outcomes_before = answers[place]["outcome"], answers[place]["model_outcome"]
        if chunk[place].reasons_alike and outcomes_before == judged.outcomes(row):
            after.reasons = befores[place].reasons
        else:
            unexplained.append(row)
    judged.add_reasons(unexplained)
    afters = map(judged.as_after, range(len(usable)))
    return [
        Pair(stored.id, answer["reference"], before, *((refusal, False) if refusal else next(afters)))
        for stored, answer, before, refusal in zip(chunk, answers, befores, refusals, strict=True)
    ]


def _stored_verdict(answer: Json) -> Verdict:
    reasons = _words(answer["reasons"])
    return Verdict(outcome=answer["outcome"], probability=answer["probability"], reasons=reasons)


def _judge_dataset(
    source: DatasetReader, assessor: Assessor, kept: list[str], control: Control
) -> Iterator[tuple[_Judged, pa.Table]]:
    encoder, done = assessor.model.encoder, 0
    for chunk, others in source.chunks_for(encoder.features, kept, _CHUNK_ROWS):
        yield _Judged(assessor, encoder.encode_table(chunk, first_row=done), control), others
        done += chunk.num_rows


def _refusal(encoder: Encoder, applicant: Json) -> InvalidInput | None:
    try:
        encoder.encode_rows([applicant])
    except InvalidInput as problem:
        return problem.with_traceback(None)
    return None


def _words(reasons: Sequence[Reason]) -> list[str]:
    return [f"{reason['code']}: {reason['text']}" for reason in reasons]


def _labels(column: pa.ChunkedArray) -> list[str | None]:
    values, codes = distinct_cells(column)
    labels = [*(None if value is None else label(value) for value in values), None]  # the last is for code -1
    return [labels[code] for code in codes.tolist()]
