"""The commands that call a running server."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import pyarrow.parquet as pq
import pytest

from app.cli.connection import find_key, find_server
from app.errors import CannotStart
from tests.api import answer, to_csv, to_rows
from tests.servers import ADMIN_KEY, LEAFPATH, environment, wait_until

ODD_NAME = "[bold]kind[/nothing]"
ODD_CATEGORY = "\x1b]0;title\x07[red]"
TABLE = {
    "ref": [f"{number:05}" for number in range(80)],
    ODD_NAME: [ODD_CATEGORY, "plain"] * 40,
    "y": ["1", "0"] * 40,
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_bytes(to_csv(TABLE))
    return path


@pytest.fixture(scope="module")
def model(server, table):
    return json.loads(printed(server.run("train", table, "--target", "y", "--algorithm", "cart", "--json")))


def printed(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(result):
    assert (result.returncode, result.stdout) == (1, "")
    [line] = [line for line in result.stderr.splitlines() if not line.startswith("Note: ")]
    return line


def list_resources(client):
    return [answer(client.get(f"/v1/{kind}"))["items"] for kind in ("datasets", "batch-predictions")]


def on_a_terminal(server, *arguments):
    ours, theirs = pty.openpty()
    env = server.env | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([*LEAFPATH, *arguments], env=env, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux ends a terminal
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_train_passes_on_its_options(server, api, table):
    options = ["--param", "n_trees=7", "--param", "voting=majority", "--set", "holdout=null", "--seed", "0"]
    options += ["--name", "mine", "--exclude", "ref", "--positive-class", "0", "--read", "separator=,"]
    model = json.loads(printed(server.run("train", table, "--target", "y", "--json", *options)))
    assert model == api.model(model)
    assert (model["size"]["trees"], model["params"]["voting"], model["holdout"]) == (7, "majority", None)
    assert (model["name"], model["features"], model["positive_class"]) == ("mine", [ODD_NAME], "0")


def test_predict_gives_the_answers_of_the_api_and_leaves_nothing_behind(server, api, model, table, tmp_path):
    before, command = list_resources(server.client), ["predict", model["id"], table, "--keep", "ref"]
    expected = [
        (row["ref"], each["prediction"], each["probabilities"]["1"], each["paths"][0]["rule"])
        for row, each in zip(to_rows(TABLE), api.predict(model, to_rows(TABLE)), strict=True)
    ]
    printed(server.run(*command, "--contributions", "--output", tmp_path / "out.parquet"))
    from_parquet = pq.read_table(tmp_path / "out.parquet").to_pylist()
    from_csv = csv.DictReader(io.StringIO(printed(server.run(*command))))
    printed(server.run(*command, "--output", tmp_path / "out.json"))
    for rows in (from_parquet, from_csv, json.loads((tmp_path / "out.json").read_text())):
        found = [(row["ref"], row["prediction"], float(row["probability_1"]), row["rule"]) for row in rows]
        assert found == expected
    assert f"contribution_{ODD_NAME}" in from_parquet[0]
    assert list_resources(server.client) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.json", "out.parquet"]


def test_import_measures_a_model_on_its_reference_data(server, model, table, tmp_path, fork_server):
    exported = server.client.get(f"/v1/models/{model['id']}/export", params={"format": "leafpath"})
    (own := tmp_path / "model.leafpath").write_bytes(exported.raise_for_status().content)
    assert "Predicts          y (classification" in printed(
        server.run("import", own, fork_server=fork_server)
    )
    split = {
        "children_left": [1, -1, -1],
        "children_right": [2, -1, -1],
        "feature": [0, -1, -1],
        "threshold": [None] * 3,
    }
    split |= {"categories_left": {"0": [0]}, "value": [0, 2, -2], "weight": [2, 1, 1]}
    trees = {
        "format": "leafpath-trees",
        "version": 1,
        "aggregation": "sum",
        "link": "logit",
        "classes": [0, 1],
    }
    trees |= {"comparison": "<", "precision": "float64", "trees": [split]}
    trees["features"] = [{"name": ODD_NAME, "categories": [ODD_CATEGORY, "plain"]}]
    (listed := tmp_path / "trees.json").write_text(json.dumps(trees))
    assert "an unnamed target" in printed(server.run("import", listed, fork_server=fork_server))
    before, command = list_resources(server.client), ["import", listed, "--reference", table, "--target"]
    assert "no column 'z'" in refusal(server.run(*command, "z", fork_server=fork_server))
    assert list_resources(server.client) == before
    assert "auc 1," in printed(server.run(*command, "y", fork_server=fork_server))


def test_deploy_and_decide_on_one_applicant_and_on_a_table(server, model, table, tmp_path, fork_server):
    def run(*arguments):
        return server.run(*arguments, fork_server=fork_server)

    rule = {
        "code": "K1",
        "text": "Listed",
        "when": [{"feature": "ref", "operator": "in", "values": ["00001"]}],
    }
    (config := tmp_path / "version.json").write_text(
        json.dumps({"inputs": {"ref": {"type": "text"}}, "rules": [rule | {"then": "decline"}]})
    )
    (applicant := tmp_path / "applicant.json").write_text(json.dumps(to_rows(TABLE)[1]))
    deploy = [
        "deploy",
        "from-cli",
        model["id"],
        "--bad-class",
        "1",
        "--approve-below",
        "0.2",
        "--decline-from",
        "0.6",
    ]
    deploy += ["--set", 'accept=["leakage"]']
    assert "Version 1 of from-cli is active" in printed(run(*deploy, "--config", config))
    assert "keeps none of its rules" in refusal(run(*deploy))
    assert "Add --batch" in refusal(run("decide", "from-cli", table))

    assert "Listed (K1)" in printed(run("decide", "from-cli", applicant, "--dry-run"))
    decision = json.loads(printed(run("decide", "from-cli", applicant, "--reference", "A-1", "--json")))
    before = list_resources(server.client)
    rows = list(
        csv.DictReader(io.StringIO(printed(run("decide", "from-cli", table, "--batch", "--keep", "ref"))))
    )
    assert [(row["ref"], row["outcome"]) for row in rows[1:4]] == [
        ("00001", "decline"),
        ("00002", "decline"),
        ("00003", "approve"),
    ]
    stored = answer(server.client.get("/v1/decisions", params={"deployment": "from-cli"}))["items"]
    assert [(each["id"], each["reference"]) for each in stored] == [(decision["id"], "A-1")]
    assert list_resources(server.client) == before


def test_a_terminal_gets_progress_bars_and_users_text_as_text(server, model, table):
    trained = on_a_terminal(server, "train", table, "--target", "y")
    assert "Uploading" in trained and "Training" in trained
    assert f"{ODD_NAME} 100%" in trained and "auc 1" in trained
    scored = on_a_terminal(server, "predict", model["id"], table, "--keep", ODD_NAME)
    assert r"\x1b]0;title\x07[red]" in scored and "\x1b]" not in scored


def test_a_problem_is_one_line_and_leaves_nothing_behind(server, model, table, tmp_path, fork_server):
    (other := tmp_path / "other.csv").write_text("a,b\n1,2\n3,4\n")
    (twice := tmp_path / "twice.json").write_text('{"a": 1, "a": 2}')
    (result := tmp_path / "result.csv").write_text("earlier")
    before, train, predict = (
        list_resources(server.client),
        ["train", table, "--target"],
        ["predict", model["id"]],
    )
    for arguments, cause in [
        ([*train, "Z\x1b"], r"no column 'Z\x1b'"),
        ([*train, "y", "--param", "trees"], "NAME=VALUE"),
        ([*train, "y", "--key", "wrong"], "unknown or revoked"),
        ([*train, "y", "--url", "nowhere"], "must be like"),
        ([*train, "y", "--url", f"{server.url}/elsewhere"], "nothing at this address"),
        (["predict", "model_0", table], "no model 'model_0'"),
        ([*predict, other, "--output", result], ODD_NAME),
        ([*predict, table, "--output", table], "would replace"),
        ([*predict, table, "--output", tmp_path / "result.xlsx"], "can't write .xlsx"),
        ([*train, "y", "--set", "wait=false"], "wait: Unknown field"),
        (["import", table, "--set", "model=1"], "options.model: Unknown field"),
        (["decide", "any", twice], "the field 'a' twice"),
        ([*predict, table, "--output", tmp_path / "no" / "result.csv"], "no folder"),
    ]:
        assert cause in refusal(server.run(*arguments, fork_server=fork_server))
    assert list_resources(server.client) == before
    assert result.read_text() == "earlier"


def test_the_local_server_and_its_key_are_found_and_nothing_heavy_is_imported(start_server, table):
    server = start_server(admin_key=None)
    server.env["PYTHONPROFILEIMPORTTIME"] = "1"
    result = server.run("train", table, "--target", "y")
    assert printed(result).startswith("Model             model_")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "httpx" in imported and not imported & {"numba", "numpy", "pandas", "pyarrow", "sqlalchemy"}

    del server.env["PYTHONPROFILEIMPORTTIME"]
    server.stop()
    assert f"No answer from 127.0.0.1:{server.port}" in refusal(server.run("train", table, "--target", "y"))


def test_the_local_key_is_not_for_another_machine(server, monkeypatch):
    monkeypatch.setattr(os, "environ", environment(data_dir=server.data_dir, admin_key=ADMIN_KEY))
    assert find_key(None, is_local=find_server(server.url)[1]) == ADMIN_KEY
    with pytest.raises(CannotStart, match="LEAFPATH_KEY"):
        find_key(None, is_local=find_server("https://elsewhere.invalid")[1])


def test_ctrl_c_cancels_the_job(start_server, table):
    server = start_server("--no-worker")
    command = server.spawn("train", table, "--target", "y")
    wait_until(lambda: "/v1/jobs/{job_id}" in server.client.get("/metrics").text)
    command.send_signal(signal.SIGINT)
    assert command.wait(60) == 130
    assert [job["status"] for job in answer(server.client.get("/v1/jobs"))["items"]] == ["cancelled"]
    assert list_resources(server.client) == [[], []]
