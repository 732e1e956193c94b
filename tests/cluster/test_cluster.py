"""Several machines on PostgreSQL and S3. The lone `server` gives the results that they must match."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.demo.loans import loans_csv
from app.engine.control import available_cores
from app.predictions.schemas import EXAMPLE_APPLICANT
from tests.api import answer
from tests.cluster.machines import Cluster
from tests.lending.lending import RISKY, Lender, book
from tests.servers import wait_for_job, wait_until

FOREST = {"target": "outcome", "algorithm": "random_forest", "seed": 7}
SETTLED = {**FOREST, "params": {"n_trees": 96, "min_samples_split": 40}}
TUNED = {
    **FOREST,
    "params": {"n_trees": 240},
    "prepare": [{"step": "fill", "columns": ["income"], "method": "random"}],
}


@pytest.fixture(scope="module")
def machines(tmp_path_factory, postgresql, s3, fork_server):
    cluster = Cluster(tmp_path_factory, postgresql, s3, fork_server)
    try:
        yield cluster.start()
    finally:
        cluster.kill()


@pytest.fixture
def cluster(machines):
    """Each worker finishes one task, and is held in its second."""
    for worker in machines.workers:
        worker.reset()
        worker.hold_after(1)
    yield machines
    for worker in machines.workers:
        worker.release()


@pytest.fixture(scope="module")
def loans(machines):
    return machines.api.upload(loans_csv())


@pytest.fixture(scope="module")
def forest(machines, loans):
    return machines.api.train(loans, **SETTLED)


@pytest.fixture(scope="module")
def lone_forest(api):
    return api.train(loans_csv(), **SETTLED)


def under_way(cluster, response):
    """What the request started, the worker that runs its job, and the other; once both are held."""
    started = answer(response, 202)
    for worker in cluster.workers:
        worker.await_tasks(2)
    return started, *cluster.roles(started["job_id"])


def finish(cluster, started):
    for worker in cluster.workers:
        worker.release()
    return wait_for_job(cluster.other_api.client, started["job_id"])


def repeated_tasks(cluster):
    counts = Counter(task for worker in cluster.workers for task in worker.taken())
    return [task for task, count in counts.items() if count > 1]


def test_a_forest_from_two_workers_is_the_one_that_one_grows(cluster, loans, api):
    model, *_ = under_way(cluster, cluster.api.post_model(loans, **TUNED))
    wait_until(lambda: answer(cluster.api.client.get(f"/v1/jobs/{model['job_id']}"))["progress"] > 0.1)
    finish(cluster, model)

    shared, lone = cluster.api.model(model), api.train(loans_csv(), **TUNED)
    assert (shared["checksum"], shared["metrics"]) == (lone["checksum"], lone["metrics"])
    assert repeated_tasks(cluster) == []
    wait_until(lambda: "result" not in cluster.files_of(model["job_id"]))
    assert "model.leafpath" in cluster.files_of(model["job_id"])


@pytest.mark.parametrize("result_format", ["csv", "parquet"])
def test_a_batch_from_two_workers_is_the_one_that_one_scores(
    cluster, forest, api, lone_forest, result_format
):
    request = {"explain": ["paths", "contributions"], "keep_columns": ["outcome"], "format": result_format}
    content = loans_csv() + loans_csv().partition(b"\n")[2]
    batch, *_ = under_way(cluster, cluster.api.post_batch(forest, cluster.api.upload(content), **request))
    finish(cluster, batch)
    result = cluster.other_api.client.get(batch["result_url"]).content
    assert result == api.score_batch(lone_forest, api.upload(content), **request)


@pytest.mark.parametrize("role", ["owner", "assistant"])
def test_a_killed_worker_costs_only_its_own_task(cluster, loans, lone_forest, role):
    model, owner, assistant = under_way(cluster, cluster.api.post_model(loans, **SETTLED))
    lost = owner if role == "owner" else assistant
    task_in_hand = lost.taken()[-1]
    lost.kill()
    if lost is owner:
        assistant.release()
        wait_until(lambda: len(cluster.query("SELECT 1 FROM tasks WHERE NOT done")) == 1)
        lost.release()
        lost.start()  # it finds its own lock abandoned, and so need not wait for missed heartbeats
    assert finish(cluster, model)["crashes"] == (lost is owner)
    assert repeated_tasks(cluster) == [task_in_hand]
    assert cluster.api.model(model)["checksum"] == lone_forest["checksum"]


def test_a_finished_task_whose_file_is_gone_is_done_again(cluster, loans, lone_forest):
    """As after a restore of a backup that was taken in mid-job."""
    model, *_ = under_way(cluster, cluster.api.post_model(loans, **SETTLED))
    cluster.s3.empty(f"{cluster.storage_url}/jobs/{model['job_id']}/tasks")
    assert cluster.files_of(model["job_id"]) == []
    finish(cluster, model)
    assert cluster.api.model(model)["checksum"] == lone_forest["checksum"]


def test_a_task_that_fails_on_one_worker_is_done_by_another(cluster, loans, lone_forest):
    model, _, assistant = under_way(cluster, cluster.api.post_model(loans, **SETTLED))
    (assistant.data_dir / "fail").touch()
    assistant.release()
    wait_until(lambda: "is left to other workers" in assistant.log)
    finish(cluster, model)
    assert repeated_tasks(cluster) == assistant.taken()[2:] != []
    assert cluster.api.model(model)["checksum"] == lone_forest["checksum"]


def test_a_cancel_stops_every_worker_and_leaves_nothing(cluster, loans):
    model, *_ = under_way(cluster, cluster.api.post_model(loans, **SETTLED))
    assert cluster.files_of(model["job_id"]) == ["result", "result"]
    answer(cluster.other_api.client.post(f"/v1/jobs/{model['job_id']}/cancel"))
    wait_until(lambda: all((worker.data_dir / "stopped").exists() for worker in cluster.workers))
    wait_until(lambda: not cluster.files_of(model["job_id"]))


def test_more_large_jobs_than_workers_can_hold_all_end(cluster, loans, lone_forest):
    models = [answer(cluster.api.post_model(loans, **SETTLED), 202) for _ in range(6)]
    for model in models:
        finish(cluster, model)
        assert cluster.api.model(model)["checksum"] == lone_forest["checksum"]
    wait_until(lambda: not cluster.query("SELECT 1 FROM tasks UNION SELECT 1 FROM dbos.workflow_status"))


def test_a_small_job_and_a_lone_worker_make_no_tasks(cluster, loans):
    cluster.api.train(loans, **FOREST, params={"n_trees": 2})
    cluster.workers[0].stop()
    cluster.workers[1].release()
    cluster.api.train(loans, **SETTLED)
    assert [worker.taken() for worker in cluster.workers] == [[], []]


def test_a_delete_and_a_revoked_key_reach_the_other_process(machines, loans):
    here, there = machines.api, machines.other_api
    model = here.train(loans, target="outcome")
    assert there.predict(model, [EXAMPLE_APPLICANT]) == here.predict(model, [EXAMPLE_APPLICANT])
    here.client.delete(f"/v1/models/{model['id']}")
    wait_until(lambda: there.post_rows(model, [EXAMPLE_APPLICANT]).status_code == 404)
    assert machines.files_of(model["job_id"]) == []

    key = answer(here.client.post("/v1/keys", json={"name": "brief", "scope": "train"}), 201)
    holder = machines.servers[1].client_with(key["key"])
    answer(holder.get("/v1/models"))
    here.client.delete(f"/v1/keys/{key['id']}")
    wait_until(lambda: holder.get("/v1/models").status_code == 401)


def test_a_storage_that_hangs_holds_up_no_revocation_and_no_switch(machines):
    here, there = machines.api, machines.other_api
    dataset = here.upload(book(200))
    deployed, *cold = (here.train(dataset) for _ in range(min(available_cores(), 28) + 6))
    lender = Lender(here.client).deploy(deployed).deploy(deployed)
    key = answer(here.client.post("/v1/keys", json={"name": "brief"}), 201)
    holder = Lender(machines.servers[1].client_with(key["key"]), lender.name)
    assert holder.decide(RISKY)["version"] == 2

    with ThreadPoolExecutor(len(cold)) as pool, machines.s3.frozen():
        loads = [pool.submit(there.post_rows, model, [RISKY]) for model in cold]  # more than it has threads
        answer(here.client.post(f"{lender.url}/rollback", json={}))
        wait_until(lambda: holder.decide(RISKY)["version"] == 1, seconds=10)
        here.client.delete(f"/v1/keys/{key['id']}")
        wait_until(lambda: holder.post(RISKY).status_code == 401, seconds=10)
    assert all(load.result().is_success for load in loads)
