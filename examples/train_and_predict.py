"""Upload a table, train a forest on it, and explain the predictions for its first rows.

LEAFPATH_KEY=... python examples/train_and_predict.py loans.csv outcome

Set LEAFPATH_URL if the service is not at http://127.0.0.1:8000.
"""

import os
import sys
from pathlib import Path

import httpx


def exit_on_problem(response: httpx.Response) -> None:
    if response.is_error:
        response.read()
        sys.exit(response.json()["detail"])


def main(path: str, target: str) -> None:
    api = httpx.Client(
        base_url=os.environ.get("LEAFPATH_URL", "http://127.0.0.1:8000"),
        headers={"Authorization": f"Bearer {os.environ['LEAFPATH_KEY']}"},
        event_hooks={"response": [exit_on_problem]},
        timeout=120,
    )
    with Path(path).open("rb") as file:
        dataset = api.post("/v1/datasets", files={"file": file}).json()

    request = {"dataset_id": dataset["id"], "target": target, "algorithm": "random_forest"}
    model = api.post("/v1/models", json=request).json()
    while model["status"] in ("queued", "running"):
        api.get(f"/v1/jobs/{model['job_id']}", params={"wait": 60})
        model = api.get(f"/v1/models/{model['id']}").json()
    if model["status"] != "ready":
        sys.exit(model["error"] or "The training was cancelled.")
    for notice in model["notices"]:
        print("Notice:", notice["message"])
    print("Holdout:", model["metrics"]["holdout"])

    rows = api.get(f"/v1/datasets/{dataset['id']}/rows", params={"limit": 3}).json()["items"]
    answer = api.post(f"/v1/models/{model['id']}/predictions", json={"rows": rows, "max_paths": 1}).json()
    for prediction in answer["predictions"]:
        print(f"\nPrediction: {prediction['prediction']}", prediction.get("probabilities", ""))
        print("  Nearest path:", prediction["paths"][0]["rule"])


if __name__ == "__main__":
    if len(sys.argv) != 3 or "LEAFPATH_KEY" not in os.environ:
        sys.exit(__doc__)
    main(*sys.argv[1:])
