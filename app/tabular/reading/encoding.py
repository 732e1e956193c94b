"""Turning a text file into UTF-8."""

import codecs
import shutil
from itertools import chain
from pathlib import Path

import chardet

from app.errors import InvalidInput
from app.tabular.reading.options import Context

_BLOCK = 2**17
# A table holds too little prose to tell one legacy code page from another.
_CANDIDATES = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def as_utf8(path: Path, scratch: Path, context: Context) -> Path:
    encoding = codecs.lookup(context.options.encoding or _detect(path)).name
    context.read_as.encoding = "utf-8" if encoding == "ascii" else encoding
    if encoding == "cp1252" and not context.options.encoding:
        context.notice(
            "encoding",
            "The file is not Unicode, and was read as Windows-1252. "
            'If letters look wrong, set `encoding`, such as "cp1250", "cp1251" or "shift_jis".',
        )
    if encoding in ("ascii", "utf-8", "utf-8-sig"):
        return path
    target = scratch / "utf-8"
    try:
        with (
            path.open(encoding=encoding, newline="") as text,
            target.open("w", encoding="utf-8", newline="") as out,
        ):
            shutil.copyfileobj(text, out)
    except UnicodeError:
        raise wrong_encoding(context) from None
    return target


def wrong_encoding(context: Context) -> InvalidInput:
    return InvalidInput(
        f"The file is not {context.read_as.encoding} text. Set `encoding`, or save the table as UTF-8."
    )


def _detect(path: Path) -> str:
    evidence = _telling_block(path)
    found = chardet.detect(evidence, max_bytes=len(evidence) + 1, include_encodings=_CANDIDATES)
    return found["encoding"] or "utf-8"


def _telling_block(path: Path) -> bytes:
    """The first block of lines that is not plain ASCII, or else the first. It may lie gigabytes in."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        first = next(blocks)
        return next((block for block in chain([first], blocks) if not block.isascii()), first)
