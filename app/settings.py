"""Settings, read from LEAFPATH_* environment variables."""

import os
import re
from contextlib import suppress
from difflib import get_close_matches
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from app.data_folder import DEFAULT_DATA_DIR
from app.errors import CannotStart
from app.infra.cgroups import usable_cores

PREFIX = "LEAFPATH_"
DEFAULT_MAX_TREES = 5_000
MIN_KEY_LENGTH = 16
DATABASE_DRIVERS = ("sqlite", "postgres", "postgresql", "postgresql+psycopg")
_OWN_SEGMENTS = (
    "v1",
    "v2",
    "console",
    "docs",
    "static-offline-docs",
    "openapi.json",
    "metrics",
    "healthz",
    "readyz",
)
_LOOPBACK = (ip_network("127.0.0.1"), ip_network("::1"))

Size = Annotated[ByteSize, Field(gt=0)]


class Settings(BaseSettings):
    """The settings of one process. docs/running.md and docs/limits.md describe each of them."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    data_dir: Path = DEFAULT_DATA_DIR
    database_url: str | None = Field(default=None, repr=False)
    storage_url: str | None = None
    admin_key: SecretStr | None = None
    threads: PositiveInt = Field(default_factory=usable_cores)
    concurrent_jobs: PositiveInt = 2
    worker_niceness: int = Field(default=10, ge=0, le=19)
    heartbeat_seconds: float = Field(default=2.0, gt=0, le=10)
    task_seconds: PositiveFloat = 2.0
    concurrent_uploads: PositiveInt = 2
    concurrent_heavy_requests: PositiveInt = 2
    access_log: bool = False
    trusted_proxies: Annotated[tuple[IPv4Network | IPv6Network, ...], NoDecode] = _LOOPBACK
    path_prefix: str = ""

    client_timeout_seconds: float = Field(default=25, gt=0, allow_inf_nan=False)
    max_connections: PositiveInt = 10_000
    max_header_size: ByteSize = Field(default=ByteSize(2**16), ge=1024)
    max_json_size: Size = ByteSize(32 * 2**20)
    max_json_depth: int = Field(default=32, ge=8, le=200)  # the parser stops at 200
    max_json_objects: PositiveInt = 1_000_000
    max_json_values: PositiveInt = 5_000_000
    max_option_values: PositiveInt = 100_000
    max_decision_size: Size = ByteSize(2**18)
    max_upload_size: Size = ByteSize(2 * 2**30)
    max_unpacked_size: Size = ByteSize(2 * 2**30)
    max_columns: PositiveInt = 5_000
    max_cells: PositiveInt = 200_000_000
    max_cell_size: Size = ByteSize(2**20)
    max_read_memory: Size | None = None
    max_read_seconds: PositiveFloat = 10.0
    max_prediction_rows: PositiveInt = 25_000
    max_prediction_paths: PositiveInt = 100_000
    max_answer_size: Size = ByteSize(256 * 2**20)
    max_explained_nodes: PositiveInt = 1_000_000_000
    max_classes: int = Field(default=200, ge=2, le=2000)
    max_trees: PositiveInt = DEFAULT_MAX_TREES
    max_model_size: Size = ByteSize(2**29)
    max_job_memory: Size | None = None
    min_free_disk: ByteSize = Field(default=ByteSize(2**28), ge=2**23)
    max_queued_jobs: PositiveInt = 1_000
    max_queued_requests: PositiveInt = 256
    max_request_rate: float = Field(default=50_000, gt=0, allow_inf_nan=False)
    model_cache_size: ByteSize = ByteSize(2**30)

    @field_validator("database_url")
    @classmethod
    def _known_database(cls, url: str | None) -> str | None:
        with suppress(ArgumentError, ValueError):  # their messages may quote the password
            if url is None or _names_a_database(make_url(url)):
                return url
        raise ValueError("use postgresql://USER:PASSWORD@HOST:PORT/NAME or sqlite:///PATH")

    @field_validator("storage_url")
    @classmethod
    def _known_storage(cls, url: str | None) -> str | None:
        if url and not url.startswith(("s3://", "file:///")):
            raise ValueError("use s3://BUCKET/PREFIX or file:///PATH")
        return url

    @field_validator("trusted_proxies", mode="before")
    @classmethod
    def _parse_networks(cls, listed: object) -> object:
        if not isinstance(listed, str):
            return listed
        try:
            return [ip_network(each.strip()) for each in listed.split(",") if listed != "none"]
        except ValueError:
            raise ValueError("use addresses or networks, as in 10.0.0.5,10.1.0.0/16, or `none`") from None

    @field_validator("path_prefix")
    @classmethod
    def _usable_prefix(cls, prefix: str) -> str:
        prefix = prefix.rstrip("/")
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", prefix, re.ASCII):
            raise ValueError("use a path such as /leafpath, of letters, digits and `_.~-`")
        if prefix and (first := prefix.split("/")[1]) in _OWN_SEGMENTS:
            raise ValueError(f"the service has paths of its own under /{first}, so start with another word")
        return prefix

    @field_validator("admin_key")
    @classmethod
    def _usable_key(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value() if key else None
        if text and (len(text) < MIN_KEY_LENGTH or not all("!" <= letter <= "~" for letter in text)):
            raise ValueError(f"use at least {MIN_KEY_LENGTH} ASCII characters, with no spaces")
        return key

    def make_data_dir(self) -> Path:
        """Create the data folder if it is missing, and return its absolute path."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.data_dir.resolve()


def _names_a_database(url: URL) -> bool:
    return url.drivername in DATABASE_DRIVERS and url.database not in (None, "", ":memory:")


def _refuse_misspelt_variables() -> None:
    """Raise for a variable that is nearly a setting's name.

    Other unknown variables are allowed, because Kubernetes sets LEAFPATH_PORT and the like for a service
    named leafpath.
    """
    known = [name.upper() for name in Settings.model_fields]
    for name in (name.removeprefix(PREFIX) for name in os.environ if name.startswith(PREFIX)):
        if name.upper() not in known and (meant := get_close_matches(name.upper(), known, n=1, cutoff=0.85)):
            raise CannotStart(f"{PREFIX}{name} is not a setting. Did you mean {PREFIX}{meant[0]}?")


def load_settings() -> Settings:
    """Return the settings from the environment, or raise `CannotStart` naming the invalid ones."""
    _refuse_misspelt_variables()
    try:
        return Settings()
    except ValidationError as error:
        faults = (
            f"{PREFIX}{str(fault['loc'][0]).upper()}: {fault['msg'].removeprefix('Value error, ')}."
            for fault in error.errors()
        )
        raise CannotStart(" ".join(faults)) from None
