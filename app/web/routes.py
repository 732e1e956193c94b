"""The API of the reports on a model and on a deployment's version. Each is one self-contained HTML file."""

from base64 import b64encode
from hashlib import sha256
from typing import Annotated

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound
from app.http.routing import ResourcesDep, guarded_router, operation
from app.http.services import get_services
from app.infra.db.records import now
from app.lending.deployments.schemas import VersionNumber
from app.models.routes import LoadedModel
from app.web.model_report import gather_report
from app.web.plots.service import main_mean_curves
from app.web.rendering import STATIC, render
from app.web.routing import DENY_ALL, security_headers
from app.web.version_report import gather_version_report

_MAX_LISTED = 2000

router = guarded_router("/v1/models", "Models")
version_router = guarded_router("/v1/deployments", "Deployments")


@router.get(
    "/{model_id}/report",
    summary="Get a model's report, as one HTML file",
    response_class=HTMLResponse,
    **operation(Scope.TRAIN, NotFound, Conflict),
)
def get_report(model_id: str, model: LoadedModel, resources: ResourcesDep) -> HTMLResponse:
    """Describes the data, preparation, settings, metrics, pictures, leaves or rules, and notices."""
    report = gather_report(resources, model_id, model, _MAX_LISTED, with_data=True)
    report.charts += main_mean_curves(resources, model_id, model)
    return _as_file("model", report.details.id, report)


@version_router.get(
    "/{name}/report",
    summary="Get a version's report for a validator, as one HTML file",
    response_class=HTMLResponse,
    **operation(Scope.TRAIN, NotFound, Conflict),
)
async def get_validation_report(
    name: str,
    request: Request,
    resources: ResourcesDep,
    version: Annotated[VersionNumber | None, Query(description="By default the active one.")] = None,
) -> HTMLResponse:
    """Describes the data, model, performance, calibration, policy, reasons, fairness, monitoring and history.

    It has the entries of the audit log only for an `admin` key.
    """
    load, with_audit = get_services(request).models.for_threads(), request.auth.scope.covers(Scope.ADMIN)
    report = await run_in_threadpool(gather_version_report, resources, name, version, load, with_audit)
    return await run_in_threadpool(_as_file, "version", f"{name}-version-{report.version.version}", report)


def as_download(report: HTMLResponse) -> HTMLResponse:
    """Return a report that a browser saves, and does not show."""
    disposition = report.headers["Content-Disposition"]
    report.headers["Content-Disposition"] = disposition.replace("inline", "attachment", 1)
    return report


def _as_file(template: str, file_name: str, report: object) -> HTMLResponse:
    style = "".join((STATIC / name).read_text(encoding="utf-8") for name in ("base.css", "report.css"))
    allowed = f"style-src 'sha256-{b64encode(sha256(style.encode()).digest()).decode()}'; form-action 'none'"
    # The policy is in the file too, so that it holds once the file is saved.
    context = {"style": style, "security_policy": f"{DENY_ALL}; {allowed}", "now": now()}
    page = render(f"reports/{template}.html", report=report, **context)
    saved_as = {"Content-Disposition": f'inline; filename="{file_name}.html"'}
    return HTMLResponse(page, headers=security_headers(allowed) | saved_as)
