"""Routes that call their endpoint at once: FastAPI's handling of parameters is slower than scoring a row."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from app.http.json_shape import check_shape
from app.http.routing import GuardedRoute
from app.schemas import invalid_input

_IN_TERMS_OF_JSON = {
    "dict_type": "Input should be an object",
    "model_type": "Input should be an object",
    "list_type": "Input should be a valid array",
    "tuple_type": "Input should be a valid array",
}


def _parse(schema: type[BaseModel], body: bytes) -> BaseModel:
    """`model_validate_json` would build all the values twice, which takes double the time and memory."""
    try:
        return schema.model_validate(from_json(body))
    except ValidationError as error:
        faults = error.errors(include_input=False)
        reworded = [fault | {"msg": _IN_TERMS_OF_JSON.get(fault["type"], fault["msg"])} for fault in faults]
        raise invalid_input(reworded) from None
    except ValueError as error:
        raise invalid_input([{"loc": (), "msg": f"Invalid JSON: {error}"}]) from None


class _UnguardedRoute(APIRoute):
    async def read_body(self, request: Request) -> BaseModel:
        schema: type[BaseModel] = self.endpoint.__annotations__["body"]
        body = await request.body()
        check_shape(body, request.app.state.resources.settings)
        return _parse(schema, body)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        aliases = {field.name: field.alias for field in self.dependant.header_params}

        async def handle(request: Request) -> Response:
            body = await self.read_body(request)
            headers = {name: request.headers.get(alias) for name, alias in aliases.items()}
            response: Response = await self.endpoint(
                **request.path_params, **headers, body=body, request=request
            )
            return response

        return handle


class DirectRoute(GuardedRoute, _UnguardedRoute):
    """Its endpoint takes `body`, `request`, and the path's parameters and any headers as unchecked text."""
