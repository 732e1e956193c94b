"""Time a whole decision over HTTP on the default adult forest, and then a large record.

python -m benchmarks.decisions [--requests 1000] [--connections 16] [--record 1000000] [--database-url URL]
"""

import argparse
import csv
import http.client
import json
import statistics
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import insert, select

from app.db import first_id_at, now
from app.decisions.tables import ID_PREFIX, BodyRecord, DecisionRecord, index_digest
from tests.api import Api
from tests.servers import ADMIN_KEY, ROOT, Server

DATA = ROOT.parent / "shared/data"
DEPLOYMENT = "/v1/deployments/adult"
CHUNK_ROWS = 10_000


def deploy(server: Server) -> dict[str, list[bytes]]:
    """Requests' bodies, by the outcome that they get."""
    with (DATA / "adult_prepared_test.csv").open() as file:
        rows = list(islice(csv.DictReader(file), 500))
    *_, target = rows[0]
    train = (DATA / "adult_prepared_train.csv").read_bytes()
    model = Api(server.client).train(train, target=target, algorithm="random_forest")
    print(f"A forest of {model['size']['nodes']:,} nodes")
    terms = {"model_id": model["id"], "bad_class": model["positive_class"], "calibration": "platt"}
    server.client.put(
        DEPLOYMENT, json=terms | {"policy": {"approve_below": 0.3, "decline_from": 0.5}}
    ).raise_for_status()
    bodies: dict[str, list[bytes]] = {"approve": [], "refer": [], "decline": []}
    for number, row in enumerate(rows):
        applicant = {name: int(value) if value.isdigit() else value for name, value in row.items()}
        body = json.dumps({"reference": f"sample-{number}", "applicant": applicant}).encode()
        decision = server.client.post(f"{DEPLOYMENT}/decisions", content=body).raise_for_status().json()
        bodies[decision["outcome"]].append(body)
    return bodies


def send(server: Server, bodies: list[bytes], count: int) -> list[float]:
    """The seconds of each request on one connection. httpx would take a good part of them itself."""
    connection, seconds = http.client.HTTPConnection("127.0.0.1", server.port), []
    for body in islice(cycle(bodies), count):
        headers = {"Authorization": f"Bearer {ADMIN_KEY}", "Idempotency-Key": str(uuid.uuid4())}
        start = time.perf_counter()
        connection.request("POST", f"{DEPLOYMENT}/decisions", body, headers)
        response = connection.getresponse()
        content = response.read()
        seconds.append(time.perf_counter() - start)
        assert response.status == 201, content
    connection.close()
    return seconds


def time_decisions(server: Server, outcome: str, bodies: list[bytes], count: int, connections: int) -> None:
    percentiles = statistics.quantiles(send(server, bodies, count), n=100)
    start = time.perf_counter()
    with ThreadPoolExecutor(connections) as pool:
        answered = sum(map(len, pool.map(lambda _: send(server, bodies, count // 4), range(connections))))
    rate = answered / (time.perf_counter() - start)
    latency = f"median {percentiles[49] * 1000:.2f} ms, 99% within {percentiles[98] * 1000:.2f} ms"
    print(f"{outcome:<8} {latency}; {rate:,.0f} a second over {connections} connections")


def fill_record(server: Server, size: int) -> None:
    """Copies of real decisions, spread over the past year. Paths are left out, to spare the disk."""
    engine, rng, start = server.database().engine, np.random.default_rng(0), now() - timedelta(days=366)
    with engine.connect() as connection:
        both = select(DecisionRecord.__table__, BodyRecord.request, BodyRecord.answer).join(BodyRecord)
        samples = [
            dict(row) for row in connection.execute(both.order_by(DecisionRecord.id).limit(500)).mappings()
        ]
    for sample in samples:
        sample["answer"] = json.dumps(json.loads(sample["answer"]) | {"paths": []}).encode()
    for first in range(0, size, CHUNK_ROWS):
        rows = []
        for number in range(first, min(first + CHUNK_ROWS, size)):
            sample, moment = samples[number % len(samples)], start + timedelta(days=365 * number / size)
            own = {
                "id": first_id_at(ID_PREFIX, moment) + "0" * 10,
                "created_at": moment,
                "reference_digest": index_digest(f"copy-{number}"),
                "probability": sample["probability"] * rng.uniform(0.99, 1),
                "went_bad": rng.random() < sample["probability"] if sample["outcome"] == "approve" else None,
            }
            rows.append(sample | own)
        with engine.begin() as connection:
            connection.execute(insert(DecisionRecord), rows)
            connection.execute(insert(BodyRecord), rows)


def time_record(server: Server, size: int) -> None:
    client, month_ago = server.client, (now() - timedelta(days=30)).isoformat()
    repayments = [
        {"reference": f"copy-{number}", "went_bad": False} for number in range(0, size, size // 1000)
    ]

    def get(address: str, **query: str) -> Callable[[], object]:
        return lambda: client.get(address, params=query).raise_for_status()

    calls = {
        "search by reference": get(
            "/v1/decisions", reference="copy-7", deployment="adult", outcome="approve"
        ),
        "search by outcome": get("/v1/decisions", outcome="refer"),
        "search by deployment, outcome and time": get(
            "/v1/decisions", deployment="adult", outcome="refer", until=month_ago
        ),
        "report 1,000 repayments": lambda: client.post(
            f"{DEPLOYMENT}/outcomes", json={"outcomes": repayments}
        ).raise_for_status(),
        "monitor a month": get(f"{DEPLOYMENT}/monitoring", since=month_ago),
        "monitor everything": get(f"{DEPLOYMENT}/monitoring"),
        "export a month as CSV": get("/v1/decisions/export", since=month_ago),
    }
    for name, call in calls.items():
        start = time.perf_counter()
        call()
        print(f"{name:<40} {time.perf_counter() - start:7.3f} s   server's peak {peak_memory(server)}")


def peak_memory(server: Server) -> str:
    status = Path(f"/proc/{server.process.pid}/status")
    return (
        status.read_text().partition("VmHWM:")[2].partition("\n")[0].strip() if status.exists() else "unknown"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--connections", type=int, default=16)
    parser.add_argument(
        "--record", type=int, default=1_000_000, help="decisions to search and monitor; 0 for none"
    )
    parser.add_argument("--database-url", help="of an empty PostgreSQL database; by default SQLite")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        server = Server(Path(folder), database_url=options.database_url)
        try:
            bodies = deploy(server.start())
            for outcome in ("approve", "decline"):
                time_decisions(server, outcome, bodies[outcome], options.requests, options.connections)
            if options.record:
                fill_record(server, options.record)
                time_record(server, options.record)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
