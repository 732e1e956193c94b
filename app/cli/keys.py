"""The `leafpath keys` commands. They use the database directly, so they need no key or running server."""

import sys

from pydantic import ValidationError

from app.auth import service
from app.auth.schemas import KeyRequest
from app.auth.scopes import Scope
from app.cli.startup import open_resources
from app.pagination import PageQuery
from app.schemas import invalid_input


def create(name: str, scope: Scope) -> None:
    try:
        request = KeyRequest(name=name, scope=scope)
    except ValidationError as error:
        raise invalid_input(error.errors()) from None
    created = service.create_key(open_resources().db, request)
    print(f"Made {created.id} with the scope '{scope}'. The key is shown only this once.", file=sys.stderr)
    print(created.key)


def show_all() -> None:
    db, query = open_resources().db, PageQuery()
    print(f"{'ID':30}{'SCOPE':7}{'CREATED':12}{'STATE':9}NAME")
    while True:
        page = service.list_keys(db, query)
        for key in page.items:
            state = "revoked" if key.revoked_at else "active"
            print(f"{key.id:30}{key.scope:7}{key.created_at:%Y-%m-%d}  {state:9}{key.name}")
        if page.next_cursor is None:
            return
        query = PageQuery(cursor=page.next_cursor)


def revoke(key_id: str) -> None:
    service.revoke_key(open_resources().db, key_id)
    print(f"Revoked {key_id}.")
