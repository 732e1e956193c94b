"""The model report: one HTML file that needs nothing else."""

from base64 import b64encode
from hashlib import sha256

from fastapi.responses import HTMLResponse

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound
from app.http.routing import Shared, guarded_router, operation
from app.infra.db.records import now
from app.web.loading import Loaded
from app.web.model_report import gather_report
from app.web.rendering import STATIC, render
from app.web.responses import NOTHING_ELSE, locked_down

_MOST_LISTED = 2000

router = guarded_router("/v1/models", "Models")


@router.get(
    "/{model_id}/report",
    summary="Get a model's report, as one HTML file",
    response_class=HTMLResponse,
    **operation(Scope.TRAIN, NotFound, Conflict),
)
def get_report(model_id: str, model: Loaded, resources: Shared) -> HTMLResponse:
    """The data and its checksum, preparation, settings, metrics, pictures, leaves or rules, and notices."""
    dossier = gather_report(resources, model_id, model, _MOST_LISTED, with_data=True)
    style = (STATIC / "base.css").read_text(encoding="utf-8")
    allowed = f"style-src 'sha256-{b64encode(sha256(style.encode()).digest()).decode()}'; form-action 'none'"
    # The policy is in the file too, so that it holds once the file is saved.
    page = render("report.html", dossier=dossier, style=style, policy=f"{NOTHING_ELSE}; {allowed}", now=now())
    saved_as = {"Content-Disposition": f'inline; filename="{dossier.details.id}.html"'}
    return HTMLResponse(page, headers=locked_down(allowed) | saved_as)
