"""A version's two sides, the champion and the challenger: which of them decides, and what each would say."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from app.engine.control import Control
from app.errors import InvalidInput
from app.lending.policy.assessment import Applications, AssessedBatch, Assessment, Assessor, sent_values
from app.lending.policy.reasons import Reason
from app.lending.policy.schemas import VersionConfig
from app.models.dataset_reader import DatasetReader
from app.models.model import Model
from app.tabular.encoding.feature import Feature
from app.tabular.names import find_name
from app.tabular.table import json_cells
from app.tabular.values.labels import label

Rows = Sequence[Mapping[str, Any]]


class SideResults(NamedTuple):
    """What one side made of some applicants."""

    batch: AssessedBatch
    rows: Sequence[int | InvalidInput]
    """Each applicant's row in `batch`, or the error if their features can't be read."""

    def results(self) -> list[Assessment | InvalidInput]:
        """Return each applicant's assessment, or the error that a request for a decision would get."""
        assessed = [each.rejection or each for each in self.batch.assessments]
        return [assessed[row] if isinstance(row, int) else row for row in self.rows]

    def reasons(self, applicants: Iterable[int], control: Control) -> dict[int, list[Reason]]:
        """Return the reasons of those of the applicants whose features can be read."""
        by_row = {row: each for each in applicants if isinstance(row := self.rows[each], int)}
        return {by_row[row]: reasons for row, reasons in self.batch.reasons(by_row, control).items()}


class Results(NamedTuple):
    """What both sides made of some applicants."""

    champion: SideResults
    challenger: SideResults | None
    by_challenger: list[bool]
    """Whether the challenger decides each applicant."""

    def decided(self) -> list[Assessment | InvalidInput]:
        """Return each applicant's result on the side that decides them."""
        if not self.challenger:
            return self.champion.results()
        pairs = zip(self.champion.results(), self.challenger.results(), strict=True)
        return [pair[is_own] for pair, is_own in zip(pairs, self.by_challenger, strict=True)]

    def reasons(self, applicants: Sequence[int], control: Control) -> dict[int, list[Reason]]:
        """Return the applicants' reasons on the side that decides them."""
        reasons = self.champion.reasons(
            (each for each in applicants if not self.by_challenger[each]), control
        )
        if self.challenger:
            reasons |= self.challenger.reasons(filter(self.by_challenger.__getitem__, applicants), control)
        return reasons


class Sides:
    """A version's champion and, if it is loaded, its challenger."""

    def __init__(self, champion: Assessor, challenger: Assessor | None = None) -> None:
        self.champion, self.challenger = champion, challenger
        settings = champion.config.challenger
        self.share = settings.share if settings else 0.0
        assert challenger or not self.share
        self._assign_by = settings.assign_by if settings else None
        # A new challenger gets other applicants, and a larger share keeps those of a smaller one.
        self._salt = settings.model_id.encode() if settings else b""
        # Whoever takes up a counter-offer must stay on the side that made it.
        names, varied = champion.model.encoder.names, champion.offers.names if champion.offers else ()
        self._hashed_features = [position for position, name in enumerate(names) if name not in varied]
        hashed = [self._assign_by] if self._assign_by else [names[each] for each in self._hashed_features]
        self.assigning_fields = hashed if self.share else []
        """The fields on which it depends who decides an applicant."""

    @classmethod
    def load(
        cls, config: VersionConfig, get_model: Callable[[str], Model], *, shadow: bool = True
    ) -> "Sides":
        """Return a version's sides. Without `shadow`, a challenger that decides nobody is left out."""
        champion = Assessor(config, get_model(config.model_id))
        if config.challenger and (shadow or config.challenger.share):
            return cls(champion, Assessor(config.of_challenger(), get_model(config.challenger.model_id)))
        return cls(champion)

    @property
    def assessors(self) -> list[Assessor]:
        return [self.champion, self.challenger] if self.challenger else [self.champion]

    def columns_in(self, dataset: DatasetReader) -> list[Feature]:
        """Return what to read from a dataset for both sides."""
        features = (each for side in reversed(self.assessors) for each in side.columns_in(dataset))
        return list({each.name: each for each in features}.values())

    def check_dataset(self, dataset: DatasetReader) -> None:
        """Raise a 422 unless both sides can assess the dataset."""
        for side in self.assessors:
            side.check_dataset(dataset)

    def assign(self, applications: Applications, source: Rows | pa.Table) -> list[bool]:
        """Return whether the challenger decides each application, given what the champion read from `source`.

        That depends on a hash of the field `assign_by`, or else of the champion's features.
        """
        if not self.share:
            return [False] * len(source)
        if self._assign_by:
            keys = [
                each.encode(errors="replace") for each in self._ids(self._assign_by, applications, source)
            ]
        else:
            matrix = np.zeros((len(source), len(self._hashed_features)), "<f8")
            for column, feature in enumerate(self._hashed_features):
                matrix[:, column] += sent_values(applications.encoded, feature)  # adding makes -0.0 into 0.0
            keys = [row.tobytes() for row in np.where(np.isnan(matrix), np.inf, matrix)]
        digests = (hashlib.sha256(self._salt + key).digest() for key in keys)
        return [int.from_bytes(each[:6], "big") < self.share * 2**48 for each in digests]

    def _ids(self, name: str, applications: Applications, source: Rows | pa.Table) -> list[str]:
        """Return a field's values as text that does not depend on how they were written."""
        position = self.champion.inputs.positions[name]
        if self.champion.inputs.fields[position].feature.kind != "categorical":
            return list(map(repr, (applications.fields.matrix[:, position] + 0.0).tolist()))
        if isinstance(source, pa.Table):
            return [label(each).casefold() for each in json_cells(source[name])]  # type: ignore[arg-type]
        return [label(row.get(find_name(name, row) or name, "")).casefold() for row in source]

    def assess_rows(self, rows: Rows) -> Results:
        """Assess JSON objects on both sides. One that can't be read has its error as its result."""
        champion = assess_readable(self.champion, rows)
        readable = [each for each, row in zip(rows, champion.rows, strict=True) if isinstance(row, int)]
        sides = self.assign(Applications(champion.batch.applicants, champion.batch.fields), readable)
        by_challenger = [isinstance(row, int) and sides[row] for row in champion.rows]
        challenger = assess_readable(self.challenger, rows) if self.challenger else None
        return Results(champion, challenger, by_challenger)

    def assess_table(self, table: pa.Table, first_row: int) -> Results:
        """Assess, on both sides, a table that a `DatasetReader` gave for `columns_in` its dataset."""
        read = [(side, side.read_table(table, first_row)) for side in self.assessors]
        champion, *others = (SideResults(side.assess(each), range(len(table))) for side, each in read)
        return Results(champion, others[0] if others else None, self.assign(read[0][1], table))


def assess_readable(assessor: Assessor, rows: Rows) -> SideResults:
    """Assess the rows whose features can be read, and keep the error of each other one."""
    try:
        return SideResults(assessor.assess(assessor.read_rows(rows)), range(len(rows)))
    except InvalidInput:
        pass
    readable, positions = list[Mapping[str, Any]](), list[int | InvalidInput]()
    for row in rows:
        try:
            assessor.model.encoder.encode_rows([row])
        except InvalidInput as problem:
            positions.append(problem.with_traceback(None))
        else:
            positions.append(len(readable))
            readable.append(row)
    return SideResults(assessor.assess(assessor.read_rows(readable)), positions)
