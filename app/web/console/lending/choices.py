"""What several lending forms offer: a period, and the models by name."""

from datetime import date, timedelta

from app.errors import InvalidInput
from app.infra.db.database import Database
from app.models.service import list_models
from app.schemas import Json, RequestBody
from app.web.console.forms.form import Form
from app.web.console.modelling.names import LATEST
from app.web.plots.service import distinct_names


class _Days(RequestBody):
    since: date | None = None
    through: date | None = None


def read_period(form: Form) -> Json:
    """Return the API's `since` and `until` for the form's first and last day, which are both included."""
    days = form.read(_Days)
    if days.since and days.through and days.through < days.since:
        raise InvalidInput.at("through", "This can't be before `since`.")
    until = days.through + timedelta(1) if days.through and days.through < date.max else None
    return {"since": days.since, "until": until}


def model_choices(db: Database) -> dict[str, str]:
    """Return a label for each of the latest models that predicts classes, by its id."""
    models = [
        each
        for each in list_models(db, LATEST).items
        if (each.status, each.task) == ("ready", "classification")
    ]
    names = distinct_names(models)
    return {each.id: f"{names[each.id]} · {each.created_at:%Y-%m-%d}" for each in models}
