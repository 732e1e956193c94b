"""A version that is being edited: reading its form, and the check that comes before the switch."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from pydantic import Field

from app.audit.differences import find_differences
from app.errors import Conflict, Fault, InvalidInput, NotFound, Notice
from app.infra.resources import Resources
from app.lending.deployments.challenger_config import draft_sides
from app.lending.deployments.cutoffs import cutoffs_of_version
from app.lending.deployments.protected_checks import SENSITIVE_FEATURE, new_sensitive_features
from app.lending.deployments.schemas import NAME_PATTERN, Cutoffs, Deployment, VersionRequest
from app.lending.deployments.service import get_deployment, get_version
from app.lending.deployments.settings import as_request, chosen_settings
from app.lending.policy.schemas import VersionConfig
from app.lending.previews.service import get_preview
from app.models.model import Model
from app.models.reference_data import NO_REFERENCE_DATA
from app.models.training.leakage import LEAKAGE
from app.schemas import Json, RequestBody
from app.web.console.forms.form import Form
from app.web.plots.service import model_names

ACCEPTANCES = {
    LEAKAGE: "I checked that these are all known when an application comes",
    NO_REFERENCE_DATA: "I accept deciding without guards against unusual inputs, and without drift",
    SENSITIVE_FEATURE: "I checked that we may decide by these fields",
}


class _NewDeployment(RequestBody):
    name: str = Field(pattern=NAME_PATTERN)


class Draft(NamedTuple):
    """A request for a deployment's next version."""

    name: str
    active: Deployment | None
    request: VersionRequest

    @property
    def fingerprint(self) -> str:
        """A digest that changes with any setting, and with any switch of the deployment."""
        settings = self.request.model_dump_json(exclude={"note", "accept"})
        return hashlib.sha256(
            f"{self.name} {self.active and self.active.version} {settings}".encode()
        ).hexdigest()


class Check(NamedTuple):
    """What a draft would be as a version."""

    draft: Draft
    config: VersionConfig
    changes: Json
    names: Mapping[str, str]
    held_out: Cutoffs | None
    to_accept: Mapping[str, list[Notice]]
    """The notices that block the switch until they are accepted, by their code."""

    def confirm(self, form: Form) -> VersionRequest:
        """Return the request, if the form showed this very check and accepts all that it must."""
        fingerprint = self.draft.fingerprint
        if form.text("checked") != fingerprint:
            raise Conflict(
                "Nothing was switched: the draft or the active version changed after your check. "
                "Read the new check below."
            )
        message = "Tick this, or change the draft."
        keys = [f"accept_{code}" for code in self.to_accept]
        if faults := [Fault(None, key, message) for key in keys if form.text(key) != fingerprint]:
            raise InvalidInput("Nothing was switched.", faults)
        return self.draft.request.model_copy(update={"accept": self.config.accept})


def start_form(resources: Resources, query: Form) -> Form:
    """Return the form for a link's `deployment`, `from_version`, `from_preview` or `model_id`."""
    name, start = query.text("deployment"), {}
    if preview_id := query.text("from_preview"):
        preview = get_preview(resources, preview_id)
        start = {"from_preview": preview_id, "name": preview.deployment, "note": preview.candidate.note or ""}
        start["opened_on"] = str(preview.active_version or "")
        with suppress(NotFound):
            start["deployment"] = get_deployment(resources.db, preview.deployment).name
    elif name:
        active = str(get_deployment(resources.db, name).version)
        start = {
            "deployment": name,
            "from_version": query.text("from_version") or active,
            "opened_on": active,
        }
    if model_id := query.text("model_id"):
        start["model_id"] = model_id  # it comes before the stored one, and so is the one that is shown
    return Form.showing(VersionRequest, _stored_request(resources, Form(start)), **start)


def find_active(resources: Resources, form: Form) -> Deployment | None:
    """Return the deployment whose next version the form is for, or None if it is for a new one."""
    return get_deployment(resources.db, form.text("deployment")) if form.text("deployment") else None


