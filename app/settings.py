"""Settings, read from LEAFPATH_* environment variables."""

from contextlib import suppress
from pathlib import Path

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from app.engine.control import available_cores
from app.errors import CannotStart
from app.layout import DEFAULT_DATA_DIR

PREFIX = "LEAFPATH_"
MIN_KEY_LENGTH = 16
DATABASE_DRIVERS = ("sqlite", "postgres", "postgresql", "postgresql+psycopg")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    data_dir: Path = DEFAULT_DATA_DIR
    database_url: str | None = Field(default=None, repr=False)
    storage_url: str | None = None
    admin_key: SecretStr | None = None
    threads: PositiveInt = Field(default_factory=available_cores)
    concurrent_jobs: PositiveInt = 2
    task_seconds: PositiveFloat = 2.0
    concurrent_uploads: PositiveInt = 2
    access_log: bool = False

    max_json_size: ByteSize = ByteSize(32 * 2**20)
    max_json_depth: int = Field(default=32, ge=8, le=200)  # the parser stops at 200
    max_json_objects: PositiveInt = 1_000_000
    max_json_values: PositiveInt = 5_000_000
    max_option_values: PositiveInt = 100_000
    max_decision_size: ByteSize = ByteSize(2**18)
    max_upload_size: ByteSize = ByteSize(2 * 2**30)
    max_unpacked_size: ByteSize = ByteSize(2 * 2**30)
    max_columns: PositiveInt = 5_000
    max_cells: PositiveInt = 200_000_000
    max_cell_size: ByteSize = ByteSize(2**20)
    max_prediction_rows: PositiveInt = 25_000
    max_prediction_paths: PositiveInt = 100_000
    max_explained_nodes: PositiveInt = 1_000_000_000
    max_classes: int = Field(default=200, ge=2, le=2000)
    max_trees: PositiveInt = 5_000
    max_job_memory: ByteSize | None = None
    max_queued_jobs: PositiveInt = 1_000
    max_request_rate: float = Field(default=50_000, gt=0, allow_inf_nan=False)
    model_cache_size: ByteSize = ByteSize(2**30)

    @field_validator("database_url")
    @classmethod
    def _known_database(cls, url: str | None) -> str | None:
        with suppress(ArgumentError, ValueError):  # their messages may quote the password
            if url is None or (make_url(url).drivername in DATABASE_DRIVERS and make_url(url).database):
                return url
        raise ValueError("use postgresql://USER:PASSWORD@HOST:PORT/NAME or sqlite:///PATH")

    @field_validator("storage_url")
    @classmethod
    def _known_storage(cls, url: str | None) -> str | None:
        if url and not url.startswith(("s3://", "file:///")):
            raise ValueError("use s3://BUCKET/PREFIX or file:///PATH")
        return url

    @field_validator("admin_key")
    @classmethod
    def _usable_key(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value() if key else None
        if text and (len(text) < MIN_KEY_LENGTH or not all("!" <= letter <= "~" for letter in text)):
            raise ValueError(f"use at least {MIN_KEY_LENGTH} ASCII characters, with no spaces")
        return key

    def make_data_dir(self) -> Path:
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.data_dir.resolve()


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (
            f"{PREFIX}{str(fault['loc'][0]).upper()}: {fault['msg'].removeprefix('Value error, ')}."
            for fault in error.errors()
        )
        raise CannotStart(" ".join(faults)) from None
