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
    """The resources and controls of one attempt at a job."""

    resources: Resources
    control: Control
    """The control that reports the job's progress, and stops the work on a cancel."""
    set_stage: Callable[[str], None]
    folder: str
    """The attempt stores its files under this prefix. They are kept only if it succeeds."""
    subtasks: SubtaskCoordinator


@dataclass(frozen=True)
class JobKind:
    name: str
    run: Callable[[JobContext, str], JobResult]
    """The function that does the work for a subject's id. It writes no rows. A `Problem` fails the job."""
    publish: Callable[[Session, str, JobResult], None]
    """The function that records the result, in the transaction that marks the job as succeeded."""
    open_subtasks: Callable[[Resources, str, Control], SubtaskRunner] | None = None
    """The function that loads what another worker needs to run subtasks, if the job divides its work."""
