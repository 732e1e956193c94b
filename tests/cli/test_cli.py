"""How the `leafpath` command starts, refuses to start, and stops."""

import signal
import socket

import pytest

from app.settings import load_settings
from tests.servers import Server, free_port, wait_until


def one_line_refusal(result):
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


def test_a_port_in_use_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = one_line_refusal(Server(tmp_path).run("serve", "--port", str(taken.getsockname()[1])))
    assert "already in use" in line
    assert "--port" in line


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("threads", "many"),
        ("admin_key", "hunter2"),
        ("storage_url", "ftp://user:hunter2@localhost"),
        ("database_url", "mysql://user:hunter2@localhost"),
        ("database_url", "postgresql://user:hunter2@127.0.0.1:port/leafpath"),
        ("database_url", f"postgresql://user:hunter2@127.0.0.1:{free_port()}/leafpath"),
        ("data_dir", __file__),
        ("database_url", "sqlite:///:memory:"),
        ("storage_url", "s3://"),
        ("max_upload_size", "0"),
        ("databse_url", "postgresql://user:hunter2@127.0.0.1/leafpath"),
    ],
    ids=[
        "number",
        "short key",
        "storage",
        "other database",
        "bad address",
        "database down",
        "file as folder",
        "database in memory",
        "no bucket",
        "no size",
        "misspelt",
    ],
)
def test_a_bad_setting_gets_one_line_that_names_it_and_shows_no_secret(tmp_path, fork_server, setting, value):
    server = Server(tmp_path)
    server.env[f"LEAFPATH_{setting.upper()}"] = value
    line = one_line_refusal(server.run("keys", "list", fork_server=fork_server))
    assert f"LEAFPATH_{setting.upper()}" in line
    assert "hunter2" not in line


def test_an_s3_address_without_a_scheme_gets_one_line(tmp_path, fork_server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "127.0.0.1:8333")
    assert "https://" in one_line_refusal(
        Server(tmp_path, storage_url="s3://bucket").run("keys", "list", fork_server=fork_server)
    )


def test_the_variables_that_kubernetes_sets_are_not_taken_for_misspelt_ones(monkeypatch):
    for name in ("PORT", "SERVICE_HOST", "DATABASE_PORT", "STORAGE_PORT"):
        monkeypatch.setenv(f"LEAFPATH_{name}", "tcp://127.0.0.1:80")
    monkeypatch.setenv("LEAFPATH_THREADS", "3")
    assert load_settings().threads == 3


def test_revoking_an_unknown_key_gets_one_line(tmp_path, fork_server):
    assert "no key 'key_0'" in one_line_refusal(
        Server(tmp_path).run("keys", "revoke", "key_0", fork_server=fork_server)
    )


def test_data_is_private_even_in_a_folder_that_others_can_open(tmp_path, fork_server):
    server = Server(tmp_path)
    server.data_dir.mkdir(mode=0o755)
    assert server.run("keys", "create", fork_server=fork_server).returncode == 0
    modes = {path.name: path.stat().st_mode & 0o077 for path in server.data_dir.iterdir()}
    assert modes["leafpath.db"] == 0
    assert not any(modes.values())


def test_ctrl_c_stops_the_service_quietly(start_server):
    server = start_server(fork_server=None)
    wait_until(lambda: f"{server.url}/docs" in server.log)
    announcement = server.log
    server.signal_all(signal.SIGINT)
    server.process.wait(60)
    assert server.log == announcement
