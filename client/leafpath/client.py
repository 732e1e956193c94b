"""The two clients, and the methods that combine several requests."""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal, Self

import httpx

from leafpath import frames, results
from leafpath.blocking import Blocking, method
from leafpath.errors import ApiError
from leafpath.operations import Operations
from leafpath.progress import is_watched
from leafpath.request import UNSET, Id, Request, identify, is_file
from leafpath.responses import Download, Items, Result
from leafpath.scoring import Explanations, report_rows, score_frame, type_classes
from leafpath.session import Session, warn
from leafpath.transport import AsyncTransport, BlockingTransport, Transport, log
from leafpath.values import is_frame, is_series

Explain = Sequence[Literal["paths", "contributions"]]

DEFAULT_URL = "http://127.0.0.1:8000"
LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")
# Reading a large upload, or checking a request against it, may take the server minutes.
_TIMEOUT = httpx.Timeout(900, connect=10)
_TABLES = "a DataFrame or an uploaded dataset (`upload` takes a file)"


class Api(Operations):
    """Every method of both clients."""

    @method
    async def predict(
        self,
        model_id: Id,
        rows: Any,
        *,
        explain: Explain = ("paths",),
        explain_class: Any = None,
        keep_columns: Sequence[str] = (),
    ) -> Any:
        """Score rows, and return the results in the form of the rows.

        A DataFrame of any size gives a DataFrame with the same index, and an uploaded dataset gives one too.
        Its columns are `keep_columns`, `prediction`, `probability_CLASS`, `rule`, any contributions, and
        `notices`. A list of dicts gives a list of `Prediction`, and one dict or Series gives one.
        """
        wanted, keep_columns = Explanations(_as_list(explain), explain_class), _as_list(keep_columns)
        if is_frame(rows):
            kept = frames.choose_columns(rows, keep_columns, "to keep")
            scores = await score_frame(self._session, await self._find_ready(model_id), rows, wanted)
            return frames.prepend_columns(kept, report_rows(self._session, scores))
        if _is_dataset(rows):
            model = await self._find_ready(model_id)
            options: dict[str, Any] = {"keep_columns": keep_columns, "format": "parquet", **wanted._asdict()}
            batch = await self.create_batch(model, rows, wait=False, **options)
            async with _deleted_afterwards(self.delete_batch, batch):
                await self.wait(batch)
                scores = (await self.download_batch(batch)).to_frame()
            return report_rows(self._session, type_classes(scores, model))
        is_one = isinstance(rows, Mapping) or is_series(rows)
        if keep_columns or not (is_one or isinstance(rows, list | tuple)):
            raise TypeError(f"Give {_TABLES}, or else dicts and no `keep_columns`.")
        answer = await self.predict_rows(model_id, [rows] if is_one else rows, **wanted._asdict())
        return answer.predictions[0] if is_one else Items(answer.predictions)

    @method
    async def explain(
        self, model_id: Id, row: Any, *, explain_class: Any = None, max_paths: int | None = 3
    ) -> results.Prediction:
        """Return one row's prediction with its paths and contributions. A notebook shows it as a table."""
        if is_frame(row) and len(row) != 1:
            raise ValueError(
                f"`row` takes one row, and the DataFrame has {len(row):,}. Use `predict` for several."
            )
        rows = row if is_frame(row) else [row]
        answer = await self.predict_rows(
            model_id,
            rows,
            explain=["paths", "contributions"],
            explain_class=explain_class,
            max_paths=max_paths,
        )
        return answer.predictions[0]

    @method
    async def decide_batch(self, deployment: Id, rows: Any, *, keep_columns: Sequence[str] = ()) -> Any:
        """Assess each row of a DataFrame or a dataset, and return a DataFrame. No decision is stored.

        A DataFrame is uploaded for the job and then deleted, so this needs a `train` key. Its index is kept.
        """
        keep_columns = _as_list(keep_columns)
        if is_frame(rows):
            kept = frames.choose_columns(rows, keep_columns, "to keep")
            await self._get("/v1/deployments/{deployment}", deployment=deployment)  # before a long upload
            dataset = await self.upload(rows, name="rows of a batch")
            async with _deleted_afterwards(self.delete_dataset, dataset):
                return frames.prepend_columns(
                    kept, (await self.decide_batch(deployment, dataset)).set_axis(rows.index)
                )
        if not _is_dataset(rows):
            raise TypeError(f"Give {_TABLES}. For one applicant, use `decide`.")
        batch = await self.create_decision_batch(
            deployment, rows, keep_columns=keep_columns, format="parquet", wait=False
        )
        async with _deleted_afterwards(self.delete_decision_batch, batch):
            await self.wait(batch)
            return report_rows(self._session, (await self.download_decision_batch(batch)).to_frame())

    @method
    async def import_model(
        self,
        /,
        model: Any,
        *,
        rows: Any = None,
        name: str | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> results.ModelDetails:
        """Import a fitted model of scikit-learn, LightGBM or XGBoost, or a model's file.

        `rows` are inputs of the original. A sample of them is scored by both, and if the two differ, the
        import is deleted and `CannotImport` is raised. `options` are those of the import, such as `classes`,
        or `dataset_id` and `target` for reference data.
        """
        request: dict[str, Any] = {"name": name, "idempotency_key": idempotency_key}
        if is_file(model):
            if rows is not None:
                raise TypeError(
                    "A file has no original to check `rows` against. Give the fitted model itself."
                )
            return await self.upload_model(model, options=options, **request)
        from leafpath.importing import check, conversion  # these need numpy

        sample = None if rows is None else check.choose_sample(rows)
        source = conversion.convert(model, sample)
        options = source.options | options
        sample = source.probe_rows if sample is None else sample
        # The original goes first, so that rows which it refuses leave nothing on the server.
        expected = None if sample is None else check.predict_original(source.predict, sample)
        imported = await self.upload_model(source.file, options=options, **request)
        if expected is not None:
            try:
                frame = check.as_features(
                    sample, source.features, imported.features, options.get("categories") or {}
                )
                scores = await score_frame(self._session, imported, frame, Explanations([], None))
                classes = check.order_classes(imported.classes, options.get("classes"))
                self._session.notify(*check.compare(expected, scores, classes))
            except BaseException:
                with suppress(ApiError):
                    await self.delete_model(imported)
                raise
        return imported

    @method
    async def draw_tree(self, model_id: Id, tree: int = 0, *, depth: int = UNSET) -> Download:
        """Return a tree as an SVG picture, which a notebook shows."""
        return await self.download_tree(model_id, tree, format="svg", depth=depth)

    @method
    async def read_dataset(self, dataset_id: Id) -> Any:
        """Return a dataset as a DataFrame. One that was uploaded as a DataFrame has its own dtypes again."""
        dataset = results.Dataset(await self._get("/v1/datasets/{dataset_id}", dataset_id=dataset_id))
        if dataset.read_as.format == "parquet" and not dataset.read_as.compression:
            frame = (await self.download_dataset(dataset)).to_frame()
            return frames.apply_types(
                frame, {name: kind for name, kind in dataset.options.types.items() if kind == "categorical"}
            )
        types = {column.name: column.type for column in dataset.columns}
        return frames.apply_types(
            frames.import_pandas().DataFrame(await self.get_rows(dataset), columns=list(types)), types
        )

    @method
    async def wait(self, job_id: Id) -> results.Job:
        """Wait for a job, given its id or what a call with `wait=False` returned. Ctrl-C cancels the job."""
        return await self._session.wait(identify("job_id", job_id))

    @method
    async def request(self, verb: str, path: str, /, **fields: Any) -> Result | None:
        """Call an operation that a later server has added. `fields` are a GET's query, or the body."""
        request = Request(verb.upper(), path, {"more_fields": fields})
        if request.method != "DELETE":
            return await self._session.call(Result, request)
        await self._session.send(request)
        return None

    async def _get(self, path: str, **ids: Id) -> dict[str, Any]:
        """Fetch something for a method's own use, without showing its notices again."""
        return await self._session.get_json(Request("GET", path, ids).path)

    async def _find_ready(self, model_id: Id) -> results.ModelDetails:
        if isinstance(model_id, results.ModelDetails) and model_id.status == "ready":
            return model_id
        return results.ModelDetails(await self._get("/v1/models/{model_id}", model_id=model_id))


def _as_list(names: Iterable[Any] | None) -> list[Any]:
    """Return a list of names, which the caller may have given as one name or as None."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def _is_dataset(rows: Any) -> bool:
    is_id = isinstance(rows, str) and re.fullmatch(r"dataset_[0-9a-f]+", rows) is not None
    return is_id or isinstance(rows, results.Dataset | results.DatasetSummary)


@asynccontextmanager
async def _deleted_afterwards(
    delete: Callable[[Result], Awaitable[None]], made: Result
) -> AsyncIterator[None]:
    """Delete something temporary. A failure to do so is logged, so that it hides no result and no error."""
    try:
        yield
    finally:
        try:
            await delete(made)
        except ApiError:
            log.warning("%s is still on the server. Delete it there.", made["id"])


class _Connected(Api):
    """What the constructors of both clients share."""

    _http_class: Any
    _transport_class: type[Transport]

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float | httpx.Timeout | None = _TIMEOUT,
        retries: int = 5,
        progress: bool | None = None,
        on_notice: Callable[[results.Notice], None] | None = warn,
        http: httpx.Client | httpx.AsyncClient | None = None,
    ) -> None:
        """Prepare a client. It connects at its first call.

        `url` and `key` default to LEAFPATH_URL and LEAFPATH_KEY. `timeout` applies to each try, and `retries`
        counts the tries after the first. `progress` shows bars, by default on a terminal or in a notebook.
        `on_notice` gets each notice, and by default warns. `http` is an httpx client of your own, for
        certificates or a proxy. Its timeout then applies, and so do any base URL and key that it has.
        """
        if http and not isinstance(http, self._http_class):
            raise TypeError(f"`http` must be an httpx.{self._http_class.__name__}.")
        url = "" if http and http.base_url.host and not url else _check_url(url)
        has_key = http and "authorization" in http.headers and not key
        headers = {} if has_key else {"Authorization": f"Bearer {_check_key(key)}"}
        # A proxy that the environment names can't reach this machine's own server.
        self._own_http = (
            None
            if http
            else self._http_class(timeout=timeout, trust_env=httpx.URL(url).host not in LOOPBACK_HOSTS)
        )
        transport = self._transport_class(http or self._own_http, url, headers, retries)
        super().__init__(Session(transport, is_watched() if progress is None else progress, on_notice))


class Client(_Connected, Blocking):
    """A client of one Leafpath server. Threads can share it."""

    _http_class, _transport_class = httpx.Client, BlockingTransport

    @property
    def _awaitable(self) -> Api:
        return Api(self._session)

    def close(self) -> None:
        if self._own_http:
            self._own_http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Connected):
    """A client for asyncio. It has the methods of `Client`, each to be awaited."""

    _http_class, _transport_class = httpx.AsyncClient, AsyncTransport

    async def aclose(self) -> None:
        if self._own_http:
            await self._own_http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _check_url(url: str | None) -> str:
    with suppress(httpx.InvalidURL):
        parsed = httpx.URL(url or os.environ.get("LEAFPATH_URL") or DEFAULT_URL)
        if parsed.scheme in ("http", "https") and parsed.host:
            return str(parsed).rstrip("/")
    raise ValueError(f"The server's address must be like {DEFAULT_URL}. Check the URL, or LEAFPATH_URL.")


def _check_key(key: str | None) -> str:
    key = (key or os.environ.get("LEAFPATH_KEY", "")).strip()
    if not key:
        raise ValueError("No API key was found. Give `key`, or set LEAFPATH_KEY.")
    if not (key.isascii() and key.isprintable()):
        raise ValueError("The API key holds characters that no key has. Check it, or LEAFPATH_KEY.")
    return key
