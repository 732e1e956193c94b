"""Unpacking a file and telling its format from its content."""

import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from app.errors import InvalidInput
from app.tabular.reading.content import map_blocks, open_bytes
from app.tabular.reading.options import Context, FileFormat

_BLOCK = 2**20
_ZIP = b"PK\x03\x04"
_FORMATS = "CSV, TSV, xlsx, xls, Parquet or JSON Lines"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_DAMAGE = (
    gzip.BadGzipFile,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    RuntimeError,
    ValueError,
)
_NOT_TABLES = {
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "an archive other than gzip or zip",
    rb"\x1f\x8b": "compressed twice",
    rb"(?s:.{257})ustar[\0 ]": "a tar archive",
    rb"SQLite format 3": "a database",
    rb"ARROW1": "an Arrow file",
    rb"\{\\rtf": "a rich text document",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|(html|head|body|table|meta)[\s>][^,;]*<|!--)": "HTML",
    rb"(\xef\xbb\xbf)?\s*<\?xml": "XML",
}
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*((```|//|#).*\n)*((\[\s*)?\{\s*["}]|\[\s*\[)')


def unpack(content: memoryview, context: Context) -> memoryview:
    """The file itself, or the one file inside a gzip or zip archive."""
    start = bytes(content[:4])
    try:
        if start.startswith(b"\x1f\x8b"):
            context.read_as.compression = "gzip"
            with gzip.open(open_bytes(content)) as packed:
                return map_blocks(_blocks(packed, context))
        if start.startswith(_ZIP) and not _is_workbook(content, context):
            context.read_as.compression = "zip"
            with (
                zipfile.ZipFile(open_bytes(content)) as archive,
                archive.open(_only_member(archive)) as member,
            ):
                return map_blocks(_blocks(member, context))
    except _DAMAGE:
        raise _damaged() from None
    return content


def detect_format(content: memoryview, context: Context) -> FileFormat:
    start = bytes(content[:1024])
    if not start:
        raise InvalidInput("The file is empty. Export the table again.")
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    if start.startswith(b"\xd0\xcf\x11\xe0") or (start.startswith(_ZIP) and _is_workbook(content, context)):
        return "workbook"
    for signature, what in _NOT_TABLES.items():
        if re.match(signature, start):
            raise InvalidInput(f"This is {what}, not a table. Save the table as {_FORMATS}.")
    return "json" if _JSON.match(start.replace(b"\0", b"").lstrip(b"\xff\xfe")) else "csv"


def _is_workbook(content: memoryview, context: Context) -> bool:
    try:
        with zipfile.ZipFile(open_bytes(content)) as archive:
            context.limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
            return not _WORKBOOK_PARTS.isdisjoint(archive.namelist())
    except _DAMAGE:
        raise _damaged() from None


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
    if len(names) != 1:
        raise InvalidInput(f"The zip archive holds {len(names)} files. Upload one table, as {_FORMATS}.")
    return names[0]


def _blocks(packed: IO[bytes] | gzip.GzipFile, context: Context) -> Iterator[bytes]:
    while block := packed.read(_BLOCK):
        context.limits.check_unpacked(packed.tell())
        yield block


def _damaged() -> InvalidInput:
    return InvalidInput("The file is damaged, cut short or locked with a password. Save it again.")
