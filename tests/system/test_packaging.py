"""The wheel, installed into a folder of its own and run away from the checkout."""

import shutil
import subprocess
import sys
from zipfile import ZipFile

import pytest

from tests.servers import ROOT, wait_for_job

RUN_FROM = "import sys; sys.path.insert(0, {0!r}); import app.cli as c; assert {0!r} in c.__file__; c.main()"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (path,) = folder.glob("*.whl")
    return path


def test_the_wheel_holds_the_whole_package_with_its_migrations(wheel):
    paths = [*(ROOT / "app").rglob("*"), *(ROOT / "migrations").rglob("*")]
    files = [path for path in paths if path.is_file() and "__pycache__" not in path.parts]
    packed = {name for name in ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {path.relative_to(ROOT).as_posix() for path in files}
    assert "migrations/versions/0001_keys.py" in packed


def test_the_wheel_trains_and_predicts_outside_the_checkout(wheel, tmp_path, start_server):
    ZipFile(wheel).extractall(tmp_path)
    # numba checks a cached kernel against its source, so the checkout's kernels save compiling again.
    for kernel in (ROOT / "app").rglob("__pycache__/*.nb[ci]"):
        copy = tmp_path / kernel.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(kernel, copy)
    client = start_server(command=[sys.executable, "-I", "-c", RUN_FROM.format(str(tmp_path))]).client

    lines = [f"{income % 50},{'bad' if income % 50 < 20 else 'good'}" for income in range(200)]
    upload = client.post("/v1/datasets", files={"file": "\n".join(["income,outcome", *lines]).encode()})
    request = {"dataset_id": upload.raise_for_status().json()["id"], "target": "outcome", "algorithm": "cart"}
    model = client.post("/v1/models", json=request).raise_for_status().json()
    wait_for_job(client, model["job_id"])

    answer = client.post(f"/v1/models/{model['id']}/predictions", json={"rows": [{"income": 5}]}).json()
    assert answer["predictions"][0]["paths"][0]["rule"] == "income < 19.5"
