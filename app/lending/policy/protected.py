"""The names of protected fields, and the names that suggest a sensitive trait."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

Trait = Literal["sex", "race", "religion", "marital status", "nationality"]

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# A short word counts only on its own or with one of these joined to it, so "Essex" and "trace" don't.
_SHORT = (
    r"\b(?:is|co|(?:co)?(?:app|applicant|borrower)|client|cust|customer|person)?(?:{})(?:cd|code|flag)?\b"
)
_TRAITS: dict[Trait, re.Pattern[str]] = {
    "sex": re.compile(
        _SHORT.format("sex|sexe|sexo|sesso|genero|male|female|woman|women")
        + r"|(?<!\ben)gender|geschlecht|pregnan|\bsexual"
    ),
    "race": re.compile(_SHORT.format("race|racial|raza|caste|latino") + r"|ethnic|hispanic|skin ?colou?r"),
    "religion": re.compile(_SHORT.format("creed|muslim|jewish|catholic|hindu") + r"|religio|konfession"),
    "marital status": re.compile(
        r"marital|married|marriage|divorced|widow|familienstand|(?:civil|family|personal) ?status"
        r"|(?:estado|etat) ?civil"
    ),
    "nationality": re.compile(
        r"(?<!inter)nationalit|nacionalidad|staatsangeh|(?<!senior )(?<!senior)citizen(?!s\b)|immigra"
        r"|national ?origin|foreign ?(?:worker|born|national)|\bforeigner|(?:native|birth) ?country"
        r"|country ?(?:of ?)?(?:birth|origin\b)|birth ?place|place ?of ?birth"
    ),
}
# The whole key must match, since the age of an account or of a house is something else.
_OWN_AGE = re.compile(
    r"(?:applicant|borrower|client|customer|person)?"
    r"(?:age(?:(?:in)?years)?|dob|birth(?:date|day|year)|(?:date|year|days)(?:of)?birth)"
)


def field_key(name: str) -> str:
    """Return the letters and digits of a name, in which "Marital Status" and "marital_status" agree."""
    return "".join(filter(str.isalnum, _without_accents(name).casefold())) or name


def name_words(name: str) -> list[str]:
    """Return the words of a name in lower case, whether punctuation, digits or capitals divide them."""
    return [word.lower() for word in _WORDS.findall(_without_accents(name))]


def suggested_traits(name: str) -> list[Trait]:
    """Return the sensitive traits that a field's name suggests."""
    words = " ".join(name_words(name))
    return [trait for trait, pattern in _TRAITS.items() if pattern.search(words)]


def find_protected(name: str, protected: Iterable[str]) -> str | None:
    """Return the protected field that `name` spells, or whose trait it names, as "gender" does for "sex"."""
    meanings = _meanings(name)
    return next((each for each in protected if meanings & _meanings(each)), None)


def _meanings(name: str) -> set[str]:
    key = field_key(name)
    return {"age" if _OWN_AGE.fullmatch(key) else key, *suggested_traits(name)}


def _without_accents(name: str) -> str:
    return "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
