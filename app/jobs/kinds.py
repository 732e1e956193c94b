"""A feature declares a `JobKind` in order to run its work as a job."""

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
    """This is what one attempt at a job has to work with."""

    resources: Resources
    control: Control
    """It reports the job's progress, and stops the work on a cancel."""
    set_stage: Callable[[str], None]
    folder: str
    """The attempt stores its files under this prefix. They are kept only if it succeeds."""
    subtasks: SubtaskCoordinator


@dataclass(frozen=True)
class JobKind:
    name: str
    run: Callable[[JobContext, str], JobResult]
    """It does the work for a subject's id, and writes no rows. A `Problem` becomes the job's error."""
    publish: Callable[[Session, str, JobResult], None]
    """It records the result, in the transaction that marks the job as succeeded."""
    open_subtasks: Callable[[Resources, str, Control], SubtaskRunner] | None = None
    """If the job divides its work, this loads what another worker needs in order to run its subtasks."""
