"""The answers that a page can give: a template, a redirect or a confirmation."""

import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from app.auth.scopes import Scope
from app.auth.service import digest
from app.errors import Problem
from app.http.problems import problem_headers
from app.http.routing import route_path
from app.web.console.forms.faults import Marks
from app.web.console.forms.form import Form, Unfinished
from app.web.console.sessions import COOKIE
from app.web.rendering import render
from app.web.routing import security_headers

_OWN_PAGE = re.compile(r"/console/[\w./%-]*(\?[!-~]*)?", re.ASCII)
_HEADERS = security_headers(
    "style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'"
)


class Confirmation(NamedTuple):
    """A question that is asked before a step that can't be undone. Yes posts to the page's own address."""

    question: str
    action: str
    """The label of the button that says yes."""
    back: str
    """The address to return to for no."""
    effects: Sequence[str]
    """A sentence for each thing that goes, changes or stays."""
    note_label: str | None = None
    """If given, the page has a control named `note`."""


def may(request: Request, scope: Scope) -> bool:
    """Return whether the signed-in key may do what `scope` allows."""
    return "auth" in request.scope and request.auth.scope.covers(scope)


def render_page(
    request: Request, template: str, problem: Problem | None = None, form: Form | None = None, **context: Any
) -> Response:
    """Render a console template. A `problem` sets the status, and is marked at the `form`'s controls."""
    problem = None if isinstance(problem, Unfinished) else problem
    form, marks = form or Form(), Marks()
    context |= {
        "root": request.scope["root_path"],
        "path": quote(route_path(request.scope)),
        "caller_scope": request.auth.scope if "auth" in request.scope else None,
        "may": {scope.value: may(request, scope) for scope in Scope},
        "session": digest(request.cookies.get(COOKIE, ""))[:16],
        "problem": problem,
        "form": form,
        "marks": marks,
    }
    page = render(f"console/{template}.html", **context)
    if not problem:
        return HTMLResponse(page, headers=_HEADERS)
    marks.place(problem, form.key_of_path)
    page = render(f"console/{template}.html", **context)
    return HTMLResponse(page, problem.status, {**_HEADERS, **problem_headers(problem)})


def confirm(
    request: Request, confirmation: Confirmation, problem: Problem | None = None, form: Form | None = None
) -> Response:
    """Render a confirmation, with the `problem` if the step was refused."""
    return render_page(request, "confirm", problem, form, confirmation=confirmation)


def redirect(address: str) -> Response:
    """Send the browser on. Every post that changes something ends with this, so that none is repeated."""
    return RedirectResponse(address, HTTPStatus.SEE_OTHER)


def redirect_back(address: str) -> Response:
    """Send the browser to an address that a form gave, if it is the console's own, or else to the start."""
    return redirect(address if _OWN_PAGE.fullmatch(address) else "/")
