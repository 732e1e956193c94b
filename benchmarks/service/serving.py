"""Time scores and decisions over HTTP, beside FastAPI with ONNX Runtime and MLServer, and time the start.

The cases are wrk, adult, wide, decisions, rules, start and first_start.
"""

import statistics
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from app.settings import Settings
from benchmarks.harness import OURS, Options, Row, format_figure, running_server, seconds, take_turns
from benchmarks.service.servers import FOREST, Ours, Peers
from benchmarks.service.traffic import Outcome, Traffic
from benchmarks.shapes import Shape, adult, generated, taiwan_credit
from tests.servers import Server, wait_until

CONNECTIONS = 16
TURN_SECONDS = 1.0
FASTAPI, MLSERVER = "FastAPI with ONNX Runtime", "MLServer"
PATHS, CONTRIBUTIONS = "with paths", "with contributions"
FRESH_PATHS = "with paths, just after the model is loaded"


def run(options: Options) -> Iterator[Row]:
    if options.wants("wrk"):
        yield from _under_wrk(options.repeats)
    shapes = {"adult": adult, "wide": lambda: generated(20_000, 120)}
    for name, shape in shapes.items():
        if options.wants(name):
            yield from _scoring(name, shape(), options.repeats)
    if options.wants("decisions"):
        yield from _deciding(options.repeats)
    if options.wants("rules"):
        yield _deciding_with_rules(options.repeats)
    if options.wants("start"):
        yield from _starting(options.repeats)
    if options.wants("first_start"):
        yield _first_start()


def _under_wrk(repeats: int) -> Iterator[Row]:
    with running_server() as server, ExitStack() as stack:
        ours, peers = Ours(server, shape := taiwan_credit(), FOREST), Peers(shape, stack)
        traffic = {"bare": ours.predictions(1, []), PATHS: ours.predictions(1, ["paths"])}
        traffic[FASTAPI] = peers.fastapi(1)
        for each in traffic.values():
            each.run(CONNECTIONS, 0.3)  # checks the answers
        for connections, targets in (CONNECTIONS, (1.7, 1.3)), (1, (None, None)):
            turns = {name: partial(each.run_wrk, connections, 1) for name, each in traffic.items()}
            rates = take_turns(turns, repeats)
            for work, target in zip(("bare", PATHS), targets, strict=True):
                figures = {OURS: rates[work], FASTAPI: rates[FASTAPI]}
                yield Row(f"One row, {work}, wrk -c{connections}", "taiwan_credit", figures, target, "/s")


def _scoring(name: str, shape: Shape, repeats: int) -> Iterator[Row]:
    with running_server() as server, ExitStack() as stack:
        ours, peers = Ours(server, shape, FOREST), Peers(shape, stack)
        yield from _one_row(name, ours, peers, repeats)
        yield from _many_rows(name, ours, peers, repeats)


def _one_row(data: str, ours: Ours, peers: Peers, repeats: int) -> Iterator[Row]:
    traffic = {
        "bare": ours.predictions(1, []),
        PATHS: ours.predictions(1, ["paths"]),
        "protocol, JSON": ours.inference(1, binary=False),
        "protocol, binary": ours.inference(1, binary=True),
        FASTAPI: peers.fastapi(1),
        MLSERVER: peers.mlserver(1),
    }
    traffic["bare"].run(1, 0)  # loads the model
    # This turn is too short to send any row twice.
    outcomes = {FRESH_PATHS: traffic[PATHS].run(CONNECTIONS, 0.4)} | _measure(traffic, CONNECTIONS, repeats)
    sizes = f"{ours.model['size']['nodes']:,} nodes against {peers.n_nodes:,}"
    for work, peer, target in [
        ("bare", FASTAPI, 1.5),
        ("bare", MLSERVER, 30),
        (PATHS, FASTAPI, 1),
        (FRESH_PATHS, FASTAPI, 1),
        ("protocol, JSON", MLSERVER, 2),
        ("protocol, binary", MLSERVER, 2),
    ]:
        figures = {OURS: outcomes[work].rate, peer: outcomes[peer].rate}
        notes = f"{sizes}; the client took {outcomes[work].client_load:.0%} of a core"
        yield Row(f"One row, {work}", data, figures, target, "/s", notes)


def _many_rows(data: str, ours: Ours, peers: Peers, repeats: int) -> Iterator[Row]:
    for n_rows in (1_000, 10_000):
        traffic = {
            "bare": ours.predictions(n_rows, []),
            PATHS: ours.predictions(n_rows, ["paths"]),
            "protocol, JSON": ours.inference(n_rows, binary=False),
            "protocol, binary": ours.inference(n_rows, binary=True),
            FASTAPI: peers.fastapi(n_rows),
            MLSERVER: peers.mlserver(n_rows),
        }
        if n_rows * ours.model["size"]["nodes"] <= Settings().max_explained_nodes:
            traffic[CONTRIBUTIONS] = ours.predictions(n_rows, ["contributions"])
        medians = {name: outcome.median for name, outcome in _measure(traffic, 1, repeats, 0.3).items()}
        theirs = {name: medians.pop(name) for name in (FASTAPI, MLSERVER)}
        peer_figures = {"bare": theirs, PATHS: {}, CONTRIBUTIONS: {}}  # no peer explains
        for work, median in medians.items():
            figures = peer_figures.get(work, {MLSERVER: theirs[MLSERVER]})
            yield Row(f"{n_rows:,} rows, {work}", data, {OURS: median, **figures}, 2 if figures else None)


