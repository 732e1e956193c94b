"""Conversion of one variable of a SAS, Stata or SPSS file: its dates, value labels and missing codes."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.engine.arrays import FloatArray
from app.tabular.names import name_key
from app.tabular.reading.formats.short_floats import restore_truncated, widen_floats
from app.tabular.reading.options import Context, FileFormat
from app.tabular.table import MILLISECONDS_PER_DAY, ColumnType
from app.tabular.values.labels import label, quoted
from app.tabular.values.missing import is_missing_quantity

# By the name of a display format, the unit in which a date is stored. Times and durations stay numbers.
_SAS_UNITS = {
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM\w*|EURDFDT"
    r"|(E|B|IS)8601(D[TNZX]|LX)": "s",
    r"DATE|DAY|DOWNAME|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|JUL(IAN|DAY)|MON(NAME|TH|YY)|QTRR?|YEAR"
    r"|YYMON|WEEK(DATE|DATX|DAY|[UVW])|WORDDAT[EX]|NLDATE\w*|EURDF\w+|(E|B|IS)8601DA|MINGUO|NENGO": "D",
}
_UNITS: dict[FileFormat, dict[str, str]] = {
    "sas7bdat": _SAS_UNITS,
    "xpt": _SAS_UNITS,
    "spss": {"[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR": "s"},
    "stata": {"%-?T?D.*": "D", "%-?TC(?!H[^YDN]*$).*": "ms", "%-?TW.*": "week", "%-?TM.*": "month"}
    | {"%-?TQ.*": "quarter", "%-?TH.*": "half"},
}
_MILLISECONDS = {"ms": 1, "s": 1000, "D": MILLISECONDS_PER_DAY}
_MONTHS = {"month": 1, "quarter": 3, "half": 6}
_STATA_WEEKS = 52  # the last week of each year takes the days that are left
_NO_ANSWER = re.compile(
    r"\b(missing|refus\w+|unknown|do ?n.?t know|dk|no (answer|response|data|information)"
    r"|not (applicable|available|answered|asked|known|provided|reported|stated)|inapplicable)\b",
    re.IGNORECASE,
)

# In a count of refusals or of missed payments, such words describe a real value: "Never refused".
_COUNTED = re.compile(
    r"\b((no|not|non|none|never|nothing|without)\W+((been|yet|ever|previously|prior)\W+)?(missing|refus\w+)"
    r"|or (more|less|fewer)|once|twice|times|missing (pay|instal)\w+)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Variable:
    """One column of a SAS, Stata or SPSS file, with its metadata."""

    name: str
    values: pa.Array
    """The values are strings or float64, with null for those that the file marks as missing."""
    file_format: FileFormat
    display_format: str
    size: int
    """The number of bytes in which the file stores each value."""
    is_float32: bool
    labels: dict[float | str, str]
    missing_ranges: list[dict[str, float | str]]
    """The codes that SPSS declares missing, each from `lo` to `hi`."""


def read_variable(variable: Variable, context: Context) -> tuple[pa.ChunkedArray, bool]:
    """Return the variable as a column of a grid, and whether its codes were replaced by their labels."""
    _report_missing_codes(variable, context)
    wanted = _wanted_type(variable.name, context)
    is_text = not pa.types.is_floating(variable.values.type)
    if not is_text and (unit := _date_unit(variable)):
        return _as_dates(variable, unit), False
    column = pa.chunked_array([variable.values]) if is_text else _as_numbers(variable)
    # Labels of the missing values .a to .z have letters for codes.
    labels = {code: text for code, text in variable.labels.items() if isinstance(code, str) == is_text}
    if labels and wanted not in ("numeric", "date"):
        codes = column.drop_null().unique()
        labelled = pc.sum(pc.is_in(codes, pa.array(list(labels), codes.type)), min_count=0).as_py()
        if labelled and (wanted or is_text or 2 * labelled > len(codes)):
            advice = "" if is_text else ' For the codes, make the column "numeric" in `types`.'
            context.notice("value_labels", f"Read as the labels of its codes.{advice}", variable.name)
            return _as_labels(column, codes, labels), True
    if is_text:
        return column.fill_null(""), False
    return _without_unanswered(column, labels, variable.name, context), False


def format_name(display_format: str) -> str:
    """Return a display format without its width and decimals: DATE for date9."""
    return display_format.upper().rstrip("0123456789.")


def _wanted_type(name: str, context: Context) -> ColumnType | None:
    types = context.options.types
    return types.get(name) or {name_key(key): kind for key, kind in types.items()}.get(name_key(name))


def _report_missing_codes(variable: Variable, context: Context) -> None:
    if ranges := [
        " to ".join(dict.fromkeys(str(bounds[end]).removesuffix(".0") for end in ("lo", "hi")))
        for bounds in variable.missing_ranges
    ]:
        message = f"Read {', '.join(map(quoted, ranges))} as missing, as the file declares."
        context.notice("missing_values", message, variable.name)


def _as_numbers(variable: Variable) -> pa.ChunkedArray:
    values = variable.values
    if variable.is_float32:
        return widen_floats(pa.chunked_array([values.cast(pa.float32())]))
    if variable.file_format in ("sas7bdat", "xpt") and variable.size < 8:
        numbers, bits = values.to_numpy(zero_copy_only=False), 8 * variable.size
        # The sign and the exponent take 8 bits in a transport file. Otherwise they take 12, and imply one.
        layout = (bits - 8, 4) if variable.file_format == "xpt" else (bits - 11, 1)
        values = pa.array(restore_truncated(numbers, *layout), from_pandas=True)
    return pa.chunked_array([values])


def _date_unit(variable: Variable) -> str | None:
    name = format_name(variable.display_format)
    units = _UNITS[variable.file_format]
    return next((unit for pattern, unit in units.items() if re.fullmatch(pattern, name)), None)


def _as_dates(variable: Variable, unit: str) -> pa.ChunkedArray:
    """Return the dates in ISO form, with "" for missing ones."""
    counts: FloatArray = variable.values.fill_null(0).to_numpy()
    epoch = np.datetime64("1582-10-14" if variable.file_format == "spss" else "1960-01-01")
    if unit in _MILLISECONDS:
        milliseconds = np.rint((np.floor(counts) if unit == "D" else counts) * _MILLISECONDS[unit])
        moments = epoch + np.clip(milliseconds, -1e15, 1e15).astype("timedelta64[ms]")
    else:
        periods = np.floor(np.clip(counts, -1e5, 1e6)).astype(np.int64)
        years, weeks = np.divmod(periods, _STATA_WEEKS)
        months, days = (12 * years, 7 * weeks) if unit == "week" else (periods * _MONTHS[unit], 0 * weeks)
        moments = epoch.astype("datetime64[M]") + months + days.astype("timedelta64[D]")
    dates = pa.array(moments.astype("datetime64[ms]"), mask=np.asarray(variable.values.is_null()))
    return pa.chunked_array([dates.cast(pa.large_string()).fill_null("")])


def _as_labels(column: pa.ChunkedArray, codes: pa.Array, labels: dict[float | str, str]) -> pa.ChunkedArray:
    """Return each code's label, or the code if it has none. A shared label is followed by the code."""
    uses = Counter(labels.values())

    def text(code: float | str) -> str:
        name = labels.get(code, "").strip()
        written = code if isinstance(code, str) else label(code)
        return f"{name} ({written})" if name and uses[labels[code]] > 1 else name or written

    texts = pa.array(list(map(text, codes.to_pylist())), pa.large_string())
    return texts.take(pc.index_in(column, codes)).fill_null("")


def _without_unanswered(
    column: pa.ChunkedArray, labels: dict[float | str, str], name: str, context: Context
) -> pa.ChunkedArray:
    """Return the numbers with null for codes whose label is one such as Refused."""
    unanswered = {
        code: text
        for code, text in labels.items()
        if (_NO_ANSWER.search(text) or (is_missing_quantity(text) and code != 0))
        and not _COUNTED.search(text)
        and text not in context.options.keep_values
    }
    if not unanswered:
        return column
    is_code = pc.is_in(column, pa.array(list(unanswered), pa.float64()))
    if pc.any(is_code).as_py():
        codes = ", ".join(f"{label(code)} ({quoted(text)})" for code, text in list(unanswered.items())[:5])
        message = f"Read {codes} as missing. With its label in `keep_values`, a code stays a number."
        context.notice("missing_values", message, name)
    return pc.if_else(is_code, None, column)
