"""The wheels of the server and the client, each run away from the checkout."""

import shutil
import subprocess
import sys
from email import message_from_bytes
from zipfile import ZipFile

import pytest

from tests.servers import ADMIN_KEY, ROOT, wait_for_job

RUN_FROM = "import sys; sys.path.insert(0, {0!r}); import app.cli as c; assert {0!r} in c.__file__; c.main()"
USE_CLIENT = """
import sys
sys.path.insert(0, {wheel!r})
sys.modules.update(dict.fromkeys(["app", "numpy", "pandas", "pyarrow", "pydantic"]))  # importing these fails
import leafpath
assert {wheel!r} in leafpath.__file__
print(leafpath.Client({url!r}, {key!r}).predict({model!r}, dict(x=2)).prediction)
"""


def build_wheel(source, folder):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(ROOT, tmp_path_factory.mktemp("wheel"))


def packed_files(wheel):
    return {name for name in ZipFile(wheel).namelist() if ".dist-info/" not in name}


def files_of(package):
    files = [path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {path.relative_to(package.parent).as_posix() for path in files}


def requirements(wheel):
    [name] = [name for name in ZipFile(wheel).namelist() if name.endswith(".dist-info/METADATA")]
    return message_from_bytes(ZipFile(wheel).read(name)).get_all("Requires-Dist")


def test_the_wheel_holds_the_whole_package_with_its_migrations_and_the_client(wheel):
    packages = [ROOT / "app", ROOT / "migrations", ROOT / "client/leafpath"]
    assert packed_files(wheel) == set().union(*map(files_of, packages))
    assert "migrations/versions/0001_keys.py" in packed_files(wheel)
    assert not [each for each in requirements(wheel) if "leafpath" in each]  # an index may have a stranger's


def test_the_clients_wheel_works_with_httpx_alone(tmp_path, server, api):
    wheel = build_wheel(ROOT / "client", tmp_path)
    assert packed_files(wheel) == files_of(ROOT / "client/leafpath")
    assert [each for each in requirements(wheel) if "extra" not in each] == ["httpx>=0.28"]
    model = api.train({"x": [1, 2] * 50, "y": ["a", "b"] * 50})
    script = USE_CLIENT.format(wheel=str(wheel), url=server.url, key=ADMIN_KEY, model=model["id"])
    ran = subprocess.run([sys.executable, "-I", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ran.stdout == "b\n", ran.stderr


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
