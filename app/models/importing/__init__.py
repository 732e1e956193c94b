"""Importing a model that another library, or another Leafpath server, has trained. See docs/import.md.

The request reads and checks the whole file, so that a bad one is refused at once:

- `service` has `formats` read the file, and queues the job. `schemas` has the options and the stored plan.
- `parsers/` reads each format into the `SourceModel` of `source`.
- `features` and `conversion` turn that into a `Model`.
- `archive` writes and reads Leafpath's own export, and `archive_checks` checks what it has read.

The `job` then measures the model on its reference data, in `reference`, and stores it.
"""