def _deciding(repeats: int) -> Iterator[Row]:
    with running_server() as server, ExitStack() as stack:
        ours, peers = Ours(server, shape := adult(), {}), Peers(shape, stack)
        traffic = {outcome: ours.decisions(outcome) for outcome in ("decline", "approve")}
        alone = _measure(traffic | {MLSERVER: peers.mlserver(1)}, 1, repeats)
        for outcome, together in _measure(traffic, CONNECTIONS, repeats).items():
            figures = {OURS: alone[outcome].median, f"{MLSERVER}'s bare score": alone[MLSERVER].median}
            slowest = statistics.quantiles(alone[outcome].latencies, n=100)[-1]
            notes = f"99% within {format_figure(slowest)}; "
            notes += f"{format_figure(together.rate, '/s')} on {CONNECTIONS} connections"
            target = 2 if outcome == "decline" else None
            yield Row(f"A whole decision: {outcome}", "adult", figures, target, notes=notes)


def _deciding_with_rules(repeats: int) -> Row:
    """Time the slowest case: each rule has to test both its conditions, and the model gives the reasons."""
    fields = {f"bureau_{number}": number for number in range(5)} | {"status": "clear"}
    inputs: dict[str, Any] = {name: {"type": "numeric", "min": 0} for name in fields}
    inputs["status"] = {"type": "categorical", "required": True, "values": ["clear", "bankrupt"]}
    numbers = ["age", "education.num", "capital.gain", "capital.loss", "hours.per.week", *list(fields)[:5]]
    holding = {"feature": "status", "operator": "in", "values": ["clear"]}
    failing = [{"feature": name, "operator": "<", "threshold": -1e9} for name in numbers[:5]] * 2
    failing += [{"feature": name, "operator": ">", "threshold": 100} for name in numbers[5:]] * 2
    rules = [
        {"code": number, "text": f"Rule {number}", "when": [holding, condition], "then": "decline"}
        for number, condition in enumerate(failing)
    ]
    grades = [{"name": tenth, "below": tenth / 10, "terms": {"rate": tenth}} for tenth in range(1, 11)]
    with running_server() as server:
        ours = Ours(server, adult(), {})
        settings = {"inputs": inputs, "rules": rules, "grades": grades}
        settings_with_shadow = settings | {"challenger": {"model_id": Ours(server, adult(), {}).model["id"]}}
        traffic = {
            OURS: ours.decisions("decline", settings_with_shadow, fields),
            "the model alone": ours.decisions("decline"),
        }
        medians = {name: outcome.median for name, outcome in _measure(traffic, 1, repeats).items()}
    return Row(
        "A whole decline, with 20 rules, 10 grades and a shadow challenger",
        "adult",
        medians,
        round(1 / 1.5, 2),
    )


def _measure(
    traffic: Mapping[str, Traffic], connections: int, repeats: int, turn_seconds: float = TURN_SECONDS
) -> dict[str, Outcome]:
    """Return the median run of each kind of traffic. They alternate, and the first round is a warm-up."""
    rounds = [[each.run(connections, turn_seconds) for each in traffic.values()] for _ in range(1 + repeats)]
    turns = zip(*rounds[1:], strict=True)
    return dict(zip(traffic, map(statistics.median_low, turns), strict=True))


def _starting(repeats: int) -> Iterator[Row]:
    with running_server() as server:
        ours = Ours(server, adult(), {})
        one_row = ours.predictions(1, ["paths"])

        def restart() -> float:
            server.stop()
            return seconds(server.start)

        turns = {"start": restart, "first request": lambda: one_row.run(1, 0).median}
        start, first_request = take_turns(turns, repeats).values()
        yield Row("Start, until API and worker are ready", "", {OURS: start}, notes="the limit is 5 s")
        notes = f"{ours.model['size']['nodes']:,} nodes, read from the disk's cache"
        yield Row("The first request to a model", "adult", {OURS: first_request}, notes=notes)


def _first_start() -> Row:
    with TemporaryDirectory() as folder, ExitStack() as stack:
        server = Server(Path(folder))
        server.env["NUMBA_CACHE_DIR"] = str(Path(folder, "compiled"))
        stack.callback(server.kill)
        start = time.perf_counter()
        server.launch()
        silence = seconds(lambda: wait_until(lambda: "Compiling" in server.log))
        server.await_ready()
        notes = f"says after {format_figure(silence)} that it is compiling"
        return Row("The very first start", "", {OURS: time.perf_counter() - start}, notes=notes)
