"""Text measurement and wrapping. No font is available, so widths are those of Arial, rounded up."""

import re
from bisect import bisect_right
from itertools import accumulate
from unicodedata import combining, east_asian_width

SIZE = 12
LINE_HEIGHT = 16

_NO_BREAK = "\N{NO-BREAK SPACE}"
_EMS = {
    **dict.fromkeys(map(chr, range(128)), 0.59),
    **dict.fromkeys("ABCDEFGHKNOPQRSUVXYZ&w", 0.78),
    **dict.fromkeys(" !'(),-./:;I[\\]fijlt|" + _NO_BREAK, 0.33),
    **dict.fromkeys('r{}"*·', 0.42),
    **dict.fromkeys("%@MWm…", 1.0),
}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Replace the control characters that XML can't hold."""
    return _UNPRINTABLE.sub(lambda found: " " if found[0] in "\t\r\n" else "\ufffd", text)


def text_width(text: str, size: float = SIZE) -> float:
    return size * sum(map(_ems, text))


def shorten(text: str, width: float, size: float = SIZE) -> str:
    """Fit the text into `width` by cutting out its middle, since long names often differ at their end."""
    if _fitting(text, width, size) == len(text):
        return text
    head = text[: _fitting(text, (width - size) * 0.65, size)]
    tail = text[len(text) - _fitting(text[::-1], width - size - text_width(head, size), size) :]
    return f"{head.rstrip()}…{tail.lstrip()}"


def wrap(text: str, width: float, size: float = SIZE) -> list[str]:
    """Break the text into lines that fit `width`, at spaces where possible."""
    lines = []
    while (end := max(_fitting(text, width, size), 1)) < len(text):
        space = text.rfind(" ", 1, end + 1)
        end = space if space > 0 else end
        lines.append(text[:end])
        text = text[end:].lstrip(" ")
    return [line.replace(_NO_BREAK, " ") for line in [*lines, text] if line]


def unbroken(phrase: str) -> str:
    """Return the phrase with no-break spaces, so that `wrap` keeps it on one line if it can."""
    return phrase.replace(" ", _NO_BREAK)


def _fitting(text: str, width: float, size: float) -> int:
    """Return how many of the text's first characters fit into `width`."""
    return bisect_right(list(accumulate(map(_ems, text[: int(width) + 1]))), width / size + 1e-9)


def _ems(character: str) -> float:
    if character in _EMS:
        return _EMS[character]
    if combining(character):
        return 0.0
    return 1.25 if character > "\uffff" else 1.05 if east_asian_width(character) in "WF" else 0.85
