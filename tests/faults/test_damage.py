"""A stored file that is damaged or gone gives no result. tests/models has a model's own checksum."""

import shutil

import numpy as np

from tests.api import answer
from tests.lending.lending import RISKY, book
from tests.servers import wait_for_job


def overwrite(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def error_of(api, response):
    return wait_for_job(api.client, answer(response, 202)["job_id"], "failed")["error"]


def test_a_number_that_changed_in_a_stored_table_is_neither_shown_nor_learnt_nor_scored(api, server):
    columns = book(200)
    dataset = api.upload(columns)
    model = api.train(dataset)
    table = server.data_dir / f"files/datasets/{dataset}/table.parquet"
    overwrite(table, columns["debt"][:2].tobytes(), np.zeros(2).tobytes())

    assert "damaged" in answer(api.client.get(f"/v1/datasets/{dataset}/rows"), 500)["detail"]
    assert "damaged" in error_of(api, api.post_model(dataset))
    assert "damaged" in error_of(api, api.post_batch(model, dataset))


def test_an_original_file_that_changed_is_not_scored(api, server):
    model = api.train({"code": ["1", "2", "x"] * 20, "y": ["a", "b", "b"] * 20})
    dataset = api.upload(b"code,note\n1,p\n2,q\n")  # numbers here, so the model reads them as written
    overwrite(server.data_dir / f"files/datasets/{dataset}/original", b"1", b"2")
    assert "damaged" in error_of(api, api.post_batch(model, dataset))


def test_a_file_that_is_gone_is_named_as_the_cause(api, server):
    dataset = api.upload(book(200))
    model, never_loaded = api.train(dataset), api.train(dataset)
    batch = answer(api.post_batch(model, dataset), 202)
    wait_for_job(api.client, batch["job_id"])
    for folder in (f"datasets/{dataset}", f"jobs/{batch['job_id']}", f"jobs/{never_loaded['job_id']}"):
        shutil.rmtree(server.data_dir / "files" / folder)

    for response in (
        api.client.get(f"/v1/datasets/{dataset}/rows"),
        api.client.get(f"/v1/datasets/{dataset}/file"),
        api.client.get(batch["result_url"]),
        api.client.get(f"/v1/models/{never_loaded['id']}/performance"),
        api.post_rows(never_loaded, [RISKY]),
        api.post_model(dataset),
    ):
        assert "LEAFPATH_STORAGE_URL" in answer(response, 503)["detail"]
    assert "is gone" in error_of(api, api.post_batch(model, dataset))
    assert api.client.delete(f"/v1/datasets/{dataset}").status_code == 204