def read_draft(resources: Resources, form: Form) -> Draft:
    """Return what the form asks for, or raise the 422 that the API would."""
    stored: Json = {}
    with suppress(NotFound):  # the preview may have been deleted, and the form has all of its settings
        stored = _stored_request(resources, form)
    form.remember(VersionRequest, stored)
    fields: Json = form.collect(VersionRequest, "", "") | {"accept": None}
    if not form.text("challenger.model_id"):
        fields["challenger"] = None
    elif (stored.get("challenger") or {}).get("reasons") == []:  # no rows would give it the champion's
        fields["challenger"].setdefault("reasons", [])
    if form.text("bad_class"):
        fields["bad_class"] = form.exact("bad_class")  # a label such as 1.10 is no number
    if all(isinstance(grade.get("below"), int | float) for grade in fields.get("grades") or ()):
        _sort_grades(form, fields.get("grades") or [])
    # As one name, "sex, age" would leave age unprotected. A name matches without its punctuation.
    if any({",", ";"} & {*each} for each in {*fields.get("protected", ())} - {*stored.get("protected", ())}):
        form.refuse("protected", "Put each field on a line of its own, without commas.")
    active = find_active(resources, form)
    name = active.name if active else _read_new_name(resources, form)
    return Draft(name, active, form.read(VersionRequest, **fields))


def check_draft(resources: Resources, draft: Draft, models: Mapping[str, Model], in_use: list[str]) -> Check:
    """Return the draft's check, or raise a 422. `in_use` is as for `new_sensitive_features`."""
    champion, active = draft_sides(resources, draft.request, models).champion, draft.active
    config = champion.config
    # What was accepted of the same models stays accepted.
    accepted = set(active.accept if active and active.model_ids == config.model_ids else ())
    new_fields, to_accept = new_sensitive_features(config, in_use), dict[str, list[Notice]]()
    for notice in [*config.notices, *(config.challenger.notices if config.challenger else ())]:
        is_new = (
            notice.field in new_fields if notice.code == SENSITIVE_FEATURE else notice.code not in accepted
        )
        if notice.code in ACCEPTANCES and is_new and notice not in to_accept.setdefault(notice.code, []):
            to_accept[notice.code].append(notice)
    config = config.model_copy(update={"accept": sorted({*accepted, *to_accept})})
    held_out = None
    with suppress(Conflict):  # the model has no out-of-sample scores
        held_out = cutoffs_of_version(resources, champion, n_cutoffs=None)
    changes = find_differences(chosen_settings(active), chosen_settings(config)) if active else {}
    names = model_names(resources.db, [*config.model_ids, *(active.model_ids if active else ())])
    return Check(draft, config, changes, names, held_out, to_accept)


def _stored_request(resources: Resources, form: Form) -> Json:
    """Return the request of the version or of the preview that the form started from."""
    if preview_id := form.text("from_preview"):
        return as_request(resources.db, get_preview(resources, preview_id).candidate)
    if number := form.text("from_version"):
        if not (number.isascii() and number.isdigit() and len(number) < 10):
            raise NotFound("The deployment has no such version.")
        return as_request(resources.db, get_version(resources.db, form.text("deployment"), int(number)))
    return {}


def _sort_grades(form: Form, grades: list[Json]) -> None:
    """Put the grades in order of risk, since a form can add a row only at the end."""
    order = sorted(range(len(grades)), key=lambda position: grades[position]["below"])
    grades[:] = [grades[position] for position in order]
    moved = {}
    for path, key in form.key_of_path.items():  # a fault must still be shown at the row that it was typed in
        match path.split("."):
            case ["grades", position, *rest] if int(position) in order:
                moved[".".join(["grades", str(order.index(int(position))), *rest])] = key
    form.key_of_path |= moved


def _read_new_name(resources: Resources, form: Form) -> str:
    name = form.read(_NewDeployment).name
    try:
        get_deployment(resources.db, name)
    except NotFound:
        return name
    raise InvalidInput.at(
        "name", "A deployment has this name. Choose another, or make a new version of that one."
    )
