"""Recognition of id columns, including ids that repeat, from a column's name and its number of values."""

import re
from enum import IntEnum

# Each of these matches one word of a name, in lower case.
_PERSON = (
    "customer|cust|cliente?|borrower|member|applicant|user|person|debtor|obligor|counterparty|party"
    "|household|holder|cardholder|consumer|subscriber|patient|employee|kunden?|kd|klant|cif"
)
_CONTRACT = (
    "loan|account|acct|acc|application|appl|app|contract|agreement|facility|policy|case|card|claim"
    "|konto|vertrags?|antrags?|kredit|darlehens?|compte|contrat|dossier|cuenta|contrato"
)
_ID = "id|uuid|guid|identifier"
_NUMBER = "no|nr|nbr|num|number|nummer|numero|numéro|número|key|ref|reference"
_MEASURE = "days?|months?|years?|age|count|amount|score|total|of"
# Unrelated rows share these, so an id of one is an ordinary feature.
_CATEGORY = (
    "branch|product|state|region|country|county|city|town|district|zip|postal|pincode|area|store|shop|office"
    "|dealer|merchant|supplier|vendor|manufacturer|model|broker|agent|officer|employer|bank|lender|channel"
    "|campaign|type|status|category|class|segment|group|grade|purpose|industry|sector|occupation|job"
)
_SUBJECT = f"(?:{_PERSON}|{_CONTRACT})"

_WORDS = re.compile(r"[A-Z]+(?![a-zß-ÿ])|[^\W\d_][^\W\d_A-Z]*")
_RUN_TOGETHER = re.compile(f"({_SUBJECT})({_ID}|{_NUMBER})|(id)({_SUBJECT})")
# These match a name's words, joined by spaces.
_SURE_ID = re.compile(rf"\b{_SUBJECT} (?:{_ID})\b|\b(?:{_ID}) {_SUBJECT}$|^(?:{_ID})$")
_ID_OR_COUNT = re.compile(
    rf"\b{_SUBJECT} (?:{_NUMBER})\b|^(?:{_NUMBER}) {_SUBJECT}$|^(?:{_PERSON})(?: code| name)?$"
)
_TEXT_ID_OR_CATEGORY = re.compile(rf"^(?:{_CONTRACT})(?: code)?$")
_NATIONAL_ID = re.compile(
    rf"^(?:(?:{_PERSON}) )?(?:ssn|social security|national insurance|nino|passport|cpf|dni|nif|pesel|bsn"
    rf"|aadhaar)(?: (?:{_NUMBER}))?$"
)
_CONTACT = re.compile(rf"\b(?:e ?mail(?: address)?|iban|(?:phone|telephone|mobile) (?:{_NUMBER}))$")

# A column with fewer values is a set of categories, whatever its name.
_MIN_DISTINCT = 10
# A name that need not be an id's takes more values. One that could be a category's also takes few repeats.
_MIN_DISTINCT_IF_UNSURE, _MAX_ROWS_PER_VALUE_IF_UNSURE = 30, 10


class Subject(IntEnum):
    """What an id identifies. A higher member covers more related rows: a person has several contracts."""

    UNKNOWN = 1
    CONTRACT = 2
    PERSON = 3


def id_subject(
    name: str, n_distinct: int, n_values: int, *, is_text: bool, could_be_count: bool
) -> Subject | None:
    """Return what a column of whole numbers or text identifies, or None if its name is not an id's."""
    words = _words(name)
    if n_distinct < _MIN_DISTINCT or _has_word(words, _MEASURE):
        return None
    phrase, has_many = " ".join(words), n_distinct >= _MIN_DISTINCT_IF_UNSURE
    if _SURE_ID.search(phrase) or (has_many and not could_be_count and _ID_OR_COUNT.search(phrase)):
        if _has_word(words, _PERSON):
            return Subject.PERSON
        return Subject.CONTRACT if _has_word(words, _CONTRACT) else Subject.UNKNOWN
    is_varied = has_many and n_values <= _MAX_ROWS_PER_VALUE_IF_UNSURE * n_distinct
    if is_varied and not could_be_count and _NATIONAL_ID.search(phrase):
        return Subject.PERSON
    may_be_id = (
        _has_word(words, _ID)
        or (is_text and _TEXT_ID_OR_CATEGORY.search(phrase))
        or (not could_be_count and _CONTACT.search(phrase))
    )
    return Subject.UNKNOWN if may_be_id and is_varied and not _has_word(words, _CATEGORY) else None


def _words(name: str) -> list[str]:
    """Return the words of a name such as `LoanNr_ChkDgt` or `Kundennummer`, in lower case."""
    words: list[str] = []
    for word in map(str.lower, _WORDS.findall(name)):
        parts = _RUN_TOGETHER.fullmatch(word)
        words += filter(None, parts.groups()) if parts else [word]
    return words


def _has_word(words: list[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)
