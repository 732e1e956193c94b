"""Turning a text file into UTF-8."""

import codecs
import mmap
import shutil
from pathlib import Path

import chardet

from app.errors import InvalidInput
from app.tabular.reading.options import Context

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
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        found = chardet.detect(content, max_bytes=len(content), include_encodings=_CANDIDATES)  # type: ignore[arg-type]
    return found["encoding"] or "utf-8"
