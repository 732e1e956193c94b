"""Time searching, monitoring and exporting a log of 100,000 and of 1,000,000 decisions."""

from collections.abc import Iterator
from datetime import date, timedelta
from functools import partial
from typing import Any, NamedTuple

from app.infra.db.records import now
from benchmarks.decision_log import add_copies, wait_for_segments
from benchmarks.features.timing import (
    MAX_GROWTH,
    NO_GROWTH,
    LatencyProbe,
    Timed,
    Work,
    download,
    growth_row,
    timed,
)
from benchmarks.harness import Options, Row, running_server
from benchmarks.shapes import adult
from tests.api import Api
from tests.servers import Server

_NAME = "adult"
_PROTECTED = ["partner_dob", "veteran"]
_USUAL_SIZE, _SAMPLES, _CHUNK_ROWS = 100_000, 500, 10_000


class Call(NamedTuple):
    work: Work
    max_growth: float = MAX_GROWTH


def run(options: Options) -> Iterator[Row]:
    if not options.wants("record"):
        return
    with running_server() as server:
        calls = _calls(server, decide(server))

        def at_size(size: int, numbers: range) -> list[Timed]:
            add_copies(server, numbers)
            wait_for_segments(server, n_derived=len(_PROTECTED) + 1)
            repeats = {NO_GROWTH: 10 * options.repeats, MAX_GROWTH: options.repeats}
            return [
                timed(f"{size:,} decisions", work, repeats[max_growth]) for work, max_growth in calls.values()
            ]

        usual = at_size(_USUAL_SIZE, range(_USUAL_SIZE))
        tenfold = at_size(10 * _USUAL_SIZE, range(_USUAL_SIZE, 10 * _USUAL_SIZE))
        for (name, call), *times in zip(calls.items(), usual, tenfold, strict=True):
            yield growth_row(name, *times, call.max_growth)
        probe = LatencyProbe(server)
        for name in "Search, a page of 1,000", "Monitor them all", "Export the referred, an eighth, as CSV":
            yield probe.row(name, tenfold[0].data, calls[name].work)


def deploy(server: Server, model: dict[str, Any], **settings: Any) -> tuple[str, dict[str, Any]]:
    """Deploy the model, and return the deployment's address and its version's configuration."""
    config = {
        "model_id": model["id"],
        "bad_class": model["positive_class"],
        "calibration": "platt",
        "policy": {"approve_below": 0.3, "decline_from": 0.5},
        "accept": ["sensitive_feature"],  # the census data has sex and race
        **settings,
    }
    server.client.put(address := f"/v1/deployments/{_NAME}", json=config).raise_for_status()
    return address, config


def decide(server: Server) -> str:
    """Make some real decisions with the default adult forest and a shadow, and return their address."""
    api, shape = Api(server.client), adult()
    request = shape.upload(api)
    forest, boosted = (
        api.train(request["dataset_id"], **request, algorithm=each)
        for each in ("random_forest", "gradient_boosting")
    )
    address, _ = deploy(server, forest, protected=_PROTECTED, challenger={"model_id": boosted["id"]})
    for number, applicant in enumerate(shape.test[:_SAMPLES].to_dict("records")):
        born = date(now().year - applicant["age"], 1, 1) - timedelta(number % 365)
        applicant |= {"partner_dob": born.isoformat(), "veteran": "no" if number % 5 else "yes"}
        server.client.post(f"{address}/decisions", json={"applicant": applicant}).raise_for_status()
    return address


def _calls(server: Server, address: str) -> dict[str, Call]:
    repayments = [{"reference": f"copy-{number}", "went_bad": False} for number in range(0, _USUAL_SIZE, 100)]
    long_ago = (now() - timedelta(days=350)).isoformat()

    def search(**query: Any) -> Call:
        return Call(partial(download, server, "/v1/decisions", **query), NO_GROWTH)

    def export(file_format: str) -> Call:
        return Call(partial(download, server, "/v1/decisions/export", format=file_format, outcome="refer"))

    def report_repayments() -> None:
        server.client.post(f"{address}/outcomes", json={"outcomes": repayments}).raise_for_status()

    return {
        "Search by reference": search(reference="copy-7", deployment=_NAME),
        "Search by outcome": search(outcome="refer"),
        "Search by deployment, outcome and time": search(deployment=_NAME, outcome="refer", until=long_ago),
        "Search for pending referrals": search(pending=True, deployment=_NAME),
        "Search, a page of 1,000": search(limit=1000),
        "Report 1,000 repayments": Call(report_repayments, NO_GROWTH),
        "Monitor them all": Call(partial(download, server, f"{address}/monitoring")),
        "Monitor 350 days of them": Call(partial(download, server, f"{address}/monitoring", since=long_ago)),
        "Fairness by age": Call(partial(download, server, f"{address}/fairness", by="partner_dob")),
        "The validation report": Call(partial(download, server, f"{address}/report")),
        "Export the referred, an eighth, as CSV": export("csv"),
        "Export the referred, an eighth, as JSON Lines": export("jsonl"),
    }
