"""A candidate's swap sets and fairness. They need an entry for every applicant, not only totals."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from app.engine.arrays import FloatArray
from app.lending.impact.fairness import measure_fairness
from app.lending.impact.groups import make_groups
from app.lending.impact.proxies import SAMPLE_ROWS, FeatureSample
from app.lending.impact.rates import UNKNOWN, Loans, Verdicts
from app.lending.impact.schemas import ChallengerReport, Fairness, SwapSets
from app.lending.impact.swap_sets import compare_sides, measure_swap_sets
from app.lending.policy.assessment import Assessor
from app.lending.policy.sides import Results, SideResults
from app.lending.previews.schemas import FairnessChange

# A preview outlives an erasure, so it names no value that would point to a few people.
_MIN_NAMED_GROUP = 5

_Arrays = TypeVar("_Arrays", Verdicts, Loans)


class Applicants(NamedTuple):
    """What is known of a chunk of applicants."""

    before: Verdicts | None
    """Their verdicts under the earlier version, if there is one."""
    after: Results
    loans: Loans
    labels: Sequence[pa.Array]
    """Their values for each protected field."""


class ImpactBuilder:
    """The arrays of a preview's applicants: about 40 bytes for each, and their protected values."""

    def __init__(self, candidate: Assessor) -> None:
        self._candidate, self._rng, self._n_rows = candidate, np.random.default_rng(0), 0
        self._before, self._after = list[Verdicts](), list[Verdicts]()
        self._champion, self._challenger, self._loans = list[Verdicts](), list[Verdicts](), list[Loans]()
        self._labels: list[list[pa.Array]] = [[] for _ in candidate.config.protected]
        # Each row has a random key, the applicant's position and the features. The lowest keys are kept.
        self._sample: FloatArray = np.zeros((0, 2 + len(candidate.model.encoder.names)))

    def add(self, applicants: Applicants) -> None:
        before, after, loans, labels = applicants
        self._before += [before] if before else []
        self._after.append(Verdicts.of(after.decided()))
        self._loans.append(loans)
        if after.challenger:
            self._champion.append(Verdicts.of(after.champion.results()))
            self._challenger.append(Verdicts.of(after.challenger.results()))
        for chunks, chunk in zip(self._labels, labels, strict=True):
            chunks.append(chunk)
        if labels:
            self._draw(after.champion)
        self._n_rows += len(loans.went_bad)

    def swap_sets(self) -> SwapSets | None:
        """Return the candidate's swap sets against the earlier version, if there is one."""
        if not self._before:
            return None
        return measure_swap_sets(_join(self._before), _join(self._after), _join(self._loans))

    def challenger(self) -> ChallengerReport | None:
        """Return the swap sets of the candidate's challenger against its champion, if it has one."""
        if not (self._challenger and (settings := self._candidate.config.challenger)):
            return None
        return compare_sides(settings, _join(self._champion), _join(self._challenger), _join(self._loans))

    def fairness(self) -> Iterable[FairnessChange]:
        """Yield the report of each protected field, on the applicants whom both versions can assess."""
        if not self._after:
            return
        before, after = _join(self._before) if self._before else None, _join(self._after)
        is_kept = (after.outcomes != UNKNOWN) & (before is None or before.outcomes != UNKNOWN)
        went_bad, positions = _join(self._loans).went_bad[is_kept], self._sample[:, 1].astype(np.intp)
        sample = FeatureSample(
            self._candidate.model.encoder.features,
            self._sample[is_kept[positions], 2:],
            (is_kept.cumsum() - 1)[positions[is_kept[positions]]],
        )
        no_sample = sample._replace(matrix=sample.matrix[:0], positions=sample.positions[:0])

        def measure(
            field: str, labels: pa.ChunkedArray, verdicts: Verdicts, drawn: FeatureSample
        ) -> Fairness:
            kept = Verdicts(verdicts.outcomes[is_kept], verdicts.probabilities[is_kept])
            groups = make_groups(labels, field, min_named=_MIN_NAMED_GROUP)
            return measure_fairness(
                field, groups._replace(spellings={}), kept, kept.outcomes, went_bad, drawn
            )

        for field, chunks in zip(self._candidate.config.protected, self._labels, strict=True):
            labels = pa.chunked_array(chunks).filter(is_kept)
            yield FairnessChange(
                by=field,
                before=before and measure(field, labels, before, no_sample),
                after=measure(field, labels, after, sample),
            )

    def _draw(self, champion: SideResults) -> None:
        positions = self._n_rows + np.flatnonzero([isinstance(row, int) for row in champion.rows])
        rows = np.column_stack(
            [self._rng.random(len(positions)), positions, champion.batch.applicants.matrix]
        )
        if len(self._sample) == SAMPLE_ROWS:
            rows = rows[rows[:, 0] < self._sample[-1, 0]]
        joined = np.concatenate([self._sample, rows])
        self._sample = joined[np.argsort(joined[:, 0])[:SAMPLE_ROWS]]


def _join(parts: Sequence[_Arrays]) -> _Arrays:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
