"""Deployments: each is a name that points to one immutable version of a model and its lending policy.

- `routes`, `schemas`, `service`, `tables`: creating, switching, reading and deleting versions.
- `version_config`: the checks and notices that turn a request into a version.
- `rule_checks`, `protected_checks`: the checks of its inputs and rules, and of the fields that it uses.
- `challenger_config`: the same checks for its challenger.
- `settings`: what was chosen for a stored version, to compare it or to edit it.
- `held_out`, `reason_report`: the model's held-out rows, and who gets each reason among them.
- `active`: the in-memory cache of each deployment's active version.
- `cutoffs`: the table of approval rate against bad rate.
"""
