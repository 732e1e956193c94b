"""API keys: checking, creating and revoking them."""

import socket
import stat
from functools import partial

import pytest

from tests.servers import wait_until


def create_key(client, scope="admin"):
    return client.post("/v1/keys", json={"name": "test", "scope": scope}).raise_for_status().json()


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer nonsense", "Basic YTpi"])
def test_a_request_without_a_known_key_is_refused(client, header):
    response = client.get("/v1/keys", headers={"Authorization": header})
    assert response.status_code == 401
    assert response.headers["www-authenticate"] == "Bearer"


def test_the_key_is_checked_before_the_body_is_read(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(b"POST /v1/keys HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 401")


@pytest.mark.database
def test_a_key_works_until_it_is_revoked(server, client):
    created = create_key(client)
    holder = server.client_with(created["key"])
    assert holder.get("/v1/keys").status_code == 200

    assert client.delete(f"/v1/keys/{created['id']}").status_code == 204
    assert holder.get("/v1/keys").status_code == 401
    assert client.get(f"/v1/keys/{created['id']}").json()["revoked_at"].endswith("Z")


def test_a_key_is_shown_once_and_kept_nowhere(server, client):
    key = create_key(client)["key"]
    assert key not in server.client_with(key).get("/v1/keys").text
    assert key not in server.log
    files = list(server.data_dir.glob("leafpath.db*"))
    assert files
    assert not any(key.encode() in file.read_bytes() for file in files)


@pytest.mark.database
def test_the_command_line_manages_the_keys_of_a_running_server(server, fork_server):
    run = partial(server.run, fork_server=fork_server)
    key = run("keys", "create", "from-the-shell", "--scope", "admin").stdout.strip()
    holder = server.client_with(key)
    newest = holder.get("/v1/keys").json()["items"][0]
    assert (newest["name"], newest["scope"]) == ("from-the-shell", "admin")
    assert newest["id"] in run("keys", "list").stdout

    assert run("keys", "revoke", newest["id"]).returncode == 0
    wait_until(lambda: holder.get("/v1/keys").status_code == 401, seconds=10)


@pytest.mark.database
def test_the_first_start_makes_a_private_key_and_prints_it_once(start_server):
    server = start_server("--no-worker", admin_key=None)
    path = server.data_dir / "admin.key"
    key = path.read_text().strip()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(server.data_dir.stat().st_mode) == 0o700

    server.restart()
    assert server.client_with(key).get("/v1/keys").status_code == 200
    assert server.log.count(key) == 1
