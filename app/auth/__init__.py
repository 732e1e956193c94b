"""API keys.

- `routes`, `schemas`, `service`, `tables`: creating, listing and revoking keys.
- `keyring`: checks each request's key against `scopes` and `rate_limit`.
"""
