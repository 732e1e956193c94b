"""No page is open to a key that the API would refuse the same thing."""

import re

import pytest

from app.auth.scopes import Scope
from app.web.console.routes import ROUTERS
from app.web.console.routing import SIGN_IN
from tests.api import answer

PAGES = [(method, route.path) for router in ROUTERS for route in router.routes for method in route.methods]

# The operation behind each page that is not for `train` keys alone.
OPERATIONS = {
    r"GET /|GET /console/open|GET /console/models/ID": "get_model",
    r"GET /console/models/ID/tree": "get_tree",
    r"GET /console/models/ID/scorecard(/file)?": "get_scorecard",
    r"GET /console/models/ID/export(/file)?": "export_model",
    r"\w+ /console/models/ID/try": "create_predictions",
    r"GET /console/(decisions|reviews)": "search_decisions",
    r"\w+ /console/decisions/ID": "get_decision_what_if",
    r"\w+ /console/keys.*": "create_key",
    r"\w+ /console/deployments/ID/versions/ID/switch": "roll_back",
    r"\w+ /console/deployments/ID/delete": "delete_deployment",
    r"GET /console/(deployments/ID/)?history": "search_audit_log",
}


@pytest.mark.parametrize("scope", [Scope.SCORE, Scope.REVIEW, Scope.TRAIN])
def test_a_key_is_refused_the_pages_whose_operations_it_is_refused(server, client, scope):
    paths = answer(client.get("/openapi.json"))["paths"]
    operations = {each["operationId"]: each for methods in paths.values() for each in methods.values()}
    key = answer(client.post("/v1/keys", json={"name": "console", "scope": scope}), 201)["key"]
    with server.client_with(None) as visitor:
        visitor.headers["Origin"] = server.url
        visitor.post(SIGN_IN, data={"key": key})
        for method, path in PAGES:
            if path.startswith("/console/sign-"):
                continue
            address = re.sub(r"{\w+}", "ID", path)
            names = (name for page, name in OPERATIONS.items() if re.fullmatch(page, f"{method} {address}"))
            operation = operations[next(names, "list_datasets")]
            is_allowed = scope.covers(Scope(operation["x-scope"])) or scope == operation.get("x-or-scope")
            assert (visitor.request(method, address).status_code != 403) == is_allowed, (method, path)
