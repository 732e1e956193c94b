"""The HTTP client of `leafpath train` and `leafpath predict`, and how it finds the server."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import httpx

from app.cli.terminal import print_message, progress_bar
from app.data_folder import ADDRESS_FILE, DEFAULT_DATA_DIR, KEY_FILE
from app.errors import CannotStart, Problem

Json = dict[str, Any]

_DEFAULT_URL = "http://127.0.0.1:8000"
_LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")
_POLL_SECONDS = 0.25
# Reading a large upload, or checking a request against it, may take the server minutes.
_TIMEOUT = httpx.Timeout(900, connect=10)


class Client:
    """The API calls that the commands make. An error response is raised as a `Problem`."""

    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def call(self, method: str, address: str, **arguments: Any) -> Json:
        response = self._http.request(method, address, **arguments)
        _raise_for_problem(response)
        if (answer := _parse_json(response)) is None:
            raise _unexpected_response(response)
        return answer

    def upload(self, path: Path, options: Json) -> Json:
        """Upload a file with a progress bar, and return the new dataset."""
        with path.open("rb") as file, progress_bar("Uploading") as bar:
            files = {"file": (path.name, bar.track(file, path.stat().st_size))}
            return self.call("POST", "/v1/datasets", files=files, data={"options": json.dumps(options)})

    def wait_for(self, job_id: str, label: str) -> None:
        """Show a job's progress until it ends, and raise unless it succeeded. Ctrl-C cancels the job."""
        try:
            job = self._poll(job_id, label)
        except KeyboardInterrupt:
            self._try("POST", f"/v1/jobs/{job_id}/cancel")
            raise
        if job["status"] != "succeeded":
            raise Problem(job["error"] or f"Job {job_id} was {job['status']}.")

    def download(self, address: str, file: IO[bytes]) -> None:
        with self._http.stream("GET", address) as response:
            _raise_for_problem(response)
            file.writelines(response.iter_bytes())

    def discard(self, address: str) -> None:
        """Delete a temporary resource. A failure is printed and not raised, so it hides no other error."""
        if not self._try("DELETE", address):
            print_message(f"{address} is still on the server. Delete it there.")

    def _try(self, method: str, address: str) -> bool:
        with suppress(httpx.TransportError):
            return self._http.request(method, address).is_success
        return False

    def _poll(self, job_id: str, label: str) -> Json:
        with progress_bar(label) as bar:
            while True:
                job = self.call("GET", f"/v1/jobs/{job_id}", params={"wait": _POLL_SECONDS})
                if job["status"] not in ("queued", "running"):
                    return job
                bar.show(
                    job["progress"], "Waiting for a worker" if job["status"] == "queued" else job["stage"]
                )


@contextmanager
def connect(given_url: str | None, given_key: str | None) -> Iterator[Client]:
    """Yield a client. A network or file error inside the `with` block is raised as a `Problem`."""
    try:
        url, is_local = find_server(given_url)
        headers = {"Authorization": f"Bearer {find_key(given_key, is_local=is_local)}"}
        with httpx.Client(base_url=url, headers=headers, timeout=_TIMEOUT, trust_env=not is_local) as http:
            yield Client(http)
    except httpx.TransportError as error:
        cause = str(error).rstrip(".") or type(error).__name__
        raise Problem(
            f"No answer from {url.netloc.decode()}: {cause}. Start `leafpath serve`, or check --url."
        ) from None
    except BrokenPipeError:
        raise  # the reader, such as `head`, has closed the pipe; typer exits quietly
    except OSError as error:
        raise Problem(f"Can't use {error.filename or 'a file'}: {error.strerror}.") from None


def find_server(given: str | None) -> tuple[httpx.URL, bool]:
    """Return the server's URL, and whether it is on this machine.

    The default is the address at which the data folder was last served.
    """
    recorded = _read_data_file(ADDRESS_FILE)
    with suppress(httpx.InvalidURL):
        url = httpx.URL(given or recorded or _DEFAULT_URL)
        if url.scheme in ("http", "https") and url.host:
            return url, url.host in _LOOPBACK_HOSTS or not given
    raise CannotStart(f"The server's address must be like {_DEFAULT_URL}. Check --url or LEAFPATH_URL.")


def find_key(given: str | None, *, is_local: bool) -> str:
    """Return the API key to send. This machine's admin key is used only for a local server."""
    key = given or (is_local and (os.environ.get("LEAFPATH_ADMIN_KEY") or _read_data_file(KEY_FILE)))
    if not key:
        raise CannotStart("No API key was found. Set LEAFPATH_KEY, or run this where `leafpath serve` runs.")
    if not (key.isascii() and key.strip().isprintable()):
        raise CannotStart("The API key holds characters that no key has. Check LEAFPATH_KEY.")
    return key.strip()


def _read_data_file(name: str) -> str | None:
    with suppress(FileNotFoundError):
        return (Path(os.environ.get("LEAFPATH_DATA_DIR") or DEFAULT_DATA_DIR) / name).read_text().strip()
    return None


def _raise_for_problem(response: httpx.Response) -> None:
    if not response.is_success:
        response.read()
        detail = (_parse_json(response) or {}).get("detail")
        raise Problem(detail) if isinstance(detail, str) else _unexpected_response(response)


def _parse_json(response: httpx.Response) -> Json | None:
    with suppress(ValueError):
        return body if isinstance(body := response.json(), dict) else None
    return None


def _unexpected_response(response: httpx.Response) -> Problem:
    return Problem(
        f"{response.url.netloc.decode()} answered {response.status_code} {response.reason_phrase}, "
        "but not as Leafpath does. Check --url, and any proxy on the way."
    )
