"""What a feature declares in order to run work as a job."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from app.engine.control import Control
from app.infra.resources import Resources
from app.jobs.subtasks import SubtaskCoordinator, SubtaskRunner

JobResult = dict[str, Any]


@dataclass(frozen=True)
class JobContext:
    resources: Resources
    control: Control
    """Carries progress out, and a cancel in."""
    set_stage: Callable[[str], None]
    folder: str
    """The storage prefix for the files of this attempt. They are kept only if it succeeds."""
    subtasks: SubtaskCoordinator


@dataclass(frozen=True)
class JobKind:
    name: str
    run: Callable[[JobContext, str], JobResult]
    """Does the work for a subject's id, and writes no rows. A `Problem` becomes the job's error."""
    publish: Callable[[Session, str, JobResult], None]
    """Records the result, in the transaction that marks the job as succeeded."""
    open_subtasks: Callable[[Resources, str, Control], SubtaskRunner] | None = None
    """For a job that divides its work: loads what another worker needs in order to take its tasks."""
