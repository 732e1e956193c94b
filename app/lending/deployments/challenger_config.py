"""A requested version with its challenger, which passes the same checks as a champion."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from app.errors import Fault, InvalidInput, Notice
from app.infra.resources import Resources
from app.lending.deployments.protected_checks import refuse_uses
from app.lending.deployments.schemas import ChallengerRequest, VersionRequest
from app.lending.deployments.version_config import draft_version, refuse_unaccepted_notices
from app.lending.policy.assessment import Assessor
from app.lending.policy.schemas import Challenger, Input, ReasonCode, VersionConfig
from app.lending.policy.sides import Sides
from app.models.model import Model
from app.tabular.encoding.feature import Feature
from app.tabular.names import find_name
from app.tabular.values.labels import quoted

_UNSTABLE_SIDES = Notice(
    "no_assign_by",
    "challenger.assign_by",
    "The side follows from the features' values, so someone who applies again with other values may get the "
    "other side. Name a field such as a customer's id in `assign_by`.",
)

_SIDES_ARE_VARIED = (
    "Each applicant's side would follow from fields that `counter_offers` varies, so whoever takes up an "
    "offer could change sides. Name another field, such as a customer's id, in `challenger.assign_by`."
)


def draft_sides(resources: Resources, request: VersionRequest, models: Mapping[str, Model]) -> Sides:
    """Return both sides of the requested version, storing nothing. Raise a 422 if either could not decide."""
    wanted, model = request.challenger, models[request.model_id]
    if wanted is None:
        return Sides(draft_version(resources, request, model))
    if wanted.assign_by:
        uses = {wanted.assign_by: "`challenger.assign_by` is"}
        refuse_uses(request.protected or [], uses, "Assign the sides by an id.")
        inputs = _with_required(request.inputs or {}, wanted.assign_by, model)
        request = request.model_copy(update={"inputs": inputs})
    champion, model = draft_version(resources, request, model), models[wanted.model_id]
    with _about_the_challenger():
        as_version = _as_version(request, wanted, champion, model)
        challenger = draft_version(resources, as_version, model, _shared_fields(champion, model))
    config = champion.config
    assign_by = wanted.assign_by and find_name(wanted.assign_by, config.inputs)
    own = {name: value for name, value in challenger.config if name in Challenger.model_fields}
    config.challenger = Challenger.model_validate(own | {"share": wanted.share, "assign_by": assign_by})
    config.notices += _extra_feature_notices(champion, challenger)
    if wanted.share and not assign_by:
        config.notices.append(_UNSTABLE_SIDES)
    sides = Sides(champion, challenger)
    if wanted.share and champion.offers and champion.offers.names.issuperset(sides.assigning_fields):
        raise InvalidInput.at("challenger.assign_by", _SIDES_ARE_VARIED)
    return sides


def refuse_unaccepted(config: VersionConfig) -> None:
    """Raise a 422 if either side has a notice that blocks its deployment, and that was not accepted."""
    refuse_unaccepted_notices(config)
    if config.challenger:
        with _about_the_challenger():
            refuse_unaccepted_notices(config.of_challenger())


@contextmanager
def _about_the_challenger() -> Iterator[None]:
    """Make a 422 say that the challenger is its cause."""
    try:
        yield
    except InvalidInput as problem:
        faults = [
            Fault(each.row, f"challenger.{each.field}", each.message)
            if (each.field or "").partition(".")[0] in ChallengerRequest.model_fields
            else each
            for each in problem.errors
        ]
        raise InvalidInput(f"For the `challenger`: {problem.detail}", faults) from None


def _with_required(inputs: Mapping[str, Input], name: str, model: Model) -> dict[str, Input]:
    """Return the inputs with this field required. Unless it is known otherwise, it is read as text."""
    name = find_name(name, inputs) or name
    spec = inputs.get(name) or Input(
        type=None if find_name(name, model.encoder.names) else "text", values=None
    )
    return {**inputs, name: spec.model_copy(update={"required": True})}


def _as_version(
    request: VersionRequest, wanted: ChallengerRequest, champion: Assessor, model: Model
) -> VersionRequest:
    """Return the request that would make the challenger a champion."""
    given = {
        name: value for name, value in wanted if name in VersionRequest.model_fields and value is not None
    }
    inherited = {
        "challenger": None,
        "counter_offers": request.counter_offers if wanted.share else None,
        "reasons": codes_for(champion.config.reasons, model.encoder.names),
        # Its threshold is on the champion's scale.
        "materiality": request.materiality if model.scale == champion.model.scale else None,
    }
    return request.model_copy(update=inherited | given)


def codes_for(codes: Sequence[ReasonCode], features: Sequence[str]) -> list[ReasonCode]:
    """Return the reason codes without the features that the challenger lacks."""
    return [
        code.model_copy(
            update={
                "features": own,
                "text_by_value": [each for each in code.text_by_value if each.feature in own],
            }
        )
        for code in codes
        if (own := [name for name in code.features if find_name(name, features)])
    ]


def _shared_fields(champion: Assessor, model: Model) -> list[Feature]:
    """Return how the champion reads the fields of the inputs and rules, so that both sides apply them alike.

    A field is left out if the challenger's feature has another type or spelling, since that must be read too.
    """
    kinds = {each.name: each.kind for each in model.encoder.features}
    return [
        field.as_plain_feature()
        for field in champion.inputs.fields
        if kinds.get(field.name) == field.feature.kind or not find_name(field.name, kinds)
    ]


def _extra_feature_notices(champion: Assessor, challenger: Assessor) -> list[Notice]:
    effect = "Without it, an application gets no shadow score, or a 422 if the challenger is to decide it."
    return [
        Notice(
            "challenger_needs_field", name, f"Only the challenger has the feature {quoted(name)}. {effect}"
        )
        for name in challenger.model.encoder.names
        if not find_name(name, champion.model.encoder.names)
    ]
