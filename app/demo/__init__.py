"""The demo of `leafpath serve --demo`, which is made entirely through the HTTP API.

- `startup`: sets the demo up and prints its greeting.
- `loans`: the generated data.
- `resources`: finds or creates the demo's datasets, models, deployments and decisions.
- `examples`: puts their ids into the OpenAPI examples.
"""
