"""The Python client's time to score a DataFrame, beside the server's own time for the same requests."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness import OURS, Options, Row, format_figure, running_server, seconds
from benchmarks.shapes import TARGET, adult
from leafpath import Client
from tests.servers import ADMIN_KEY

N_ROWS = 100_000
MAX_RATIO = 1.5


def server_seconds(api: Client) -> float:
    """Return the time that the server has spent on scoring requests, by its own metric."""
    return sum(
        sample.value
        for family in text_string_to_metric_families(api.get_metrics().text)
        for sample in family.samples
        if sample.name == "leafpath_request_duration_seconds_sum" and sample.labels["route"] != "/metrics"
    )


def measure(api: Client, work: Callable[[], Any]) -> tuple[float, float]:
    before = server_seconds(api)
    return seconds(work), server_seconds(api) - before


def run(options: Options) -> Iterator[Row]:
    shape = adult()
    frame = shape.train.drop(columns=TARGET).sample(N_ROWS, replace=True, random_state=0)
    with running_server() as server, Client(server.url, ADMIN_KEY, progress=False, on_notice=None) as api:
        dataset = api.upload(shape.train)
        for algorithm in filter(options.wants, ("random_forest", "gradient_boosting", "cart")):
            model = api.train(dataset, target=TARGET, algorithm=algorithm)
            for label, explain in ("with rules", ["paths"]), ("scores only", []):
                work = partial(api.predict, model, frame, explain=explain)
                _, *rounds = (measure(api, work) for _ in range(options.repeats + 1))
                whole, own = map(statistics.median, zip(*rounds, strict=True))
                ratio = f"{whole / own:.2f}" if whole <= MAX_RATIO * own else f"**{whole / own:.2f}, over**"
                notes = f"the server's own time is {format_figure(own)}; ratio {ratio}, at most {MAX_RATIO}"
                yield Row(
                    f"`predict`, {algorithm}, {label}", f"adult, {N_ROWS:,} rows", {OURS: whole}, notes=notes
                )
