"""The words that stand for a missing value. A "quantity" here is a number or a date."""

SPREADSHEET_ERRORS = frozenset(
    {
        *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"),
        *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!"),
        *("#N/D", "#¡DIV/0!", "#¡VALOR!"),
    }
)

# These are case-sensitive, since Nan and Null are also names.
IN_ANY_COLUMN = SPREADSHEET_ERRORS | {
    *("", "?", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "(null)", "\\N")
}

# These apply to numeric and date columns, in any case. Elsewhere the extra ones are ordinary categories.
AMONG_QUANTITIES = frozenset(
    {
        *(marker.lower() for marker in IN_ANY_COLUMN),
        *("none", "nil", "missing", "unknown", "blank", "(blank)", "n.a.", "n.a", "n/d", "k.a.", "-nan"),
        *(".", "..", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"),
        *("0000-00-00", "0000-00-00 00:00:00", "00.00.0000", "00/00/0000"),
    }
)


def is_missing_word(text: str) -> bool:
    """Return whether tidy `text` marks a missing value in a categorical or text column."""
    return text in IN_ANY_COLUMN


def is_missing_quantity(text: str) -> bool:
    """Return whether tidy `text` marks a missing value in a numeric or date column."""
    return text.lower() in AMONG_QUANTITIES
