"""Upload a table, train a forest on it, and explain the predictions for its first rows.

LEAFPATH_KEY=... python examples/train_and_predict.py loans.csv outcome

Set LEAFPATH_URL if the service is not at http://127.0.0.1:8000.
"""

import os
import sys

from leafpath import ApiError, Client


def main(path: str, target: str) -> None:
    with Client() as api:
        dataset = api.upload(path)
        model = api.train(dataset, target=target, algorithm="random_forest")
        print("Holdout:", model["metrics"]["holdout"])

        for prediction in api.predict(model, api.get_rows(dataset, limit=3)):
            print(f"\nPrediction: {prediction.prediction}", prediction.probabilities or "")
            print("  Nearest path:", prediction.paths[0].rule)


if __name__ == "__main__":
    if len(sys.argv) != 3 or "LEAFPATH_KEY" not in os.environ:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except ApiError as error:
        sys.exit(error.detail)
