"""Conversion of a text file to UTF-8, which refuses a file whose text would be garbled."""

import codecs
import re
import sys
from typing import NamedTuple

import chardet
import numpy as np
from numpy.typing import NDArray

from app.errors import InvalidInput
from app.tabular.reading.content import map_blocks, open_bytes, open_text
from app.tabular.reading.formats.western import find_garbled_words
from app.tabular.reading.grid import Grid
from app.tabular.reading.options import Context
from app.tabular.reading.signatures import not_a_table
from app.tabular.values.labels import quoted

_BLOCK_BYTES = 2**18
_HEAD_BYTES = 2**14  # enough for a signature or a declared encoding
_CANDIDATES = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("iso2022_jp_2", "cp1252"),
)
# A table holds too little prose to tell these apart reliably, so they are suggested and never assumed.
_CODE_PAGES = (
    *("cp1250", "iso8859-2", "cp1251", "koi8-r", "cp866", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp850", "mac-roman", "cp874", "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
)
_NON_ASCII_CELL = re.compile(rb'[^\t\r\n,;"]{0,20}[\x80-\xff][^\t\r\n,;"]*')
# Control characters that serve neither as separators, nor as line or page ends, nor in terminal colours.
_CONTROL = re.compile(rb"[\x02-\x08\x0e-\x19]")
_MAX_CONTROL_SHARE = 0.02
_DELETE = 0x7F


class _Survey(NamedTuple):
    """What one pass over a file's bytes shows about its encoding."""

    is_utf8: bool
    excerpt: bytes | memoryview
    """The parts of the file that show as much of its encoding as the whole does."""


def as_utf8(content: memoryview, context: Context) -> memoryview:
    """Return the text as valid UTF-8, so that later stages need not check it."""
    survey = _survey(content)
    name = context.options.encoding or detect_encoding(bytes(survey.excerpt))
    encoding = codecs.lookup(name).name
    context.read_as.encoding = "utf-8" if encoding == "ascii" else encoding
    try:
        if encoding not in ("ascii", "utf-8", "utf-8-sig"):
            text = open_text(content, encoding)
            content = map_blocks(iter(lambda: text.read(_BLOCK_BYTES).encode(), b""))
        elif not survey.is_utf8:
            raise UnicodeError
    except UnicodeError:
        if not encoding.startswith(("utf-16", "utf-32")):
            _refuse_binary(content)
        raise _undecodable(content, context.read_as.encoding) from None
    _refuse_binary(content)
    return content


def check_western_text(grid: Grid, context: Context) -> None:
    """Raise a 422 if text was assumed to be Windows-1252, but is not spelled like a Western language."""
    encoding = context.read_as.encoding
    if context.options.encoding or encoding not in ("cp1252", "iso8859-1"):
        return
    if words := find_garbled_words(grid.texts()):
        example = max(words[:20], key=len)
        sample = " ".join(words).encode(encoding)
        if detect_encoding(sample) != "utf-8":
            advice = _suggest_encodings(example.encode(encoding), sample)
        elif context.read_as.format in ("csv", "json"):
            advice = "Parts of it are UTF-8 and others are not. Save each part as UTF-8 before joining them."
        else:
            advice = 'Its text seems to be UTF-8, so set `encoding` to "utf-8".'
        raise InvalidInput.at(
            "encoding",
            f"The file is not Unicode, and as Windows-1252 it has words such as {quoted(example)}. "
            f'{advice} If the word is right as it is, set `encoding` to "cp1252".',
        )
    if context.read_as.format in ("csv", "json"):
        context.notice("encoding", "The file is not Unicode, and was read as Windows-1252.")


def detect_encoding(text: bytes) -> str:
    """Return the Unicode encoding that the text has, or else Windows-1252."""
    # At any lower limit chardet copies the file twice, and holds up every other thread meanwhile.
    found = chardet.detect(text, max_bytes=sys.maxsize, include_encodings=_CANDIDATES)
    return found["encoding"] or "utf-8"


def _survey(content: memoryview) -> _Survey:
    """Validate the file as UTF-8, and find the blocks that the detection of its encoding must see.

    They are the first, the first beyond ASCII and the first that is invalid. With control characters they are
    all, since those mark UTF-16, ISO-2022 and binary data.
    """
    decoder = codecs.getincrementaldecoder("utf-8")()
    excerpt, is_ascii, is_utf8, has_controls = b"", True, True, False
    for start in range(0, len(content), _BLOCK_BYTES):
        block = content[start : (end := start + _BLOCK_BYTES)]
        has_controls = has_controls or _has_controls(np.frombuffer(block, np.uint8))
        try:
            text = decoder.decode(block, final=end >= len(content)) if is_utf8 else ""
        except UnicodeDecodeError as error:
            excerpt, is_ascii, is_utf8 = excerpt + error.object, False, False
        else:
            if not start or (is_ascii and not text.isascii()):
                excerpt, is_ascii = excerpt + text.encode(), text.isascii()
    if has_controls:
        return _Survey(is_utf8, content)
    return _Survey(is_utf8, excerpt[:_HEAD_BYTES] if is_ascii else excerpt)


def _has_controls(codes: NDArray[np.uint8]) -> bool:
    """Return whether there are control characters other than tabs and line ends."""
    n_others = np.count_nonzero(codes < ord(" "))
    for usual in b"\n\r\t":
        n_others -= n_others and np.count_nonzero(codes == usual)
    return bool(n_others or (codes.max() >= _DELETE and _DELETE in codes))


def _refuse_binary(content: memoryview) -> None:
    """Raise a 422 if the file starts with too many control characters to be text."""
    start = bytes(content[: 2**16])
    found = _CONTROL.findall(start)
    # One or two kinds, however often they occur, are marks within text.
    if len(set(found)) > 2 and len(found) > _MAX_CONTROL_SHARE * len(start):
        raise not_a_table("binary data of an unknown format")


def _undecodable(content: memoryview, encoding: str) -> InvalidInput:
    """Return a 422 for text that is not in `encoding`, with the encodings that it might be in."""
    file = open_bytes(content)
    blocks = iter(lambda: file.read(2**16) or b"", b"")
    # Without the last cell, which the end of the block may have cut within a character.
    cells = _NON_ASCII_CELL.findall(next((block for block in blocks if not block.isascii()), b""))
    cells = list(dict.fromkeys(cells[:-1] or cells))
    advice = _suggest_encodings(max(cells[:20], key=len, default=b""), b" ".join(cells))
    return InvalidInput.at("encoding", f"The file is not {encoding} text. {advice}")


def _suggest_encodings(example: bytes, sample: bytes) -> str:
    """Return advice that shows `example` in the code pages that fit `sample` best."""
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_CODE_PAGES, no_match_encoding=None
    )
    readings: dict[str, str] = {}
    for guess in guesses:
        if guess["encoding"] and not example.isascii():
            readings.setdefault(example.decode(guess["encoding"], "replace"), guess["encoding"].lower())
    choices = ", ".join(f'"{name}" gives {quoted(text)}' for text, name in list(readings.items())[:4])
    return f"Save the table as UTF-8, or set `encoding` to the one it has{choices and ': '}{choices}."
