"""Put the console into the application."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from app.web.console import applicants, comparisons, datasets, deployments, entry, models, training
from app.web.rendering import STATIC


def add_console(app: FastAPI) -> None:
    for pages in entry, datasets, training, models, applicants, comparisons, deployments:
        app.include_router(pages.router)
    app.mount("/console/static", StaticFiles(directory=STATIC))
    app.include_router(entry.fallback_router)
