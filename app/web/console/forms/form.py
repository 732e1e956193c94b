"""What a form holds, and how it becomes one of the API's requests."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from typing import Annotated, Any, Self, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python
from starlette.datastructures import UploadFile

from app.errors import Fault, InvalidInput, Problem
from app.http.services import get_services
from app.schemas import Json, invalid_input
from app.web.console.forms.numbers import parse_number
from app.web.console.forms.schema import as_text, read_fields, shape_of, split_lines, write_value

Body = TypeVar("Body", bound=BaseModel)

MAX_CONTROLS = 20_000
"""The most controls that a form may send, besides one for each column."""

_MAX_KEY_LENGTH = 200
_ROW_NUMBER = re.compile(r"\.(0|[1-9][0-9]{0,5})(?=\.|$)")


class Unfinished(Problem):
    """The form was sent only to be drawn again, such as with one more row. It is not shown as a problem."""


class Form:
    """The values of a form's controls, by name."""

    def __init__(self, values: Mapping[str, str] | Iterable[tuple[str, str | UploadFile]] = ()) -> None:
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._files: dict[str, UploadFile] = {}
        for key, value in values.items() if isinstance(values, Mapping) else values:
            if isinstance(value, str):
                self._texts[key].append(value)
            else:
                self._files[key] = value
        self.focus = ""
        """The row that was just added, or the list that just lost one."""
        self.key_of_path: dict[str, str] = {}
        """The control that each field of the request was read from."""
        self.unreadable: list[Fault] = []
        """The faults that were found before validation."""
        self.originals: dict[str, Json] = {}
        """The values that each control started with, by their text."""
        self._rows = _number_rows(self._texts)
        self._edit_rows()

    @classmethod
    def showing(cls, body: type[BaseModel], fields: Any, **texts: str) -> Self:
        """Return a form that is filled in with a request's `fields`, and with further `texts`."""
        values = write_value(shape_of(body), to_jsonable_python(fields, by_alias=True), "")
        return cls([*texts.items(), *((key, as_text(value)) for key, value in values)])

    def remember(self, body: type[BaseModel], fields: Json) -> None:
        """Note the `fields` that the form was first `showing`, so that what is unchanged is read as it was.

        A control holds only text, so it can't tell the term "5" from 5, or the category true from "true".
        """
        for key, value in write_value(shape_of(body), fields, ""):
            self.originals.setdefault(key, {})[as_text(value).strip()] = value

    def __contains__(self, key: str) -> bool:
        return key in self._texts

    def __setitem__(self, key: str, text: str) -> None:
        self._texts[key] = [text]

    def text(self, key: str) -> str:
        """Return a control's text without spaces around it. It is empty if the control is absent."""
        return self.exact(key).strip()

    def exact(self, key: str) -> str:
        """Return a control's text as it was sent."""
        return self._texts.get(key, [""])[0]

    def lines(self, key: str) -> list[str]:
        """Return the values of all the controls of this name, with a value for each line of a text area."""
        return split_lines(self._texts.get(key, ()))

    def choices(self, key: str) -> list[str]:
        """Return the values of the ticked boxes of this name, as they were sent."""
        return self._texts.get(key, [])

    def number(self, key: str) -> int | float | None:
        """Return a control's number, or None if it is blank. Anything else is a 422."""
        self._require_finished()
        try:
            return parse_number(self.text(key)) if self.text(key) else None
        except ValueError as error:
            raise InvalidInput.at(key, str(error)) from None

    def refuse(self, key: str, message: str) -> None:
        """Note a control's fault. `read` raises all such faults together."""
        self.unreadable.append(Fault(None, key, message))

    def file(self, key: str) -> UploadFile:
        """Return the chosen file, or raise a 422."""
        self._require_finished()
        if key not in self._files or not self._files[key].filename:
            raise InvalidInput.at(key, "Choose a file.")
        self.key_of_path[""] = key  # a fault that names no control is the file's
        return self._files[key]

    def rows(self, key: str) -> list[str]:
        """Return the key of each row of a list, such as `rules.0` and `rules.2`."""
        return [f"{key}.{number}" for number in sorted(self._rows.get(key, ()))]

    def has_any(self, keys: Iterable[str]) -> bool:
        """Return whether any of these controls is filled in, or any of these lists has a row."""
        return any(self.text(key) or self.rows(key) for key in keys)

    def filled_in(self) -> dict[str, str]:
        """Return the controls that are not blank, as for the query of a link."""
        return {key: self.text(key) for key in self._texts if self.text(key)}

    def collect(self, body: type[BaseModel], key: str, path: str, only: Collection[str] = ()) -> Json:
        """Return the fields of a part of a request, unvalidated. Its controls' names start with `key`.

        This is for a part that `read` can't find by itself. `path` is its place in the request.
        """
        self.key_of_path[path] = key
        shapes = {name: shape for name, shape in shape_of(body).fields.items() if name in only or not only}
        return read_fields(self, shapes, key, path)

    def read(self, body: type[Body], /, **given: Any) -> Body:
        """Return the request that the controls describe, or raise the 422 that the API would.

        The fields in `given` are taken as they are. If the form was sent only to add or remove a row, this
        raises `Unfinished`, so that no page can act on it by mistake.
        """
        self._require_finished()
        shapes = {name: shape for name, shape in shape_of(body).fields.items() if name not in given}
        fields = read_fields(self, shapes, "", "") | given
        if self.unreadable:
            raise InvalidInput("Some fields can't be read.", self.unreadable)
        try:
            return body.model_validate(fields)
        except ValidationError as error:
            raise invalid_input(error.errors(include_input=False)) from None

    def _require_finished(self) -> None:
        if any(button in self for button in ("_add", "_remove", "_redraw")):
            raise Unfinished("The form is still being filled in.")

    def _edit_rows(self) -> None:
        """Add or remove a row, if the form was sent by a button for that."""
        if key := self.text("_add"):
            numbers = self._rows[key]
            numbers.add(max(numbers, default=-1) + 1)
            self.focus = self.rows(key)[-1]
        elif row := self.text("_remove"):
            self.focus = row.rpartition(".")[0]
            self._rows[self.focus] = {n for n in self._rows[self.focus] if f"{self.focus}.{n}" != row}


def _number_rows(keys: Iterable[str]) -> dict[str, set[int]]:
    """Return the numbers of each list's rows. Removing a row leaves a gap in them."""
    numbers = defaultdict(set)
    for key in keys:
        for found in _ROW_NUMBER.finditer(key[:_MAX_KEY_LENGTH]):
            numbers[key[: found.start()]].add(int(found[1]))
    return numbers


async def _posted(request: Request) -> AsyncIterator[Form]:
    max_fields = get_services(request).resources.settings.max_columns + MAX_CONTROLS
    async with request.form(max_files=1, max_fields=max_fields) as sent:
        yield Form(sent.multi_items())


async def _queried(request: Request) -> Form:
    return Form(request.query_params.multi_items())


PostedForm = Annotated[Form, Depends(_posted)]
QueryForm = Annotated[Form, Depends(_queried)]
"""A form that is sent in the address, such as a filter. It must not hold an applicant's data."""
