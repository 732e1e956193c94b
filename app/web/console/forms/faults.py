"""The place and the wording of each fault on a page."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from app.errors import Fault, InvalidInput, Problem, TooLarge
from app.web.formatting import ALGORITHMS

_QUOTED_NAME = re.compile(r"`([^`]+)`")
_REWORDINGS = [
    (re.compile(pattern), wording)
    for pattern, wording in (
        (r"^In `[\w.]+`: |^'.*' in `vary`: ", ""),
        *((rf'"{name}"|(?:^|(?<=\. )){name}(?= )', f"“{label}”") for name, label in ALGORITHMS.items()),
        (r" GET /v1/\S+ lists them\.| Wait for it with GET /v1/\S+", ""),
        (r", or (give )?`values`\.$", "."),
        (r"`group_column` to false", "`group_column` to “No column”"),
        (r"Send a finite number, or null for a missing value\.", "Type a number."),
        (r"Send a date such as (\S+), or null for a missing value\.", r"Type a date, such as \1."),
        (r"with null where", "with a blank where"),
        (r"Train the model without `rules`", "Train it as trees, and not as a rule set"),
        (r"^`near_cutoff`(.*)use \"average\"", r"This\1compare with the average applicant"),
        (r"`counter_offers` varies", "the counter-offers vary"),
        (r"in `exclude`", "left out"),
        (r"The operator `\S+` needs", "This test needs"),
        (r"greater than or equal to 0\.0{8,}1", "above 0"),
        (r"^Field required\.|^Input should be a valid (string|list)\.", "Fill this in."),
        (r"^Input should be '.*", "Choose one."),
        (r"^Input should be a valid integer.*", "Type a whole number."),
        (r"^Input should be a valid number.*", "Type a number."),
        (r"^Input should be a valid date.*", "Type a date, such as 2024-01-31."),
        (r"greater than or equal to", "at least"),
        (r"less than or equal to", "at most"),
        (r"^(Input|String|Value) should", "This must"),
        (r"^(?:List|Dictionary) should have (at \w+ \d+) items? after validation", r"Give \1"),
    )
]


class Marks:
    """The faults of a page's controls.

    A page with a problem is rendered twice. The first time, each control only gives its label to `register`.
    Then `place` knows which controls there are, and what they are called.
    """

    def __init__(self) -> None:
        self.labels: dict[str, str] = {}
        self.placed: dict[str, list[str]] = defaultdict(list)
        self.unplaced: list[str] = []

    def register(self, key: str, label: str) -> list[str]:
        """Note that the page has this control or group, and return its faults."""
        self.labels[key] = label
        return self.placed.get(key, [])

    def place(self, problem: Problem, key_of_path: Mapping[str, str]) -> None:
        """Give each of the problem's faults to the control that is nearest to its field."""
        is_about_input = isinstance(problem, InvalidInput | TooLarge)
        for fault in problem.errors or [Fault(None, None, problem.detail)]:
            candidates = self._candidates(fault, key_of_path) if is_about_input else ()
            key = next((each for each in candidates if each in self.labels), None)
            message = self._reword(fault.message, key or "", key_of_path)
            if key is None:
                is_named = not fault.field or fault.field in message
                self.unplaced.append(message if is_named else f"{fault.field}: {message}")
            elif message not in self.placed[key]:
                self.placed[key].append(message)
        if self.unplaced and not self.placed and len(problem.errors) != 1:
            self.unplaced = [self._reword(problem.detail, "", key_of_path)]

    def _candidates(self, fault: Fault, key_of_path: Mapping[str, str]) -> Iterator[str]:
        """Yield the keys that could show a fault, the most exact first."""
        path = fault.field or ""
        for name in _QUOTED_NAME.findall(fault.message):  # a fault of a whole object names its fields
            inner = f"{path}.{name}" if path else name
            yield key_of_path.get(inner, inner)
        while path:
            key = key_of_path.get(path, path)
            yield key
            # A mapping's entry has no control of its own, and its row stands for it.
            if key.endswith(".value"):
                yield key.removesuffix(".value")
            yield from (each for each in self.labels if each.startswith(f"{key}."))
            path = path.rpartition(".")[0]
        yield key_of_path.get("", "")

    def _reword(self, message: str, key: str, key_of_path: Mapping[str, str]) -> str:
        """Return a message with the form's labels in place of the API's names, in plain words."""

        def label(found: re.Match[str]) -> str:
            name = found[1]
            nearby = (f"{key}.{name}", f"{key.rpartition('.')[0]}.{name}", key_of_path.get(name, name))
            if near := next((each for each in nearby if each in self.labels), None):
                return f"“{self.labels[near]}”"
            # The control may be in each row of a list, or elsewhere in the form.
            elsewhere = {text for each, text in self.labels.items() if each.endswith(f".{name}")}
            return f"“{elsewhere.pop()}”" if len(elsewhere) == 1 else found[0]

        for pattern, wording in _REWORDINGS:
            message = pattern.sub(wording, message)
        return _QUOTED_NAME.sub(label, message)
