"""Detection of a file's format from its first bytes, including the formats that are refused by name."""

import re

from app.errors import InvalidInput
from app.tabular.reading.options import FileFormat

_SAVE = "Save the table as CSV, xlsx or Parquet, and upload that."
_UNPACK = "Unpack it, and upload the table inside."
_SAS = rb"\0{12}\xc2\xea\x81"

_BINARY_FORMATS: dict[bytes, FileFormat] = {
    rb"PAR1\x15": "parquet",
    rb"\xd0\xcf\x11\xe0": "workbook",
    _SAS + rb"\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}LIB(RARY|V8)": "xpt",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01[\0\x01]": "stata",
    rb"\$FL[23]@\(#\)": "spss",
}
_ARCHIVES = {
    rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "an archive other than gzip or zip",
    rb"\x1f\x8b|PK\x03\x04": "an archive inside an archive",
    rb"(?s:.{257})ustar[\0 ]": "a tar archive",
}
_OTHER_BINARY = {
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|(?s:RIFF....WEBP|BM....\0{4})": "a picture",
    rb"SQLite format 3": "a SQLite database",
    rb"(?s:.{4})Standard (Jet|ACE) DB": "an Access database",
    rb"ARROW1|FEA1\0": "an Arrow (Feather) file",
    rb"PARE[^ -~]": "an encrypted Parquet file",
    rb"ORC[\0-\x08\x0b-\x1f]|ORC\n[\0-\x08]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"RD[XAB][23]\n|[XB]\n\0\0\0[\x02\x03]": "an R data file (RData or RDS)",
    rb"\x80[\x04\x05]\x95|\x80[\x02\x03][c}\]]": "a Python pickle",
    rb"\x93NUMPY": "a NumPy array file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"\x89HDF": "an HDF5 file",
    _SAS + rb"\x63": "a SAS catalog of formats",
    rb"\*\*COMPRESSED\*\* ": "a SAS file from PROC CPORT",
    rb"(?s:.{0,200})ASCII SPSS PORT FILE": "an SPSS portable file",
    rb"(?s:.{8})ENCRYPTEDSAV": "an encrypted SPSS file",
}
_OTHER_TEXT = {
    rb"\{\\rtf": "a rich text document",
    rb"(?i)\s*<(!doctype html|(html|head|body|table|meta)[\s>][^,;]*<|!--)": "HTML",
    rb"\s*<\?xml|\s*<[\w:]+( [^<>]*)?>\s*<\w": "XML",
    rb"(?i)(?:\s*+%[^\n]*+)*+\s*+@relation\s": "a Weka ARFF file",
    rb"(?i)(?:\s*+(?:--|/\*)[^\n]*+)*+\s*+(?:(?:create|drop) table|insert into) [^,\n]*[(;]": "an SQL script",
}
_JSON_ROWS = re.compile(rb'\s*((```|//|#).*\n)*((\[\s*)?\{\s*["}]|\[\s*\[)')
_JSON_VALUES = re.compile(rb'\s*\[\s*(\]\s*$|("[^"\n]*"|[-0-9.]+|true|false|null)\s*(,|\]\s*$))')
_HEAD_BYTES = 2**16  # an ARFF file may start with pages of comments


def detect_format(content: memoryview) -> FileFormat:
    """Return the format of a file that is no archive. Any text that is not recognised counts as CSV."""
    start = bytes(content[:_HEAD_BYTES])
    if not start:
        raise InvalidInput("The file is empty. Export the table again.")
    for signature, file_format in _BINARY_FORMATS.items():
        if re.match(signature, start):
            return file_format
    text = start.replace(b"\0", b"").lstrip(b"\xff\xfe\xef\xbb\xbf")  # ASCII, from any Unicode encoding
    for formats, head, remedy in (
        (_ARCHIVES, start, _UNPACK),
        (_OTHER_BINARY, start, _SAVE),
        (_OTHER_TEXT, text, _SAVE),
    ):
        for signature, what in formats.items():
            if re.match(signature, head):
                raise not_a_table(what, remedy)
    is_list = _JSON_VALUES.match(text[:1024]) and bytes(content[-64:]).rstrip(b"\0 \r\n").endswith(b"]")
    return "json" if is_list or _JSON_ROWS.match(text[:1024]) else "csv"


def not_a_table(what: str, remedy: str = _SAVE) -> InvalidInput:
    """Return a 422 that names an unsupported kind of file."""
    return InvalidInput(f"This is {what}, not a table that Leafpath reads. {remedy}")
