"""The checks that a version uses no protected field, and no sensitive one that was not accepted."""

from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches

from app.errors import InvalidInput, Notice
from app.lending.policy.protected import field_key, find_protected, suggested_traits
from app.lending.policy.schemas import VersionConfig
from app.tabular.values.labels import quoted

SENSITIVE_FEATURE = "sensitive_feature"
_TYPO_SIMILARITY = 0.85


def resolve_protected(names: Sequence[str]) -> list[str]:
    """Return the names, each under the first of its spellings."""
    first_spellings: dict[str, str] = {}
    for name in names:
        first_spellings.setdefault(field_key(name), name)
    return list(first_spellings.values())


def check_protected(config: VersionConfig, features: Sequence[str]) -> list[Notice]:
    """Raise a 422 if the version uses a protected field. Return notices of sensitive and similar names."""
    uses = {name: f"the rule {quoted(rule.code)} tests" for rule in config.rules for name in rule.fields}
    uses |= dict.fromkeys(features, "the model has the feature")
    remedy = "Train it again with that feature in `exclude`, drop the rule, or stop protecting the field."
    refuse_uses(config.protected, uses, remedy)
    notices = [
        Notice(SENSITIVE_FEATURE, name, f"Decisions depend on {quoted(name)}, which suggests {traits[0]}.")
        for name in uses
        if (traits := suggested_traits(name))
    ]
    by_key = {field_key(name): name for name in uses}
    for name in config.protected:
        for key in get_close_matches(field_key(name), by_key, n=1, cutoff=_TYPO_SIMILARITY):
            message = f"{quoted(name)} is protected, but {uses[by_key[key]]} {quoted(by_key[key])}."
            notices.append(Notice("similar_to_protected", name, f"{message} Check that they differ."))
    return notices


def refuse_uses(protected: Sequence[str], uses: Mapping[str, str], remedy: str) -> None:
    """Raise a 422 if a used field is protected. `uses` says, for each field, what uses it."""
    for name, use in uses.items() if protected else ():
        if field := find_protected(name, protected):
            raise InvalidInput.at(
                "protected", f"{quoted(field)} is protected, but {use} {quoted(name)}. {remedy}"
            )


def sensitive_features(config: VersionConfig) -> list[str]:
    """Return the fields of the version and of its challenger that have the notice `sensitive_feature`."""
    notices = [*config.notices, *(config.challenger.notices if config.challenger else ())]
    return list(dict.fromkeys(each.field or "" for each in notices if each.code == SENSITIVE_FEATURE))


def new_sensitive_features(config: VersionConfig, in_use: Collection[str]) -> list[str]:
    """Return the sensitive features that are not `in_use` by the active version."""
    known = set(map(field_key, in_use))
    return [name for name in sensitive_features(config) if field_key(name) not in known]


def refuse_unaccepted_features(config: VersionConfig, in_use: Collection[str]) -> None:
    """Raise a 422 for sensitive features that are neither accepted nor `in_use` by the active version."""
    new = new_sensitive_features(config, in_use)
    if new and SENSITIVE_FEATURE not in config.accept:
        named = ", ".join(f"{quoted(name)} ({suggested_traits(name)[0]})" for name in new[:10])
        raise InvalidInput.at(
            "accept",
            f"Decisions would depend on {named}. Many laws forbid that in lending. Train the model again "
            "with these in `exclude`, and test them in no rule. If you may use them, or the names mislead, "
            f'add `"accept": ["{SENSITIVE_FEATURE}"]`.',
        )
