"""Segments must give the report that the log's own rows give, whatever happens to the decisions."""

from datetime import timedelta
from functools import partial

import pytest
from sqlalchemy import delete, func, insert, select

from app.infra.resources import Resources
from app.infra.storage import Storage
from app.lending.decisions.tables import DecisionRecord
from app.lending.monitoring.drift.measurement import make_tally
from app.lending.monitoring.service import list_derivations
from app.lending.segments import builder
from app.lending.segments.derived import steps_to_fill
from app.lending.segments.tables import ArrayRecord, SegmentRecord
from app.models.service import load_model
from app.settings import Settings
from tests.api import answer, to_rows
from tests.lending.lending import book


class Segments:
    """Builds a deployment's segments of ten decisions, beside the server."""

    def __init__(self, server, lender):
        settings = Settings(data_dir=server.data_dir, storage_url=server.env.get("LEAFPATH_STORAGE_URL"))
        self.db, self.lender = server.database(), lender
        resources = Resources(settings, self.db, Storage(settings))
        self.get_model = partial(load_model, resources)
        self.tally = make_tally(resources, self.get_model, lender.name)

    def build(self, tally=None):
        return len(list(builder.build_segments(self.db, self.lender.name, tally or self.tally)))

    def count(self):
        with self.db.read() as session:
            return session.scalar(select(func.count()).where(SegmentRecord.deployment == self.lender.name))

    def check(self, *queries):
        """Assert that the reports are the same without segments, and then build those again."""
        assert self.count()
        reports = [self.lender.monitor(**query) for query in ({}, *queries)]
        with self.db.write() as session:
            session.execute(delete(SegmentRecord).filter_by(deployment=self.lender.name))
        assert reports == [self.lender.monitor(**query) for query in ({}, *queries)]
        self.build()
        return reports[0]


@pytest.fixture
def segments(server, lender, monkeypatch):
    monkeypatch.setattr(builder, "SEGMENT_ROWS", 10)
    monkeypatch.setattr(builder, "MIN_AGE", timedelta(0))
    return Segments(server, lender)


@pytest.mark.database
def test_reports_stay_right_through_repayments_reviews_and_erasures(lender, segments, tree, forest):
    applicants = to_rows(book(65, seed=7))
    made = lender.deploy(forest).decide_all(applicants[:15]) + lender.deploy(tree).decide_all(applicants[15:])
    made.sort(key=lambda each: each["id"])
    assert segments.build() == 6
    window = {"since": made[12]["created_at"], "until": made[47]["created_at"]}
    assert segments.check(window, {"version": 1})["drift"]["decisions"] == 50

    dates = {"originated_on": "2024-01-31", "settled_on": "2024-03-01"}
    answer(
        lender.report(
            *(
                {"decision_id": each["id"], "went_bad": n % 3 == 0, **dates}
                for n, each in enumerate(made[::2])
            )
        )
    )
    answer(lender.report({"decision_id": made[20]["id"], "went_bad": None}))
    for position in (0, 9, 10, 64):
        answer(lender.review(made[position]))
    assert segments.count() == 6
    assert segments.check(window)["reviews"]["reviewed"] == 4

    answer(lender.erase(before=made[3]["created_at"]))
    assert lender.client.delete(f"/v1/decisions/{made[39]['id']}").status_code == 204
    assert segments.count() == 4 and lender.monitor()["decisions"] == 61
    assert segments.build() == 2
    assert segments.check(window)["decisions"] == 61


@pytest.mark.database
def test_a_segment_misses_no_late_decision_and_no_change_during_its_making(lender, segments, tree):
    made = sorted(lender.deploy(tree).decide_all(to_rows(book(20))), key=lambda each: each["id"])

    def tally_while_a_repayment_comes(decider, rows):
        answer(lender.report({"decision_id": made[0]["id"], "went_bad": True}))
        return segments.tally(decider, rows)

    assert segments.build(tally_while_a_repayment_comes) == 0 and segments.build() == 2
    with segments.db.write() as session:  # as from a machine whose clock is behind
        row = session.execute(select(DecisionRecord.__table__).filter_by(id=made[4]["id"])).mappings().one()
        session.execute(insert(DecisionRecord), {**row, "id": (late_id := row["id"][:-10] + "0" * 10)})
    answer(lender.report({"decision_id": late_id, "went_bad": False}))
    report = lender.monitor()
    assert (report["decisions"], report["performance"]["loans"], report["performance"]["bad"]) == (21, 2, 1)
    assert segments.build() == 2 and segments.check() == report


@pytest.mark.database
def test_derived_values_are_kept_with_segments_and_erased_with_them(client, lender, segments, tree, forest):
    def reports(**query):
        fairness = answer(client.get(f"{lender.url}/fairness", params={"by": "religion", **query}))
        return fairness, lender.monitor(**query)

    def kept():
        own = select(SegmentRecord.id).filter_by(deployment=lender.name)
        with segments.db.read() as session:
            names = session.scalars(select(ArrayRecord.name).where(ArrayRecord.segment_id.in_(own))).all()
        return names.count("labels of religion"), names.count("shadow of version 2")

    applicants = [each | {"religion": "ab"[n % 2]} for n, each in enumerate(to_rows(book(35)))]
    applicants[16]["religion"] = "rare"
    lender.deploy(tree).decide_all(applicants[:12])
    lender.deploy(tree, protected=["religion"], challenger={"model_id": forest["id"], "share": 0.3})
    made = lender.decide_all(applicants[12:])
    window = {"since": sorted(each["created_at"] for each in made)[3]}
    from_rows = reports(), reports(**window)
    assert segments.build() == 3
    for derivation in list_derivations(segments.db, segments.get_model, lender.name):
        steps_to_fill(segments.db, lender.name, derivation)[0]()  # the reports do the rest
    assert (reports(), reports(**window)) == from_rows and kept() == (3, 3)
    assert (reports(), reports(**window)) == from_rows

    assert client.delete(f"/v1/decisions/{made[4]['id']}").status_code == 204
    assert kept() == (2, 2) and [each["value"] for each in reports()[0]["groups"]] == ["a", "b"]
