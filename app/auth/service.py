"""Creating, listing and revoking keys. Only a key's digest is stored."""

import hashlib
import os
import secrets
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit import service as audit
from app.audit.schemas import Actor
from app.auth.schemas import Key, KeyRequest, NewKey
from app.auth.scopes import Scope
from app.auth.tables import KeyRecord
from app.data_folder import KEY_FILE
from app.infra.db.database import Database
from app.infra.db.records import find, new_id, now
from app.infra.resources import Resources
from app.pagination import Page, PageQuery, paginate


def digest(key: str) -> str:
    # A key is 256 random bits, so it needs no salt and no slow hash.
    return hashlib.sha256(key.encode()).hexdigest()


def create_key(db: Database, request: KeyRequest) -> NewKey:
    key, record = _generate(request)
    with db.write() as session:
        _add(session, record)
    return NewKey(**dict(Key.model_validate(record)), key=key)


def list_keys(db: Database, page: PageQuery) -> Page[Key]:
    with db.read() as session:
        return paginate(session, select(KeyRecord), page, Key.model_validate)


def get_key(db: Database, key_id: str) -> Key:
    with db.read() as session:
        return Key.model_validate(find(session, KeyRecord, key_id))


def revoke_key(db: Database, key_id: str) -> None:
    with db.write() as session:
        record = find(session, KeyRecord, key_id, lock=True)
        if record.revoked_at is None:
            record.revoked_at = now()
            audit.record(session, "key.revoked", key_id, name=record.name, scope=record.scope)


def active_keys(db: Database) -> dict[str, tuple[Scope, Actor]]:
    """Return the scope and the holder of each key that isn't revoked, by digest."""
    query = select(KeyRecord.digest, KeyRecord.scope, KeyRecord.id, KeyRecord.name)
    with db.read() as session:
        keys = session.execute(query.where(KeyRecord.revoked_at.is_(None)))
        return {key.digest: (Scope(key.scope), Actor(key_id=key.id, name=key.name)) for key in keys}


def first_key_path(resources: Resources) -> Path:
    return resources.settings.data_dir / KEY_FILE


def create_first_key(resources: Resources) -> str | None:
    """Create an admin key, save it in a file and return it. Return None if one ever existed."""
    with resources.db.write() as session:
        if session.scalar(select(KeyRecord.id).where(KeyRecord.scope == Scope.ADMIN).limit(1)):
            return None
        key, record = _generate(KeyRequest(name="first start", scope=Scope.ADMIN))
        resources.settings.make_data_dir()
        _write_private(first_key_path(resources), f"{key}\n")
        _add(session, record)
    return key


def _generate(request: KeyRequest) -> tuple[str, KeyRecord]:
    key = f"lp_{secrets.token_urlsafe(32)}"
    return key, KeyRecord(id=new_id("key"), name=request.name, scope=request.scope, digest=digest(key))


def _add(session: Session, record: KeyRecord) -> None:
    session.add(record)
    audit.record(session, "key.created", record.id, name=record.name, scope=record.scope)


def _write_private(path: Path, text: str) -> None:
    path.unlink(missing_ok=True)
    path.touch(mode=0o600, exist_ok=False)
    with path.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
