"""Every kind of job that a worker can run."""

from app.jobs.kinds import JobKind

JOB_KINDS: list[JobKind] = []
