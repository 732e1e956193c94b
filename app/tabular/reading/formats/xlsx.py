"""Checks of an xlsx sheet's XML before calamine loads it, since a small sheet can load as gigabytes.

Calamine allocates every position between a sheet's outermost cells, and copies a shared string into each cell
that uses it. Both checks here read a whole sheet only if a cheap bound leaves a doubt.
"""

import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, reduce
from pathlib import PurePosixPath
from typing import IO, NamedTuple
from xml.etree import ElementTree

from app.tabular.reading.content import open_bytes
from app.tabular.reading.options import Limits

_WORKBOOK, _RELATIONS, _STRINGS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/sharedstrings.xml"
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')
_CELL = re.compile(rb"<(?:\w+:)?c[\s>]")
_CELL_ADDRESS = re.compile(rb"""(<(?:\w+:)?c\s(?:[^>]*?\s)??r=["'])([A-Z]{1,3})(\d{1,7})(?=["'])""")
# An atomic group, since in Python 3.11.2 a possessive one runs past a lookahead that fails.
_STRING = re.compile(rb"<(?:\w+:)?si(?:/>|>((?>[^<]*+(?:<(?!/(?:\w+:)?si>)[^<]*+)*)))")
_STRING_USE = re.compile(rb"""\st=["']s["'][^<]*<(?:\w+:)?v>(\d{1,10})<""")
_MIN_CELL_BYTES = len("<c><v>0</v></c>")
_SMALL_SHEET_BYTES = 2**16
_SMALL_AREA = 100_000


class Compacted(NamedTuple):
    """A sheet's XML without its empty rows and columns."""

    xml: bytes
    rows: Sequence[int]
    """The original position of each row that is left, from 0."""
    columns: Sequence[int]


class XlsxArchive:
    """The zip archive of an xlsx workbook, whose XML parts are read directly."""

    def __init__(self, content: memoryview, limits: Limits) -> None:
        self._limits = limits
        self._archive = zipfile.ZipFile(open_bytes(content))
        # Calamine finds a part whatever its case and its kind of slash.
        self._parts = {part.filename.lower().replace("\\", "/"): part for part in self._archive.infolist()}

    def check_shared_strings(self, sheet: str) -> None:
        """Raise a 413 if the sheet's cells hold more text than a file may unpack to."""
        if not (part := self._sheets.get(sheet)):
            return
        sizes = self._string_sizes
        if max(sizes, default=0) * (part.file_size // _MIN_CELL_BYTES) > self._limits.max_unpacked_size:
            uses = Counter(int(use[1]) for use in _STRING_USE.finditer(self._archive.read(part)))
            self._limits.check_unpacked(
                sum(sizes[at] * count for at, count in uses.items() if at < len(sizes))
            )

    def compact(self, sheet: str) -> Compacted | None:
        """Return the sheet without its empty rows and columns, or None if they cost little."""
        if not (part := self._sheets.get(sheet)):
            return None

        def is_dense(last_letters: bytes, last_number: bytes) -> bool:
            width = _column_position(last_letters) + 1
            max_cells = max(_SMALL_AREA, part.file_size // _MIN_CELL_BYTES)
            return width <= self._limits.max_columns and width * int(last_number) <= max_cells

        if part.file_size > _SMALL_SHEET_BYTES:
            with self._archive.open(part) as file:
                corner = _DIMENSION.search(file.read(_SMALL_SHEET_BYTES))
            # Programs that stream their rows declare no size, and leave no stray cells either.
            if not corner or is_dense(corner[1], corner[2]):
                return None
        xml = self._archive.read(part)
        letters, numbers, n_addresses = set(), set(), 0
        for address in _CELL_ADDRESS.finditer(xml):
            letters.add(address[2])
            numbers.add(address[3])
            n_addresses += 1
        if not n_addresses or n_addresses != _CELL.subn(b"", xml)[1]:
            return None  # a cell without an address follows its neighbour, and can't be moved
        columns, rows = sorted(letters, key=_column_position), sorted(numbers, key=int)
        if is_dense(columns[-1], rows[-1]):
            return None
        new_letters = {old: _column_letters(position) for position, old in enumerate(columns)}
        new_numbers = {old: b"%d" % number for number, old in enumerate(rows, 1)}
        xml = _CELL_ADDRESS.sub(lambda old: old[1] + new_letters[old[2]] + new_numbers[old[3]], xml)
        return Compacted(xml, [int(row) - 1 for row in rows], list(map(_column_position, columns)))

    def write_with(self, sheet: str, xml: bytes, file: IO[bytes]) -> None:
        """Write a workbook in which the sheet has this XML, and the other sheets are left out."""
        with zipfile.ZipFile(file, "w") as copy:
            copy.writestr(self._sheets[sheet].filename, xml)
            for name, part in self._parts.items():
                if part not in self._sheets.values() and name.endswith((".xml", ".rels")):
                    copy.writestr(part.filename, self._archive.read(part))

    @cached_property
    def _sheets(self) -> dict[str, zipfile.ZipInfo]:
        """The part of each sheet, by the sheet's name. It is empty for xlsb and ods."""
        if not {_WORKBOOK, _RELATIONS} <= self._parts.keys():
            return {}
        workbook, relations = (
            ElementTree.fromstring(self._archive.read(self._parts[name])) for name in (_WORKBOOK, _RELATIONS)
        )
        targets = {relation.get("Id"): relation.get("Target", "").lower() for relation in relations}
        sheets = {}
        for sheet in workbook.iterfind(".//{*}sheet"):
            target = next((targets.get(value, "") for key, value in sheet.items() if key.endswith("}id")), "")
            path = target if target.startswith("xl/") else str(PurePosixPath("xl", target)).lstrip("/")
            if part := self._parts.get(path):
                sheets[sheet.get("name", "")] = part
        return sheets

    @cached_property
    def _string_sizes(self) -> list[int]:
        """The bytes of each shared string, with any markup that sets parts of it in other fonts."""
        if _STRINGS not in self._parts:
            return []
        strings = _STRING.finditer(self._archive.read(self._parts[_STRINGS]))
        return [max(0, end - start - len("<t></t>")) for start, end in (each.span(1) for each in strings)]


def _column_position(letters: bytes) -> int:
    """Return 0 for A, and 26 for AA."""
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0) - 1


def _column_letters(position: int) -> bytes:
    rest, last = divmod(position, 26)
    return (_column_letters(rest - 1) if rest else b"") + bytes([ord("A") + last])
