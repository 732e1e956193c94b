"""The `leafpath train` command."""

import json
from collections.abc import Iterator
from pathlib import Path

from app.cli.client import Client, Json
from app.cli.terminal import print_notices, printable

_HEADLINE_METRICS = ("auc", "ks", "accuracy", "log_loss", "rmse", "mae", "r2")
_EVALUATION_SETS = {
    "holdout": "Holdout",
    "oob": "Out of bag",
    "cv": "Cross-validation",
    "validation": "Validation",
}
_TOP_FEATURES = 5


def train(client: Client, path: Path, read_options: Json, request: Json, *, as_json: bool) -> None:
    """Upload a file, train on it and print the model. The dataset is deleted if training fails."""
    dataset = client.upload(path, read_options)
    print_notices(dataset["notices"])
    try:
        started = client.call("POST", "/v1/models", json={**request, "dataset_id": dataset["id"]})
        client.wait_for(started["job_id"], "Training")
    except BaseException:
        client.discard(f"/v1/datasets/{dataset['id']}")
        raise
    model = client.call("GET", f"/v1/models/{started['id']}")
    print_notices(model["notices"])
    if as_json:
        print(json.dumps(model, indent=2))
        return
    for heading, text in _summarise(model):
        print(printable(f"{heading:<18}{text}"))


def _summarise(model: Json) -> Iterator[tuple[str, str]]:
    """Yield the heading and the text of each line of the model's summary."""
    yield "Model", model["id"]
    positive = "" if model["positive_class"] is None else f", positive class {model['positive_class']}"
    yield "Predicts", f"{model['target']} ({model['task']}{positive})"
    size = ", ".join(f"{part} {count:,}" for part, count in model["size"].items())
    yield "Algorithm", f"{model['algorithm']} ({size}), fitted in {model['fit_seconds']:.2f} s"
    for evaluation_set, heading in _EVALUATION_SETS.items():
        if metrics := model["metrics"].get(evaluation_set):
            values = (
                f"{name} {metrics[name]:.4g}" for name in _HEADLINE_METRICS if metrics.get(name) is not None
            )
            yield heading, f"{', '.join(values)} on {metrics['rows']:,} rows"
    shares = sorted(model["importance"]["impurity"].items(), key=lambda item: -item[1])[:_TOP_FEATURES]
    yield "Most important", ", ".join(f"{name} {share:.0%}" for name, share in shares if share) or "none"
