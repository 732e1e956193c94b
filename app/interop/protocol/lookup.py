"""Finding the model that a name and a version in the protocol's URLs refer to."""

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


class ServedModel(NamedTuple):
    """A model, with the name and the version under which it was requested."""

    name: str
    version: str
    model_id: str
    model: Model
    assessor: Assessor | None = None
    """The deployment's assessor. It is None when a model is named by its id."""


async def find_served(
    name: str, version: str | None, db: Database, models: ModelCache, versions: ActiveVersions
) -> ServedModel:
    """Return the model for an id or a deployment's name. The default version is the active one."""
    if _MODEL_ID.fullmatch(name):
        _check_model_version(version)
        return ServedModel(name, _ONLY_VERSION, name, await models.get(name))
    loaded = await versions.get(name)
    if version not in (None, str(loaded.number)):
        loaded = await versions.load(await asyncio.to_thread(_read_version, db, name, version))
    assessor = loaded.assessor
    return ServedModel(name, str(loaded.number), assessor.config.model_id, assessor.model, assessor)


def check_ready(db: Database, name: str, version: str | None) -> None:
    """Raise a 404 or 409 unless the model is ready. This needs no key, so it loads and reveals nothing."""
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
