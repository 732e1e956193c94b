"""What a name and a version in the protocol's addresses stand for."""

import asyncio
import re
from typing import NamedTuple

from app.errors import Conflict, NotFound
from app.infra.db.database import Database
from app.lending.deployments.active import ActiveVersions
from app.lending.deployments.service import find_version
from app.lending.deployments.tables import VersionRecord
from app.lending.policy.assessment import Assessor
from app.models.cache import ModelCache
from app.models.model import Model
from app.models.service import find_ready
from app.tabular.values.labels import quoted

_MODEL_ID = re.compile(r"model_[0-9a-f]{24}")
_VERSION_NUMBER = re.compile(r"[1-9][0-9]{0,8}")
_ONLY_VERSION = "1"


class Served(NamedTuple):
    name: str
    version: str
    model_id: str
    model: Model
    assessor: Assessor | None = None
    """Only for a deployment."""


async def find_served(
    name: str, version: str | None, db: Database, models: ModelCache, versions: ActiveVersions
) -> Served:
    """Without a version, a deployment's active one."""
    if _MODEL_ID.fullmatch(name):
        _check_model_version(version)
        return Served(name, _ONLY_VERSION, name, await models.get(name))
    loaded = await versions.get(name)
    if version not in (None, str(loaded.number)):
        loaded = await versions.load(await asyncio.to_thread(_read_version, db, name, version))
    assessor = loaded.assessor
    return Served(name, str(loaded.number), assessor.config.model_id, assessor.model, assessor)


def check_ready(db: Database, name: str, version: str | None) -> None:
    """Anyone may ask, so it loads no model and tells nothing about one."""
    if not _MODEL_ID.fullmatch(name):
        _read_version(db, name, version)
        return
    _check_model_version(version)
    try:
        with db.read() as session:
            find_ready(session, name)
    except Conflict:
        raise Conflict(f"The model is not ready. GET /v1/models/{name} says why.") from None


def _check_model_version(version: str | None) -> None:
    if version not in (None, _ONLY_VERSION):
        raise NotFound(f"A model never changes, so its only version is {_ONLY_VERSION}.")


def _read_version(db: Database, name: str, version: str | None) -> VersionRecord:
    if version and not _VERSION_NUMBER.fullmatch(version):
        raise NotFound(f"There is no version {quoted(version)}. A deployment's are numbered from 1.")
    with db.read() as session:
        return find_version(session, name, int(version) if version else None)
