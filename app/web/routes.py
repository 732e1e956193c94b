"""The API of the model report, which is one self-contained HTML file."""

from base64 import b64encode
from hashlib import sha256

from fastapi.responses import HTMLResponse

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound
from app.http.routing import ResourcesDep, guarded_router, operation
from app.infra.db.records import now
from app.models.routes import LoadedModel
from app.web.model_report import gather_report
from app.web.plots.service import main_mean_curves
from app.web.rendering import STATIC, render
from app.web.routing import DENY_ALL, security_headers

_MAX_LISTED = 2000

router = guarded_router("/v1/models", "Models")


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
    style = (STATIC / "base.css").read_text(encoding="utf-8")
    allowed = f"style-src 'sha256-{b64encode(sha256(style.encode()).digest()).decode()}'; form-action 'none'"
    # The policy is in the file too, so that it holds once the file is saved.
    page = render("report.html", report=report, style=style, policy=f"{DENY_ALL}; {allowed}", now=now())
    saved_as = {"Content-Disposition": f'inline; filename="{report.details.id}.html"'}
    return HTMLResponse(page, headers=security_headers(allowed) | saved_as)
