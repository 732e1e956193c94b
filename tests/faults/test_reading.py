"""A file that is deleted or cut short under its reader gives a problem that says which."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from app.datasets.tables import DatasetRecord, table_key
from app.errors import NotFound
from app.infra.db.records import find
from app.infra.resources import Resources
from app.infra.storage import FileGone
from app.models.file import UnreadableModel
from app.models.reference_data import load_distributions, load_scores
from app.models.service import find_ready
from app.settings import Settings
from app.tabular.table import read_table
from tests.api import answer

TABLE = {"x": [1, 2, 3, 4] * 25, "z": [1, 2, 3, 4, 5] * 20, "y": ["a", "a", "b", "b"] * 25}


@pytest.fixture(scope="module")
def resources(server):
    resources = Resources.open(Settings(data_dir=server.data_dir))
    yield resources
    resources.db.engine.dispose()


@pytest.mark.parametrize("way", ["local_path", "open"])
def test_a_file_that_goes_after_it_was_found_is_a_404_only_if_its_record_went_too(
    api, server, resources, way
):
    deleted, lost = api.upload(TABLE), api.upload(TABLE)
    read = getattr(resources.storage, way)
    with pytest.raises(NotFound), read(table_key(deleted)) as source:
        api.client.delete(f"/v1/datasets/{deleted}").raise_for_status()
        read_table(source)
    with pytest.raises(FileGone) as raised, read(table_key(lost)) as source:
        (server.data_dir / "files" / table_key(lost)).unlink()
        read_table(source)
    assert raised.value.status == 503
    api.client.delete(f"/v1/datasets/{lost}")


def test_a_record_that_goes_between_two_reads_of_its_columns_is_a_404(api, resources):
    with pytest.raises(NotFound, match="just been deleted"), resources.db.read() as session:
        record = find(session, DatasetRecord, api.upload(TABLE))
        api.client.delete(f"/v1/datasets/{record.id}").raise_for_status()
        assert record.reading


def test_requests_that_race_a_deletion_get_their_answer_a_404_or_a_409(api):
    for _ in range(3):
        model = api.train(TABLE)
        of_model, of_dataset = f"/v1/models/{model['id']}", f"/v1/datasets/{model['dataset_id']}"
        terms = {"dataset_id": model["dataset_id"]}
        requests = [
            *(
                ("GET", f"{of_model}/{view}", None)
                for view in ("report", "performance", "cutoffs", "pictures/roc")
            ),
            ("POST", f"{of_model}/pictures/regions", {}),
            ("GET", f"{of_dataset}/rows", None),
            ("DELETE", of_model, None),
            ("DELETE", of_dataset, None),
            ("POST", "/v1/models", terms | {"target": "y", "algorithm": "cart"}),
            ("POST", f"{of_model}/batch-predictions", terms),
        ]
        with ThreadPoolExecutor(len(requests)) as pool:
            for response in pool.map(lambda each: api.client.request(*each[:2], json=each[2]), requests):
                assert response.is_success or response.status_code in (404, 409), (
                    response.url,
                    response.text,
                )


def test_evidence_that_is_empty_cut_short_or_altered_is_damaged(api, server, resources):
    model = api.train(TABLE)
    with resources.db.read() as session:
        record = find_ready(session, model["id"])
    path = (server.data_dir / "files" / record.file_key).with_name("evidence.npz")
    whole = path.read_bytes()

    def load():
        return repr((load_scores(resources.storage, record), load_distributions(resources.storage, record)))

    expected = load()
    for position in range(0, len(whole), 7):
        path.write_bytes(whole[:position])
        with pytest.raises(UnreadableModel, match="damaged"):
            load()
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        with suppress(UnreadableModel):  # or else the byte is one that is not read
            assert load() == expected, position
    path.write_bytes(b"")
    assert "damaged" in answer(api.client.get(f"/v1/models/{model['id']}/performance"), 500)["detail"]
    api.client.delete(f"/v1/models/{model['id']}")
