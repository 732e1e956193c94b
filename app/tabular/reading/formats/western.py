"""A check that text which was decoded as Windows-1252 is spelled as Western languages are.

Nearly any bytes are valid Windows-1252, so a file in another code page decodes without an error, to words
such as Èïîòåêà or w³asne.
"""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

_ACCENTED = "[À-ÖØ-öø-ÿŒœŠšŽž]"
_LETTER = "[a-zÀ-ÖØ-öø-ÿŒœŠšŽž]"
_SIGN = "[¡¢£¥§©±¹¼½¾¿÷®«»°²³´·×•™]"  # noqa: RUF001
_START, _END = r"(?:^|\PL)", r"(?:$|\PL)"

# Each pattern is matched against one word, in any case. The comments show what was meant.
_GARBLED = (
    # Other scripts become rare signs, runs of accented letters, or words without a plain letter.
    "[¤¦¨¯¸¶¬ƒˆ˜‡‚]|(?-i:Ÿ)",  # noqa: RUF001
    f"{_ACCENTED}{{4}}|{_SIGN}{_ACCENTED}{_SIGN}",
    f"^[^a-z0-9]*(?:{_ACCENTED}(?:{_ACCENTED}|{_SIGN}|[ªºµ])|(?:{_SIGN}|[ªºµ]){_ACCENTED})[^a-z0-9]*$",
    r"[¿¢¥§©±¹¼½¾÷®°²³·ªº][¢¥§©±¹¼½¾÷®°²³·ªº]|[¡¢¥§©±¹¼½¾¿ªº][@\[\\^_`{|}~]",
    "^[âãäæçêëìîïðñòõùûüýþœšž]$",
    "(?-i:[a-zà-ÿ][À-ÖØ-ÞŒŠŽ](?:$|[^a-z]))",
    # Signs stand for letters of Central European code pages: własne, Wąs, Łódź, Iaşi.
    f"{_LETTER}[¡£¥§©±¹¼¾¿®³«»„†‰‹›•™]{_LETTER}|{_LETTER}[¡±¹¼¾¿]|[a-ln-z]³",  # noqa: RUF001
    f"[£¥©±¹¼¾®³]{_LETTER}{{3}}|[£¥©±¹¼¾®³]{_ACCENTED}|¿(?-i:[oy][nłw³c])",
    f"[aeiouãâî][ºªµ]|{_START}[ºª]{_LETTER}{{2}}",
    # Western letters stand for others, in places where Western languages don't have them.
    "è[aeiouáéíý]|[aeo]è[^mt\\PL]|[aei]è$|^kè|èk|èn[^ec]|^è[^rvscpx\\PL]",  # č
    f"[ìù]{_LETTER}|[kml]ù|[^e]nù|eò|ò[aeouá]",  # ě, ů, ň
    f"[aeiouáíé]ø(?:e[^r]|[ik])|[aáí]ø$|ø[aouáíé]|[pt]ø[ei]{_LETTER}|[bdk]øe[cdmnstz]{_LETTER}",  # ř
    f"[aeouy]æ[^gknr]|[aeouy]æ$|[icœ]æ{_END}|æ[aou]",  # ć
    f"ñ(?:$|[^aeiouáéíóú])|œ(?:$|[^ui])|ê[bdgkzw]|[zkjw]ê{_LETTER}|[^ru]êp|iê(?:$|[^nmt])",  # ń, ś, ę
    "õ(?:$|[^e]|e[^sm\\PL])|û[^tlrmncs\\PL]|ûc[^h]|[^dro]û$",  # ő, ű
    f"ã[^eiosz\\PL]|ãs{_LETTER}",  # ă
    f"â(?:j|$)|î[^tlnmc]|[b-df-hj-np-tv-xz]ë|{_LETTER}ç[b-df-hj-np-tv-z]",  # ā, ī, ė, ē
    f"{_START}ð|þ{_END}|þ[^aeiouyáéíóúýæöjrv]",  # đ, ş
    "[šžý].*[èìòùøï]|[èìòùøï].*[šžý]|[šž].*[æð]|[æð].*[šž]",
)
# These are garbled too, unless some word of the file has the second pattern.
_GARBLED_UNLESS = {
    "[ðþý]": "[áéíóú]|rð|ður|[aei]ð$",  # Turkish, unless Icelandic
    "[^hmç]ã": "[áçéêíóõú]|ã[oe]",  # Romanian, unless Portuguese
}
# A long list of Western names holds a few that are foreign or mistyped.
_MAX_GARBLED_SHARE = 0.02


def find_garbled_words(columns: Iterable[pa.ChunkedArray]) -> list[str]:
    """Return the first words that no Western language would have, or none if such words are rare."""
    words = _distinct_non_ascii_words(columns)
    foreign = [pattern for pattern, sign in _GARBLED_UNLESS.items() if not len(_matching(words, sign))]
    garbled = _matching(words, "|".join([*_GARBLED, *foreign]))
    return list(garbled[:1000].to_pylist()) if len(garbled) > _MAX_GARBLED_SHARE * len(words) else []


def _matching(words: pa.Array, pattern: str) -> pa.Array:
    return words.filter(pc.match_substring_regex(words, pattern, ignore_case=True))


def _distinct_non_ascii_words(columns: Iterable[pa.ChunkedArray]) -> pa.Array:
    """Return each word once, with all amounts such as £250 as one, so that they don't outnumber the rest."""
    chunks = []
    for column in columns:
        cells = pc.replace_substring_regex(distinct_non_ascii(column), "[0-9][0-9.,]*", "0")
        chunks.append(pc.list_flatten(pc.ascii_split_whitespace(cells.unique())).cast(pa.large_string()))
    return distinct_non_ascii(pa.chunked_array(chunks, pa.large_string()))


def distinct_non_ascii(texts: pa.ChunkedArray) -> pa.Array:
    """Return each text that is not plain ASCII, once."""
    return texts.filter(pc.invert(pc.string_is_ascii(texts))).unique()
