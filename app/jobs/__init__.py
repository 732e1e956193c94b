"""Background jobs. docs/jobs.md shows how a feature adds a kind of job."""
