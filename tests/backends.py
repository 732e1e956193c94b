"""Real PostgreSQL and S3 servers for the tests, on loopback."""

import hashlib
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psycopg
import pytest
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.servers import ROOT, environment, free_port, wait_until

SEAWEED_PARTS = ("master", "volume", "filer", "s3")
UNPRIVILEGED_USER = "nobody" if os.getuid() == 0 else None  # PostgreSQL and PgBouncer refuse to run as root


def find_program(name, *folders):
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed; .ci/run installs it")


class Backend:
    """A server that keeps its port and its data from one start to the next."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="leafpath-test-"))
        self.port = free_port()
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = self._spawn(cwd=self.folder, stdout=log, stderr=log)
        wait_until(self._is_up, seconds=120)
        return self

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)
            self.process = None

    @contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Freeze the server, so that it accepts connections and answers none."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return self._answers()


class PostgreSQL(Backend):
    stop_signal = signal.SIGQUIT  # as in a crash

    def __init__(self):
        initdb = find_program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
        super().__init__()
        self._program = Path(initdb).with_name("postgres")
        shutil.chown(self.folder, UNPRIVILEGED_USER or os.getuid())
        options = ["--username=leafpath", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run(
            [initdb, *options, "data"],
            cwd=self.folder,
            user=UNPRIVILEGED_USER,
            check=True,
            capture_output=True,
        )

    def database_for(self, owner):
        """Return the URL of a database that is made at the first call with this `owner`."""
        name = f"test_{hashlib.sha256(str(owner).encode()).hexdigest()[:16]}"
        with self._connect() as connection, suppress(psycopg.errors.DuplicateDatabase):
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def execute(self, *statements):
        with self._connect() as connection:
            for statement in statements:
                connection.execute(statement)

    def _url(self, name):
        return f"postgresql://leafpath@127.0.0.1:{self.port}/{name}"

    def _connect(self):
        return psycopg.connect(self._url("postgres"), autocommit=True)

    def _spawn(self, **options):
        settings = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off"]
        command = [self._program, "-D", "data", f"--port={self.port}", *settings]
        return subprocess.Popen(command, user=UNPRIVILEGED_USER, **options)

    def _answers(self):
        with suppress(psycopg.OperationalError), self._connect():
            return True


class PgBouncer(Backend):
    """A pooler in transaction mode, which hands each transaction to the next of its few sessions."""

    stop_signal = signal.SIGKILL

    def __init__(self, postgresql):
        self._program = find_program("pgbouncer", "/usr/sbin")
        super().__init__()
        self._postgresql = postgresql
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgresql.port} user=leafpath\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\ndefault_pool_size = 4\n"
        )
        shutil.chown(self.folder, UNPRIVILEGED_USER or os.getuid())

    def database_for(self, owner):
        return self._postgresql.database_for(owner).replace(f":{self._postgresql.port}/", f":{self.port}/")

    def _spawn(self, **options):
        return subprocess.Popen([self._program, "pgbouncer.ini"], user=UNPRIVILEGED_USER, **options)

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.database_for("probe")):
            return True


class SeaweedFS(Backend):
    stop_signal = signal.SIGKILL
    BUCKET = "leafpath"

    def __init__(self):
        self._program = find_program("weed", ROOT / ".venv/seaweedfs/bin")
        super().__init__()
        self._ports = {f"{part}.port{kind}": free_port() for part in SEAWEED_PARTS for kind in ("", ".grpc")}
        self._ports["s3.port"] = self.port
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "made-up",
            "AWS_SECRET_ACCESS_KEY": "made-up-too",
            "AWS_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
        }

    def new_url(self):
        return f"s3://{self.BUCKET}/{secrets.token_hex(4)}"

    def keys(self, url):
        return {file["path"] for file in self._store(url).list().collect()}

    def empty(self, url):
        self._store(url).delete(list(self.keys(url)))

    def _store(self, url):
        return S3Store.from_url(
            url,
            endpoint=self.variables["AWS_ENDPOINT_URL"],
            access_key_id=self.variables["AWS_ACCESS_KEY_ID"],
            secret_access_key=self.variables["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def _spawn(self, **options):
        flags = {
            **self._ports,
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "s3": "true",
            "s3.port.iceberg": 0,
            "s3.localSocket": self.folder / "s3.sock",
            "filer.localSocket": self.folder / "filer.sock",
        }
        command = [self._program, "server", *(f"-{name}={value}" for name, value in flags.items())]
        return subprocess.Popen(command, env=environment() | self.variables, **options)

    def _answers(self):
        # The filer makes the bucket's folder; a file with content needs the volume server too.
        with suppress(httpx.TransportError, BaseError):
            filer = f"http://127.0.0.1:{self._ports['filer.port']}"
            httpx.post(f"{filer}/buckets/{self.BUCKET}/", trust_env=False)
            store = self._store(f"s3://{self.BUCKET}")
            store.put("probe", bytes(10_000))
            return store.get("probe").bytes()
