"""How the commands that call a server find it and its key, and report what goes wrong."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from app.cli.terminal import print_message
from app.data_folder import ADDRESS_FILE, DEFAULT_DATA_DIR, KEY_FILE
from app.errors import CannotStart, Problem
from leafpath import ApiError, Client, Result
from leafpath.client import DEFAULT_URL, LOOPBACK_HOSTS
from leafpath.results import Notice
from leafpath.session import describe_notice

_RETRIES = 2  # someone is waiting, and the usual cause is a server that was not started


@contextmanager
def connect(given_url: str | None, given_key: str | None) -> Iterator[Client]:
    """Yield a client. An error of the API or of a file inside the `with` block is raised as a `Problem`."""
    logging.getLogger("leafpath").setLevel(logging.ERROR)  # an error is one line, whatever was retried
    try:
        url, is_local = find_server(given_url)
        key = find_key(given_key, is_local=is_local)
        with Client(url, key, retries=_RETRIES, on_notice=print_notice) as client:
            yield client
    except (ApiError, ValueError) as error:  # the second is for an id, a key or an address that can't be sent
        raise Problem(str(error)) from None
    except BrokenPipeError:
        raise  # the reader, such as `head`, has closed the pipe; typer exits quietly
    except OSError as error:
        raise Problem(f"Can't use {error.filename or 'a file'}: {error.strerror}.") from None


def print_notice(notice: Notice) -> None:
    print_message(f"Note: {describe_notice(notice)}")


def discard(delete: Callable[[Result], None], made: Result) -> None:
    """Delete a temporary resource. A failure is printed and not raised, so it hides no other error."""
    try:
        delete(made)
    except ApiError:
        print_message(f"{made['id']} is still on the server. Delete it there.")


def find_server(given: str | None) -> tuple[str, bool]:
    """Return the server's URL, and whether it is on this machine.

    The default is the address at which the data folder was last served.
    """
    url = given or _read_data_file(ADDRESS_FILE) or DEFAULT_URL
    with suppress(httpx.InvalidURL):
        if host := httpx.URL(url).host:
            return url, host in LOOPBACK_HOSTS or not given
    raise CannotStart(f"The server's address must be like {DEFAULT_URL}. Check --url or LEAFPATH_URL.")


def find_key(given: str | None, *, is_local: bool) -> str:
    """Return the API key to send. This machine's admin key is used only for a local server."""
    key = given or (is_local and (os.environ.get("LEAFPATH_ADMIN_KEY") or _read_data_file(KEY_FILE)))
    if not key:
        raise CannotStart("No API key was found. Set LEAFPATH_KEY, or run this where `leafpath serve` runs.")
    return key


def _read_data_file(name: str) -> str | None:
    with suppress(FileNotFoundError):
        return (Path(os.environ.get("LEAFPATH_DATA_DIR") or DEFAULT_DATA_DIR) / name).read_text().strip()
    return None
