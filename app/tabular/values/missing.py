"""The words that stand for a missing value."""

SPREADSHEET_ERRORS = frozenset(
    {
        *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"),
        *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!"),
        *("#N/D", "#¡DIV/0!", "#¡VALOR!"),
    }
)

# Matched letter for letter, since Nan and Null are also names.
IN_ANY_COLUMN = SPREADSHEET_ERRORS | {
    *("", "?", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "(null)", "\\N")
}

# Among words these are categories like any other. Matched in any case.
AMONG_QUANTITIES = frozenset(
    {
        *(marker.lower() for marker in IN_ANY_COLUMN),
        *("none", "nil", "missing", "unknown", "blank", "(blank)", "n.a.", "n.a", "n/d", "k.a.", "-nan"),
        *(".", "..", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"),
        *("0000-00-00", "0000-00-00 00:00:00", "00.00.0000", "00/00/0000"),
    }
)


def is_missing_word(text: str) -> bool:
    """Whether tidy `text` means "missing" in a column of categories or text."""
    return text in IN_ANY_COLUMN


def is_missing_quantity(text: str) -> bool:
    """Whether tidy `text` means "missing" in a column of numbers or dates."""
    return text.lower() in AMONG_QUANTITIES
