"""The Python client of Leafpath. Start with `Client`, or with `AsyncClient` in an async backend.

- `client`: both clients, and the methods that combine several requests.
- `operations`, `results`: a method for each operation of the API, and a class for each answer. Both are
  generated from the OpenAPI document.
- `request`, `session`, `transport`: a call's arguments; its pages, job and notices; and its retries.
- `blocking`: how one `async def` serves both clients.
- `values`, `frames`, `scoring`: Python values as JSON, DataFrames as tables, and the scoring of a DataFrame.
- `responses`, `display`, `progress`, `errors`: what a caller gets and sees.
- `importing`: the conversion of other libraries' models.
"""

from leafpath import results
from leafpath.client import AsyncClient, Client
from leafpath.errors import ApiError, CannotImport, JobFailed, NoAnswer, NoticeWarning
from leafpath.responses import Download, Items, Result

__all__ = [
    "ApiError",
    "AsyncClient",
    "CannotImport",
    "Client",
    "Download",
    "Items",
    "JobFailed",
    "NoAnswer",
    "NoticeWarning",
    "Result",
    "results",
]
