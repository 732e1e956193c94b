"""Several machines share PostgreSQL and S3. The lone `server` gives the results that they must match."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import delete

from app.demo.loans import loans_csv
from app.engine.control import available_cores
from app.infra.db.records import new_id, now
from app.jobs.queue import count_unfinished_subtasks
from app.jobs.service import enqueue
from app.jobs.tables import JobRecord, WorkerRecord
from app.predictions.schemas import EXAMPLE_APPLICANT
from tests.api import answer
from tests.cluster.machines import SLEEP, Cluster
from tests.lending.lending import RISKY, Lender, book, rule, when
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
    """Each worker finishes one subtask, and is held in its second."""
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
def small_forests(machines, loans, api):
    """Return the same forest on the cluster and on the lone server."""
    request = {**FOREST, "params": {"n_trees": 4, "min_samples_split": 40}}
    return machines.api.train(loans, **request), api.train(loans_csv(), **request)


@pytest.fixture(scope="module")
def lone_forest(api):
    return api.train(loans_csv(), **SETTLED)


@pytest.fixture
def sleepers(cluster):
    """Give the ids of three jobs that run until they are cancelled, and so would block later tests."""
    with cluster.database().write() as session:
        job_ids = [enqueue(session, SLEEP, "nothing").id for _ in range(3)]
    yield job_ids
    for job_id in job_ids:
        cluster.api.client.post(f"/v1/jobs/{job_id}/cancel")


def under_way(cluster, response):
    """Wait until both workers are held. Return what was started, the job's own worker, and the other."""
    started = answer(response, 202)
    for worker in cluster.workers:
        worker.await_subtasks(2)
    return started, *cluster.roles(started["job_id"])


def finish(cluster, started):
    for worker in cluster.workers:
        worker.release()
    return wait_for_job(cluster.other_api.client, started["job_id"])


def repeated_subtasks(cluster):
    counts = Counter(subtask for worker in cluster.workers for subtask in worker.taken())
    return [subtask for subtask, count in counts.items() if count > 1]


def test_a_forest_from_two_workers_is_the_one_that_one_grows(cluster, loans, api):
    model, *_ = under_way(cluster, cluster.api.post_model(loans, **TUNED))
    wait_until(lambda: answer(cluster.api.client.get(f"/v1/jobs/{model['job_id']}"))["progress"] > 0.1)
    finish(cluster, model)

    shared, lone = cluster.api.model(model), api.train(loans_csv(), **TUNED)
    assert (shared["checksum"], shared["metrics"]) == (lone["checksum"], lone["metrics"])
    assert repeated_subtasks(cluster) == []
    wait_until(lambda: "result" not in cluster.files_of(model["job_id"]))
    assert "model.leafpath" in cluster.files_of(model["job_id"])


@pytest.mark.parametrize("result_format", ["csv", "parquet"])
def test_a_batch_from_two_workers_is_the_one_that_one_scores(cluster, api, small_forests, result_format):
    forest, lone_forest = small_forests
    request = {"explain": ["paths", "contributions"], "keep_columns": ["outcome"], "format": result_format}
    content = loans_csv() + loans_csv().partition(b"\n")[2]
    batch, *_ = under_way(cluster, cluster.api.post_batch(forest, cluster.api.upload(content), **request))
    finish(cluster, batch)
    result = cluster.other_api.client.get(batch["result_url"]).content
    assert result == api.score_batch(lone_forest, api.upload(content), **request)


def test_batch_decisions_from_two_workers_are_those_that_one_makes(cluster, api, small_forests):
    content = loans_csv() + loans_csv().partition(b"\n")[2]

    def start(own, model):
        lender = Lender(own.client).deploy(model, rules=[rule("late", when("late_payments", ">", 2))])
        return own.client.post(f"{lender.url}/batch-decisions", json={"dataset_id": own.upload(content)})

    batch, *_ = under_way(cluster, start(cluster.api, small_forests[0]))
    finish(cluster, batch)
    lone = answer(start(api, small_forests[1]), 202)
    wait_for_job(api.client, lone["job_id"])
    result = cluster.other_api.client.get(batch["result_url"]).content
    assert b"The text of late" in result and result == api.client.get(lone["result_url"]).content


@pytest.mark.parametrize("role", ["owner", "helper"])
def test_a_killed_worker_costs_only_its_own_subtask(cluster, loans, lone_forest, role):
    model, owner, helper = under_way(cluster, cluster.api.post_model(loans, **SETTLED))
    lost = owner if role == "owner" else helper
    subtask_in_hand = lost.taken()[-1]
    lost.kill()
    if lost is owner:
        helper.release()
        wait_until(lambda: count_unfinished_subtasks(cluster.database(), model["job_id"]) == 1)
        lost.release()
        lost.start()  # it finds its own lock abandoned, and so need not wait for missed heartbeats
    assert finish(cluster, model)["crashes"] == (lost is owner)
    assert repeated_subtasks(cluster) == [subtask_in_hand]
    assert cluster.api.model(model)["checksum"] == lone_forest["checksum"]


