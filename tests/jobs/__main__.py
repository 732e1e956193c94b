"""`python -m tests.jobs` is `leafpath` with one more kind of job, which misbehaves on request."""

from app.cli import main
from app.job_kinds import JOB_KINDS
from app.main import ROUTERS
from tests.jobs.trial_kind import KIND, router

JOB_KINDS.append(KIND)
ROUTERS.append(router)
main()
