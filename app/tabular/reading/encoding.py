"""Turning a text file into UTF-8."""

import codecs
import sys

import chardet
import pyarrow as pa

from app.errors import InvalidInput
from app.tabular.reading.content import map_blocks, open_bytes, open_text
from app.tabular.reading.options import Context

_BLOCK = 2**20
# A table holds too little prose to tell one legacy code page from another.
_CANDIDATES = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def as_utf8(content: memoryview, context: Context) -> memoryview:
    """The result is valid, so later stages need not check it."""
    encoding = codecs.lookup(context.options.encoding or _detect(content)).name
    context.read_as.encoding = "utf-8" if encoding == "ascii" else encoding
    if encoding == "cp1252" and not context.options.encoding:
        context.notice(
            "encoding",
            "The file is not Unicode, and was read as Windows-1252. "
            'If letters look wrong, set `encoding`, such as "cp1250", "cp1251" or "shift_jis".',
        )
    try:
        if encoding in ("ascii", "utf-8", "utf-8-sig"):
            _validate_utf8(content)
            return content
        text = open_text(content, encoding)
        return map_blocks(iter(lambda: text.read(_BLOCK).encode(), b""))
    except (UnicodeError, pa.ArrowInvalid):
        raise wrong_encoding(context) from None


def wrong_encoding(context: Context) -> InvalidInput:
    return InvalidInput(
        f"The file is not {context.read_as.encoding} text. Set `encoding`, or save the table as UTF-8."
    )


def _detect(content: memoryview) -> str:
    # At any lower limit chardet copies the file twice, and holds up every other thread meanwhile.
    found = chardet.detect(open_bytes(content).read(), max_bytes=sys.maxsize, include_encodings=_CANDIDATES)
    return found["encoding"] or "utf-8"


def _validate_utf8(content: memoryview) -> None:
    offsets = pa.array([0, len(content)], pa.int64()).buffers()[1]
    pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(content)).validate(full=True)
