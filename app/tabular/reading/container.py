"""Unpacking of gzip and zip archives, and telling a workbook from other zip files."""

import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from app.errors import InvalidInput
from app.tabular.reading.content import map_blocks, open_bytes
from app.tabular.reading.options import Context, FileFormat
from app.tabular.reading.signatures import detect_format, not_a_table
from app.tabular.values.labels import quoted

_BLOCK_BYTES = 2**20
_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_DOCUMENT_PARTS = {
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
    "Index/Document.iwa": "an Apple Numbers, Pages or Keynote document",
}
_DAMAGE_ERRORS = (
    gzip.BadGzipFile,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    RuntimeError,
    ValueError,
)


class Unpacked(NamedTuple):
    """The bytes and the format of the table in a file."""

    content: memoryview
    format: FileFormat
    catalog: memoryview | None = None
    """The sas7bcat file that was zipped with a SAS data set. It holds the value labels."""


def unpack(content: memoryview, context: Context) -> Unpacked:
    """Return the file itself, or the one table inside a gzip or zip archive."""
    catalog = None
    try:
        if bytes(content[:2]) == b"\x1f\x8b":
            context.read_as.compression = "gzip"
            with gzip.open(open_bytes(content)) as packed:
                content = map_blocks(_blocks(packed, context))
        elif bytes(content[:4]) in _ZIP_SIGNATURES and not _is_workbook(content, context):
            context.read_as.compression = "zip"
            content, catalog = _unzip(content, context)
        if bytes(content[:4]) in _ZIP_SIGNATURES and _is_workbook(content, context):
            return Unpacked(content, "workbook")
    except _DAMAGE_ERRORS:
        raise InvalidInput(
            "The file is damaged, cut short or locked with a password. Save it again."
        ) from None
    return Unpacked(content, detect_format(content), catalog)


def _is_workbook(content: memoryview, context: Context) -> bool:
    """Return whether a zip archive is a workbook. Other office documents are refused."""
    with zipfile.ZipFile(open_bytes(content)) as archive:
        context.limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
        names = set(archive.namelist())
        for part in names & _DOCUMENT_PARTS.keys():
            raise not_a_table(_DOCUMENT_PARTS[part])
        if {"mimetype", "content.xml"} <= names:
            with archive.open("mimetype") as media_type:
                if b"spreadsheet" not in media_type.read(100):
                    raise not_a_table("an OpenDocument text, presentation or drawing")
    return not _WORKBOOK_PARTS.isdisjoint(names)


def _unzip(content: memoryview, context: Context) -> tuple[memoryview, memoryview | None]:
    """Return an archive's one table, and the SAS catalog beside it if there is one."""
    with zipfile.ZipFile(open_bytes(content)) as archive:

        def extract(name: str) -> memoryview:
            with archive.open(name) as member:
                return map_blocks(_blocks(member, context))

        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
        by_suffix = {name.lower().rpartition(".")[2]: name for name in names}
        if len(names) == 2 and by_suffix.keys() == {"sas7bdat", "sas7bcat"}:
            return extract(by_suffix["sas7bdat"]), extract(by_suffix["sas7bcat"])
        if len(names) != 1:
            listed = f", such as {quoted(names[0])}" if names else ""
            raise InvalidInput(f"The zip archive holds {len(names)} files{listed}. Upload one table alone.")
        return extract(names[0]), None


def _blocks(packed: IO[bytes] | gzip.GzipFile, context: Context) -> Iterator[bytes]:
    while block := packed.read(_BLOCK_BYTES):
        context.limits.check_unpacked(packed.tell())
        yield block
