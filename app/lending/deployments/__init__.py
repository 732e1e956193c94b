"""Deployments: a name that points to one immutable version of a model and its lending policy."""
