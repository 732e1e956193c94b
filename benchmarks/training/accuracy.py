"""Measure each algorithm's accuracy at its default settings on the public tables, through HTTP.

python -m benchmarks.training.accuracy [--seeds 3]
"""

import argparse
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks.loan_book import loan_shape
from tests.api import Api
from tests.evaluations.books import evaluate
from tests.models.test_references import ACCURACY, reference_request
from tests.servers import ROOT, Server

_ON_WEAK_SIGNAL = {
    "forest": {"algorithm": "random_forest"},
    "CART": {"algorithm": "cart"},
    "CART without shrinkage": {"algorithm": "cart", "params": {"shrinkage": 0}},
}


def report(api: Api, name: str, n_seeds: int) -> None:
    training, test, request = reference_request(api, ROOT.parent / "shared", name)
    metric = ACCURACY[name][1]

    def result(algorithm: str, seed: int = 0) -> float:
        model = api.train(training, **request, algorithm=algorithm, seed=seed)
        return evaluate(api, [model], test, rows="all")["models"][0]["metrics"][metric]

    forest = mean(result("random_forest", seed) for seed in range(n_seeds))
    c50 = "" if metric == "rmse" else f", C5.0 {result('c50'):.5g}"
    print(f"{name:14} {metric:9} forest {forest:.5g}, CART {result('cart'):.5g}{c50}", flush=True)


def report_weak_signal(api: Api, n_rows: int, n_seeds: int) -> None:
    """Print the mean AUC and leaves on generated loans, where even a forest's AUC is under 0.7."""
    requests = [loan_shape(n_rows, seed=seed).upload(api) for seed in range(n_seeds)]
    cells = []
    for name, fields in _ON_WEAK_SIGNAL.items():
        models = [
            api.train(request.pop("dataset_id"), **request, **fields) for request in map(dict, requests)
        ]
        auc = mean(model["metrics"]["holdout"]["auc"] for model in models)
        cells.append(f"{name} {auc:.3f} with {mean(model['size']['leaves'] for model in models):.0f} leaves")
    print(f"{n_rows:,} loans, AUC:", ", ".join(cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many forests or books to average")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        server = Server(Path(scratch))
        try:
            api = Api(server.start().client)
            for name in ACCURACY:
                report(api, name, arguments.seeds)
            for n_rows in (1_000, 10_000):
                report_weak_signal(api, n_rows, arguments.seeds)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
