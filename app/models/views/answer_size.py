"""The limit on the size of one response, which is checked while the response is written."""

from app.errors import TooLarge
from app.settings import PREFIX, Settings


class AnswerSize:
    """A running count of one response's bytes. `remedy` is a clause that says how to ask for less."""

    def __init__(self, settings: Settings, remedy: str) -> None:
        self._limit, self._remedy, self._n_bytes = settings.max_answer_size, remedy, 0

    def check(self, n_bytes: int) -> None:
        """Raise a 413 unless this many more bytes would fit."""
        if self._n_bytes + n_bytes > self._limit:
            raise TooLarge(
                f"The answer would be larger than {self._limit:,} bytes. "
                f"{self._remedy}, or raise {PREFIX}MAX_ANSWER_SIZE."
            )

    def add(self, n_bytes: int) -> None:
        """Count this many more bytes, or raise a 413 if they would not fit."""
        self.check(n_bytes)
        self._n_bytes += n_bytes
