"""Models through cancels, deletes, restarts, crashes and damage."""

import numpy as np
import pytest

from app.demo.loans import loans_csv
from app.predictions.schemas import EXAMPLE_APPLICANT
from app.settings import Settings
from tests.api import Api, answer
from tests.servers import wait_for_job, wait_until

ROWS = [EXAMPLE_APPLICANT]
FOREST = {"target": "outcome", "algorithm": "random_forest"}
LONG = {**FOREST, "params": {"n_trees": 2000, "max_features": "all", "min_samples_split": 30}}


@pytest.fixture(scope="module")
def loans(api):
    return api.upload(loans_csv())


def wait_until_growing(client, model):
    wait_until(lambda: client.get(f"/v1/jobs/{model['job_id']}").json()["progress"] > 0)


def model_file(server, model):
    [path] = server.data_dir.glob(f"files/jobs/{model['job_id']}/*/model.leafpath")
    return path


@pytest.mark.database
def test_lists_hold_summaries_newest_first(api, client, loans):
    first, second = (api.train(loans, target="outcome", name=name) for name in ("first", "second"))
    page = answer(client.get("/v1/models", params={"limit": 1}))
    following = answer(client.get("/v1/models", params={"limit": 1, "cursor": page["next_cursor"]}))

    assert page["items"][0].items() < second.items() and following["items"][0].items() < first.items()
    assert page["items"][0]["status"] == "ready" and "cp_table" not in page["items"][0]


@pytest.mark.database
def test_a_long_training_can_be_cancelled_and_leaves_nothing(api, client, server, loans):
    model = answer(api.post_model(loans, **LONG), 202)
    wait_until_growing(client, model)

    assert api.model(model)["status"] == "running"
    assert "not trained yet" in answer(api.post_rows(model, ROWS), 409)["detail"]
    assert client.delete(f"/v1/models/{model['id']}").status_code == 409
    assert client.delete(f"/v1/datasets/{loans}").status_code == 409

    answer(client.post(f"/v1/jobs/{model['job_id']}/cancel"))
    assert (api.model(model)["status"], api.model(model)["size"]) == ("cancelled", None)
    assert "cancelled" in answer(api.post_rows(model, ROWS), 409)["detail"]
    assert not list(server.data_dir.glob(f"files/jobs/{model['job_id']}/*/*"))
    assert client.delete(f"/v1/models/{model['id']}").status_code == 204


@pytest.mark.database
def test_a_failed_training_says_why_and_leaves_no_model(api, client, server):
    rng = np.random.default_rng(0)
    dataset = api.upload({"x": rng.random(50), "y": rng.random(50)})
    busy = [answer(api.post_model(loans_csv(), **LONG), 202) for _ in range(2)]
    model = answer(api.post_model(dataset), 202)
    for path in server.data_dir.glob(f"files/datasets/{dataset}/*"):
        path.write_bytes(b"damaged")
    for other in busy:
        client.post(f"/v1/jobs/{other['job_id']}/cancel")
    job = wait_for_job(client, model["job_id"], "failed")
    failed = api.model(model)

    assert (failed["status"], failed["error"], failed["metrics"]) == ("failed", job["error"], None)
    assert job["error"] in answer(api.post_rows(model, [{"x": 1}]), 409)["detail"]


@pytest.mark.database
def test_a_model_outlives_its_dataset_and_goes_with_its_file(api, client, server):
    model = api.train(loans_csv(), target="outcome")
    path = model_file(server, model)
    assert client.delete(f"/v1/datasets/{model['dataset_id']}").status_code == 204
    assert len(api.predict(model, ROWS)) == 1

    assert client.delete(f"/v1/models/{model['id']}").status_code == 204
    assert api.post_rows(model, ROWS).status_code == 404
    assert client.get(f"/v1/jobs/{model['job_id']}").status_code == 404
    assert not path.exists()


@pytest.mark.database
def test_a_deleted_model_stops_scoring_in_another_process(api, client, server, loans, start_server):
    database, files = server.database().url, (server.data_dir / "files").as_uri()
    other = Api(start_server("--no-worker", database_url=database, storage_url=files).client)
    model = api.train(loans, target="outcome")
    assert other.predict(model, ROWS) == api.predict(model, ROWS)

    client.delete(f"/v1/models/{model['id']}")
    wait_until(lambda: other.post_rows(model, ROWS).status_code == 404, seconds=10)


@pytest.mark.parametrize(
    "damage", [lambda content: content[:-100], lambda content: content.replace(b"rent", b"tent")]
)
def test_a_damaged_file_is_refused(api, server, loans, damage):
    model = api.train(loans, target="outcome")
    path = model_file(server, model)
    path.write_bytes(damage(path.read_bytes()))
    assert "damaged" in answer(api.post_rows(model, ROWS), 500)["detail"]


def test_a_score_key_predicts_but_cannot_train(api, client_with_scope, loans):
    model, scorer = api.train(loans, target="outcome"), Api(client_with_scope("score"))

    assert scorer.predict(model, ROWS) == api.predict(model, ROWS)
    assert scorer.post_model(loans, target="outcome").status_code == 403
    assert scorer.post_batch(model, loans).status_code == 403
    assert scorer.client.delete(f"/v1/models/{model['id']}").status_code == 403


def test_one_thread_and_several_give_the_same_bytes(server, start_server):
    # The shared server has the default threads. The other is not forked, so its hash seed differs as well.
    other, files = start_server(threads=1 if Settings().threads > 1 else 2, fork_server=None), []
    for each in server, other:
        api = Api(each.client)
        dataset = api.upload(loans_csv())
        draw = {"step": "fill", "columns": ["income", "years_employed"], "method": "random"}
        c50 = {"target": "outcome", "algorithm": "c50", "prepare": [draw]}
        requests = FOREST, {"target": "outcome"}, {**FOREST, "target": "income"}, c50
        models = [api.train(dataset, **request, seed=7) for request in requests]
        files.append([(model_file(each, model).read_bytes(), model["metrics"]) for model in models])
    assert files[0] == files[1]


@pytest.mark.database
def test_after_a_kill_everything_is_there_and_the_interrupted_job_runs_again(start_server):
    server = start_server()
    api = Api(server.client)
    dataset = api.upload(loans_csv())
    ready = api.train(dataset, **FOREST)
    before = api.predict(ready, ROWS)
    interrupted = answer(api.post_model(dataset, **LONG), 202)
    wait_until_growing(server.client, interrupted)

    server.kill()
    server.start()

    assert (api.model(ready), api.predict(ready, ROWS)) == (ready, before)
    assert wait_for_job(server.client, interrupted["job_id"])["crashes"] == 1
    assert sum(api.predict(interrupted, ROWS)[0]["votes"].values()) == 2000
