"""Terminal output. Results go to standard output, and everything else to standard error."""

import sys


def printable(text: str) -> str:
    """Return the text with its control characters escaped, so that they can't affect the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_message(message: str) -> None:
    """Print a message on standard error."""
    print(printable(message), file=sys.stderr)
