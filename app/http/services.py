"""The long-lived objects of an API process, and how a route reaches them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fastapi import Request

if TYPE_CHECKING:  # most of these lie in higher layers, so only the type checker may import them
    from app.auth.keyring import Keyring
    from app.http.heavy_requests import HeavyQueue, WaitingRequests
    from app.http.metrics import Metrics
    from app.infra.resources import Resources
    from app.jobs.long_poll import LongPolls
    from app.lending.decisions.submission import DecisionService
    from app.lending.deployments.active import ActiveVersions
    from app.models.cache import ModelCache
    from app.predictions.micro_batching import MicroBatcher

STATE_KEY = "services"


@dataclass(frozen=True, slots=True)
class Services:
    """The objects that all requests share. `app.main` creates them."""

    resources: Resources
    metrics: Metrics
    keyring: Keyring
    heavy_queue: HeavyQueue
    upload_queue: HeavyQueue
    waiting_requests: WaitingRequests
    long_polls: LongPolls
    models: ModelCache
    micro_batcher: MicroBatcher
    versions: ActiveVersions
    decisions: DecisionService


def get_services(request: Request) -> Services:
    """Return the services, which the server copies from the lifespan's state into every request."""
    services: Services = request.scope["state"][STATE_KEY]
    return services
