"""The HTTP routes of datasets."""

from collections.abc import AsyncIterator
from contextlib import closing
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, File, Form, Query, Request, Response, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import ValidationError

from app.auth.scopes import Scope
from app.datasets import service
from app.datasets.schemas import Dataset, DatasetSummary, RowQuery
from app.datasets.tables import DatasetRecord
from app.errors import Conflict, InvalidInput, NotFound, suggest
from app.http.idempotency import idempotent, known_sha256
from app.http.routing import Paging, ResourcesDep, guarded_router, operation
from app.http.services import get_services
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
_ONCE = idempotent(
    DatasetRecord, lambda resources, made: service.get_dataset(resources.db, made), router.prefix
)
_DOWNLOAD = operation(Scope.TRAIN, NotFound)
_DOWNLOAD["responses"][200] = {
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
}


async def refuse_other_fields(request: Request) -> None:
    """Raise a 422 for a form field that would be ignored, such as a loose option or a second file."""
    form = await request.form()
    for name in form:
        if name not in ("file", "name", "options") or len(form.getlist(name)) > 1:
            message = "Send one `file` and, if needed, a `name` and the `options` as one JSON object."
            raise InvalidInput(f"The form field {quoted(name)} is unknown or repeated. {message}")


async def _hold_upload_slot(request: Request) -> AsyncIterator[None]:
    """Have files take turns to be read. A waiting upload stays on disk, and holds no thread."""
    with closing(await get_services(request).upload_queue.wait()):
        yield


UploadTurn = Annotated[None, Depends(_hold_upload_slot, scope="function")]


@router.post(
    "",
    summary="Upload a table",
    status_code=201,
    dependencies=[Depends(refuse_other_fields), _ONCE],
    **operation(Scope.TRAIN, NotFound, Conflict, limit="max_upload_size"),
)
def create_dataset(
    resources: ResourcesDep,
    _: UploadTurn,
    request: Request,
    response: Response,
    file: Annotated[
        UploadFile,
        File(description="CSV, Excel, Parquet, JSON, SAS, Stata or SPSS. It may be gzipped or zipped."),
    ],
    name: Annotated[Name | None, Form(description="The default is the file's name.", examples=[""])] = None,
    options: Annotated[str, Form(description=_OPTIONS_HELP)] = "{}",
) -> Dataset:
    """Upload a table. Its format, its layout and each column's type are detected from the content.

    `read_as` and `notices` say how it was read. A file that can't be read safely gets a 422 that names the
    line, the cell and the option to set.
    """
    dataset = service.create_dataset(
        resources,
        file.file,
        file.filename or "",
        name,
        _parse_options(options),
        known_sha256(request, "file"),
    )
    response.headers["Location"] = f"{router.prefix}/{dataset.id}"
    return dataset


def _parse_options(text: str) -> ReadOptions:
    """Parse the `options` form field, or raise a 422 that names the wrong option."""
    try:
        return ReadOptions.model_validate_json(text)
    except ValidationError as error:
        faults = error.errors()
    unknown_names = (str(fault["loc"][0]) for fault in faults if fault["type"] == "extra_forbidden")
    if unknown := next(unknown_names, None):
        hint = suggest(unknown, ReadOptions.model_fields)
        raise InvalidInput.at("options", f"There is no option {quoted(unknown)}. {hint}")
    raise invalid_input([{**fault, "loc": ("options", *fault["loc"])} for fault in faults])


@router.get("", summary="List datasets", **operation(Scope.TRAIN))
def list_datasets(page: Paging, resources: ResourcesDep) -> Page[DatasetSummary]:
    return service.list_datasets(resources.db, page)


@router.get("/{dataset_id}", summary="Get a dataset and its profile", **operation(Scope.TRAIN, NotFound))
def get_dataset(dataset_id: str, resources: ResourcesDep) -> Dataset:
    return service.get_dataset(resources.db, dataset_id)


@router.get("/{dataset_id}/rows", summary="Get a dataset's rows", **operation(Scope.TRAIN, NotFound))
def get_rows(
    dataset_id: str, page: Annotated[RowQuery, Query()], resources: ResourcesDep
) -> Page[dict[str, Cell]]:
    """Return the values as they were read: numbers as numbers, dates in ISO form, and missing as null."""
    return service.get_rows(resources, dataset_id, page)


@router.get(
    "/{dataset_id}/file", summary="Download the original file", response_class=StreamingResponse, **_DOWNLOAD
)
def download_dataset(dataset_id: str, resources: ResourcesDep) -> StreamingResponse:
    """Return the uploaded file, byte for byte."""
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
def delete_dataset(dataset_id: str, request: Request, resources: ResourcesDep) -> None:
    """Delete the dataset and its files, unless a job is using it. Models that were trained on it stay.

    If one of those models is in a deployment, this needs the scope `admin`.
    """
    service.delete_dataset(resources, dataset_id, even_if_deployed=request.auth.scope is Scope.ADMIN)
