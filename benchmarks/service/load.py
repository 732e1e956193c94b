"""Put mixed load on one server, and measure its errors, its memory and the delay of live requests.

python -m benchmarks.service.load [--minutes 10] [--rows 200000] [--database-url URL] [--only-contention]

It exits with 1 if a target is missed. It needs Linux.
"""

import argparse
import http.client
import json
import re
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from app.demo.loans import later_loans, loans_csv
from app.demo.resources import DEPLOYMENT, DemoResources
from app.predictions.schemas import EXAMPLE_APPLICANT
from benchmarks.service.contention import LIMITED_LEAFPATH, measure_contention
from benchmarks.training.memory import generate_table
from tests.api import Api, answer
from tests.lending.lending import Lender
from tests.servers import ADMIN_KEY, Server, wait_until

MAX_SLOWDOWN, MAX_GROWTH = 3, 1.1
PROBE_SECONDS, PROBE_PAUSE = 10, 0.001
N_READINGS = 20
ALGORITHMS = ["cart", "c50", "random_forest"]


class Users:
    """Simulated callers of the service. They delete all that they store, except decisions."""

    def __init__(self, server: Server) -> None:
        self._client, self._api = server.client, Api(server.client)
        self._demo = DemoResources(self._api.leafpath)
        self._rows, self._csv, self._random = later_loans(), loans_csv(), np.random.default_rng(0)
        self.model = self._demo.model("load", "random_forest")
        self._demo.deployment(DEPLOYMENT, self.model["id"])

    def actions(self) -> dict[Callable[[], object], float]:
        """Return each action, with the pause after it in seconds."""
        return {
            self.predict_one: 0.005,
            self.predict_many: 0.5,
            self.decide: 0.02,
            self.send_a_wrong_row: 0.1,
            self.browse: 2,
            self.upload_train_and_score: 2,
        }

    def predict_one(self) -> None:
        self._api.predict(self.model, [self._random.choice(self._rows)])

    def predict_many(self) -> None:
        self._api.predict(self.model, self._rows, explain=["paths", "contributions"])

    def decide(self) -> None:
        key = str(uuid.uuid4())
        Lender(self._client, DEPLOYMENT).decide(self._random.choice(self._rows), key, reference=key)

    def send_a_wrong_row(self) -> None:
        answer(self._api.post_rows(self.model, [{"income": "much"}]), 422)

    def browse(self) -> None:
        report, monitoring = f"models/{self.model['id']}/report", f"deployments/{DEPLOYMENT}/monitoring"
        for address in ("models", "jobs", "decisions", report, monitoring):
            self._client.get(f"/v1/{address}").raise_for_status()

    def upload_train_and_score(self) -> None:
        dataset_id = self._api.upload(self._csv)
        model = self._api.train(dataset_id, target="outcome", algorithm=self._random.choice(ALGORITHMS))
        self._api.predict(model, self._rows[:1])
        batch = self._demo.batch(model["id"], dataset_id)
        for address in (
            f"batch-predictions/{batch['id']}",
            f"models/{model['id']}",
            f"datasets/{dataset_id}",
        ):
            self._client.delete(f"/v1/{address}").raise_for_status()


def one_row_p99(server: Server, model_id: str) -> float:
    """Return the p99 of a one-row prediction in milliseconds, without httpx, which would add much to it."""
    body, headers = (
        json.dumps({"rows": [EXAMPLE_APPLICANT]}).encode(),
        {"Authorization": f"Bearer {ADMIN_KEY}"},
    )
    seconds, end = [], time.monotonic() + PROBE_SECONDS
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        while time.monotonic() < end:
            start = time.perf_counter()
            connection.request("POST", f"/v1/models/{model_id}/predictions", body, headers)
            response = connection.getresponse()
            content = response.read()
            seconds.append(time.perf_counter() - start)
            assert response.status == 200, content
            time.sleep(PROBE_PAUSE)
    return 1000 * float(np.percentile(seconds, 99))


def measure_slowdown(server: Server, model_id: str, n_rows: int) -> bool:
    api = Api(server.client)
    dataset_id = api.upload(generate_table(n_rows))
    idle = one_row_p99(server, model_id)
    params = {"n_trees": 2000, "min_samples_split": 500, "max_features": "all"}
    request = {"target": "two", "exclude": ["many", "amount"], "algorithm": "random_forest", "params": params}
    job = f"/v1/jobs/{answer(api.post_model(dataset_id, **request), 202)['job_id']}"
    wait_until(lambda: answer(server.client.get(job))["progress"] > 0)
    busy = one_row_p99(server, model_id)
    assert answer(server.client.get(job))["status"] == "running", "the training ended early: raise --rows"
    answer(server.client.post(f"{job}/cancel"))
    print(f"One-row p99: {idle:.2f} ms idle, {busy:.2f} ms during training: {busy / idle:.1f} times")
    return busy <= MAX_SLOWDOWN * idle


def resident_megabytes(server: Server) -> tuple[float, float]:
    """Return the resident MiB of the API, and of the processes that it started."""
    own, children = 0.0, 0.0
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            status = dict(re.findall(r"^(Pid|PPid|VmRSS):\s+(\d+)", path.read_text(), re.MULTILINE))
            size = int(status.get("VmRSS", 0)) / 1024
            own += size * (int(status["Pid"]) == server.process.pid)
            children += size * (int(status["PPid"]) == server.process.pid)
    return own, children


def keep_doing(action: Callable[[], object], pause: float, end: float, done: Counter, errors: list) -> None:
    while time.monotonic() < end:
        try:
            action()
            done[action.__name__] += 1
        except Exception as error:
            errors.append(f"{action.__name__}: {error!r:.200}")
        time.sleep(pause)


def run_mixed_load(server: Server, users: Users, seconds: float) -> bool:
    actions, done, errors, readings = users.actions(), Counter(), [], []
    start = time.monotonic()
    print(f"{'seconds':>8} {'actions':>9} {'errors':>7} {'API MiB':>8} {'worker MiB':>11}")
    with ThreadPoolExecutor(len(actions)) as pool:
        for action, pause in actions.items():
            pool.submit(keep_doing, action, pause, start + seconds, done, errors)
        for _ in range(N_READINGS):
            time.sleep(seconds / N_READINGS)
            readings.append(resident_megabytes(server))
            counts = f"{time.monotonic() - start:8.0f} {done.total():9,} {len(errors):7,}"
            print(counts, "{:8.0f} {:11.0f}".format(*readings[-1]), flush=True)
    _, second, _, last = (np.median(quarter, axis=0) for quarter in np.array_split(readings, 4))
    growth = last / second  # the first quarter fills the caches
    print(", ".join(f"{name} {count:,}" for name, count in done.items()), *errors[:10], sep="\n")
    print(f"{len(errors):,} errors. Memory from the second quarter to the last: ", end="")
    print("API {:+.1%}, worker {:+.1%}".format(*growth - 1))
    return not errors and growth.max() <= MAX_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rows", type=int, default=200_000, help="to train on while one row is timed")
    parser.add_argument("--database-url", help="of an empty PostgreSQL database; by default SQLite")
    parser.add_argument("--only-contention", action="store_true", help="time decisions beside heavy work")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        server = Server(Path(folder), command=LIMITED_LEAFPATH, database_url=options.database_url)
        try:
            users = Users(server.start())
            passed = [measure_contention(server, users.model["id"])]
            if not options.only_contention:
                passed.append(run_mixed_load(server, users, 60 * options.minutes))
                passed.append(measure_slowdown(server, users.model["id"], options.rows))
        finally:
            server.kill()
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
