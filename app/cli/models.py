"""The commands `leafpath train` and `leafpath import`."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from app.cli.connection import discard
from app.cli.options import refuse_field
from app.cli.terminal import printable
from leafpath import Client
from leafpath.display import EVALUATION_SETS
from leafpath.results import ModelDetails

Json = dict[str, Any]

_HEADLINE_METRICS = ("auc", "ks", "accuracy", "log_loss", "rmse", "mae", "r2")
_TOP_FEATURES = 5


def train(client: Client, path: Path, read_options: Json, request: Json) -> ModelDetails:
    """Upload a file and train on it. The dataset is deleted if training fails."""
    refuse_field(request, "wait")
    with ExitStack() as on_failure:
        dataset = client.upload(path, options=read_options)
        on_failure.callback(discard, client.delete_dataset, dataset)
        request = request | {"dataset_id": dataset}
        model = client.train(**request)
        on_failure.pop_all()
    return model


def import_model(
    client: Client, path: Path, name: str | None, reference: Path | None, read_options: Json, options: Json
) -> ModelDetails:
    """Import a model's file, after uploading any reference data. That is deleted if the import fails."""
    with ExitStack() as on_failure:
        if reference:
            dataset = client.upload(reference, options=read_options)
            on_failure.callback(discard, client.delete_dataset, dataset)
            options = options | {"dataset_id": dataset}
        model = client.upload_model(path, name=name, options=options)
        on_failure.pop_all()
    return model


def print_model(model: ModelDetails, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(model.to_dict(), indent=2))
        return
    for heading, text in _summarise(model.to_dict()):
        print(printable(f"{heading:<18}{text}"))


def _summarise(model: Json) -> Iterator[tuple[str, str]]:
    """Yield the heading and the text of each line of the model's summary."""
    yield "Model", model["id"]
    positive = "" if model["positive_class"] is None else f", positive class {model['positive_class']}"
    yield "Predicts", f"{model['target'] or 'an unnamed target'} ({model['task']}{positive})"
    size = ", ".join(f"{part} {count:,}" for part, count in model["size"].items())
    fitted = "" if model["fit_seconds"] is None else f", fitted in {model['fit_seconds']:.2f} s"
    yield "Algorithm", f"{model['algorithm']} ({size}){fitted}"
    for evaluation_set, heading in EVALUATION_SETS.items():
        if metrics := (model["metrics"] or {}).get(evaluation_set):
            values = (
                f"{name} {metrics[name]:.4g}" for name in _HEADLINE_METRICS if metrics.get(name) is not None
            )
            yield heading, f"{', '.join(values)} on {metrics['rows']:,} rows"
    shares = sorted(model["importance"]["impurity"].items(), key=lambda item: -item[1])[:_TOP_FEATURES]
    yield "Most important", ", ".join(f"{name} {share:.0%}" for name, share in shares if share) or "none"
