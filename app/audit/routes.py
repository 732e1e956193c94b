"""The API of the audit log, which only reads."""

from typing import Annotated

from fastapi import Query

from app.audit import service
from app.audit.schemas import AuditEntry, AuditQuery
from app.auth.scopes import Scope
from app.http.routing import ResourcesDep, guarded_router, operation
from app.pagination import Page

router = guarded_router("/v1/audit", "Audit")


@router.get("", summary="Search the audit log", **operation(Scope.ADMIN))
def search_audit_log(search: Annotated[AuditQuery, Query()], resources: ResourcesDep) -> Page[AuditEntry]:
    """Lists who changed what, newest first. `changed=policy` finds each change of the cutoffs."""
    return service.search_entries(resources.db, search)
