import asyncio
from collections.abc import AsyncIterator
from functools import cache
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, File, Form, Query, Request, Response, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import ValidationError

from app.auth.scopes import Scope
from app.datasets import service
from app.datasets.schemas import Dataset, DatasetSummary, RowQuery
from app.errors import Conflict, InvalidInput, NotFound, suggest
from app.http.routing import Paging, Shared, guarded_router, operation
from app.pagination import Page
from app.schemas import Name, invalid_input
from app.tabular.reading.options import ReadOptions
from app.tabular.table import Cell
from app.tabular.values.labels import quoted

router = guarded_router("/v1/datasets", "Datasets")

_OPTIONS_HELP = "\n".join(
    [
        'A JSON object, such as `{"day_first": true, "types": {"zip": "text"}}`. Most files need none.',
        "",
        *(f"- `{name}`: {field.description}" for name, field in ReadOptions.model_fields.items()),
    ]
)
_DOWNLOAD = operation(Scope.TRAIN, NotFound)
_DOWNLOAD["responses"][200] = {
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
}


async def _refuse_other_fields(request: Request) -> None:
    """An option sent as a field of its own, or a second file, would otherwise be ignored."""
    form = await request.form()
    for name in form:
        if name not in ("file", "name", "options") or len(form.getlist(name)) > 1:
            message = "Send one `file` and, if needed, a `name` and the `options` as one JSON object."
            raise InvalidInput(f"The form field {quoted(name)} is unknown or repeated. {message}")


@cache
def _turns(count: int) -> asyncio.Semaphore:
    return asyncio.Semaphore(count)


async def _take_turn(resources: Shared) -> AsyncIterator[None]:
    """Reading a file takes memory. An upload that waits lies on disk, and holds no thread."""
    async with _turns(resources.settings.concurrent_uploads):
        yield


UploadTurn = Annotated[None, Depends(_take_turn, scope="function")]


@router.post(
    "",
    summary="Upload a table",
    status_code=201,
    dependencies=[Depends(_refuse_other_fields)],
    **operation(Scope.TRAIN, limit="max_upload_size"),
)
def create_dataset(
    resources: Shared,
    _: UploadTurn,
    response: Response,
    file: Annotated[
        UploadFile,
        File(description="CSV, Excel, Parquet, JSON, SAS, Stata or SPSS. It may be gzipped or zipped."),
    ],
    name: Annotated[Name | None, Form(description="The default is the file's name.", examples=[""])] = None,
    options: Annotated[str, Form(description=_OPTIONS_HELP)] = "{}",
) -> Dataset:
    """The format, the layout and each column's type are read from the content.

    `read_as` and `notices` say what was decided. What can't be read safely is refused, with the line, the
    cell and the option that settles it.
    """
    dataset = service.create_dataset(resources, file.file, file.filename or "", name, _parse_options(options))
    response.headers["Location"] = f"{router.prefix}/{dataset.id}"
    return dataset


def _parse_options(text: str) -> ReadOptions:
    try:
        return ReadOptions.model_validate_json(text)
    except ValidationError as error:
        faults = error.errors()
    if unknown := next(
        (str(fault["loc"][0]) for fault in faults if fault["type"] == "extra_forbidden"), None
    ):
        hint = suggest(unknown, ReadOptions.model_fields)
        raise InvalidInput.at("options", f"There is no option {quoted(unknown)}. {hint}")
    raise invalid_input([{**fault, "loc": ("options", *fault["loc"])} for fault in faults])


@router.get("", summary="List datasets", **operation(Scope.TRAIN))
def list_datasets(page: Paging, resources: Shared) -> Page[DatasetSummary]:
    return service.list_datasets(resources.db, page)


@router.get("/{dataset_id}", summary="Get a dataset and its profile", **operation(Scope.TRAIN, NotFound))
def get_dataset(dataset_id: str, resources: Shared) -> Dataset:
    return service.get_dataset(resources.db, dataset_id)


@router.get("/{dataset_id}/rows", summary="Get a dataset's rows", **operation(Scope.TRAIN, NotFound))
def get_rows(dataset_id: str, page: Annotated[RowQuery, Query()], resources: Shared) -> Page[dict[str, Cell]]:
    """The values as they were read: numbers as numbers, dates in ISO form, missing as null."""
    return service.get_rows(resources, dataset_id, page)


@router.get(
    "/{dataset_id}/file", summary="Download the original file", response_class=StreamingResponse, **_DOWNLOAD
)
def download_dataset(dataset_id: str, resources: Shared) -> StreamingResponse:
    """Byte for byte what was uploaded."""
    dataset, content = service.open_original(resources, dataset_id)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(dataset.file_name, safe='')}",
        "Content-Length": str(dataset.bytes),
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(content, media_type="application/octet-stream", headers=headers)


@router.delete(
    "/{dataset_id}", summary="Delete a dataset", status_code=204, **operation(Scope.TRAIN, NotFound, Conflict)
)
def delete_dataset(dataset_id: str, resources: Shared) -> None:
    """Refused while a job uses it. Models that were trained on it stay."""
    service.delete_dataset(resources, dataset_id)
