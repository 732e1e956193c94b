"""The limit on the bytes of one answer, checked while the answer is written."""

from app.errors import TooLarge
from app.settings import PREFIX, Settings


class AnswerSize:
    """Counts the parts of one answer. `remedy` is a clause that tells the caller how to ask for less."""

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
        self.check(n_bytes)
        self._n_bytes += n_bytes