def test_a_finished_subtask_whose_file_is_gone_is_done_again(cluster, loans, lone_forest):
    """This happens after a restore of a backup that was taken in mid-job."""
    model, *_ = under_way(cluster, cluster.api.post_model(loans, **SETTLED))
    cluster.s3.empty(f"{cluster.storage_url}/jobs/{model['job_id']}/subtasks")
    assert cluster.files_of(model["job_id"]) == []
    finish(cluster, model)
    assert cluster.api.model(model)["checksum"] == lone_forest["checksum"]


def test_a_subtask_that_fails_on_one_worker_is_done_by_another(cluster, loans, lone_forest):
    model, _, helper = under_way(cluster, cluster.api.post_model(loans, **SETTLED))
    (helper.data_dir / "fail").touch()
    helper.release()
    wait_until(lambda: "is left to other workers" in helper.log)
    finish(cluster, model)
    assert repeated_subtasks(cluster) == helper.taken()[2:] != []
    assert cluster.api.model(model)["checksum"] == lone_forest["checksum"]


def test_a_cancel_stops_every_worker_and_leaves_nothing(cluster, loans):
    model, *_ = under_way(cluster, cluster.api.post_model(loans, **SETTLED))
    assert cluster.files_of(model["job_id"]) == ["result", "result"]
    answer(cluster.other_api.client.post(f"/v1/jobs/{model['job_id']}/cancel"))
    wait_until(lambda: all((worker.data_dir / "stopped").exists() for worker in cluster.workers))
    wait_until(lambda: not cluster.files_of(model["job_id"]))
    wait_until(lambda: not cluster.query("SELECT 1 FROM dbos.workflow_status"))
    assert not any('"logger": "dbos"' in worker.log for worker in cluster.workers)


def test_a_worker_with_a_job_of_its_own_runs_no_other_jobs_subtasks(cluster, loans, lone_forest, sleepers):
    """It would have to load that job's rows too. Of three sleeping jobs, two fill one worker."""
    for job_id in sleepers:
        cluster.roles(job_id)
    model = answer(cluster.api.post_model(loans, **SETTLED), 202)
    owner, busy = cluster.roles(model["job_id"])
    owner.await_subtasks(2)
    wait_until((busy.data_dir / "put_back").exists)
    assert busy.taken() == []

    for job_id in sleepers:
        answer(cluster.api.client.post(f"/v1/jobs/{job_id}/cancel"))
    busy.await_subtasks(2)
    finish(cluster, model)
    assert repeated_subtasks(cluster) == []
    assert cluster.api.model(model)["checksum"] == lone_forest["checksum"]


def test_a_subtask_that_fails_on_the_jobs_own_worker_fails_the_job_and_leaves_nothing(cluster, loans):
    model, owner, _ = under_way(cluster, cluster.api.post_model(loans, **SETTLED))
    (owner.data_dir / "fail").touch()
    owner.release()
    assert "ValueError" in wait_for_job(cluster.api.client, model["job_id"], "failed")["error"]
    wait_until(lambda: not cluster.query("SELECT 1 FROM dbos.workflow_status"))
    wait_until(lambda: not cluster.files_of(model["job_id"]))


def test_more_large_jobs_than_workers_can_hold_all_end(cluster, loans, lone_forest):
    models = [answer(cluster.api.post_model(loans, **SETTLED), 202) for _ in range(5)]
    for model in models:
        finish(cluster, model)
        assert cluster.api.model(model)["checksum"] == lone_forest["checksum"]
    wait_until(lambda: not cluster.query("SELECT 1 FROM dbos.workflow_status"))


def test_a_small_job_and_a_lone_worker_make_no_subtasks(cluster, loans):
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


def test_the_locks_of_a_frozen_worker_delay_no_heartbeat(cluster):
    """The test plays the frozen worker: it is dead by its heartbeat, and still holds its job's row."""

    def heartbeats():
        return dict(cluster.query("SELECT id, heartbeat_at FROM workers"))

    def await_a_heartbeat_of_each():
        before = heartbeats()
        wait_until(lambda: all(heartbeats()[worker] > last for worker, last in before.items()), seconds=4)

    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    job = JobRecord(
        id=new_id("job"), kind="sleep", subject_id="nothing", status="cancelled", worker_id="frozen"
    )
    is_held = f"SELECT 1 FROM jobs WHERE id = '{job.id}' AND worker_id IS NOT NULL"
    with cluster.database().write() as session:
        session.add_all([job, WorkerRecord(id=job.worker_id, heartbeat_at=now())])
    with cluster.database().write() as frozen:
        frozen.get(JobRecord, job.id, with_for_update=True)
        with cluster.database().write() as session:  # this saves waiting for its missed heartbeats
            session.execute(delete(WorkerRecord).filter_by(id=job.worker_id))
        wait_until(lambda: len(cluster.query(waiting)) == len(cluster.workers), seconds=10)
        for _ in range(2):
            await_a_heartbeat_of_each()
        assert cluster.query(is_held)
    wait_until(lambda: not cluster.query(is_held))
