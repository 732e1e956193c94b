"""The columns of a file of batch decisions."""

from collections.abc import Sequence

import pyarrow as pa

from app.engine.control import Control
from app.errors import InvalidInput
from app.lending.decisions.decision import assessment_notices
from app.lending.policy.assessment import Assessment
from app.lending.policy.outcomes import to_points
from app.lending.policy.reasons import MAX_REASONS
from app.lending.policy.schemas import Grade
from app.lending.policy.sides import Results
from app.schemas import Json
from app.tabular.values.labels import label

_REASON_COLUMNS = [(f"reason_{rank}_code", f"reason_{rank}_text") for rank in range(1, MAX_REASONS + 1)]


def decision_columns(results: Results, control: Control) -> dict[str, pa.Array]:
    """Return the columns for some assessed rows. A row that a live request would refuse has only `error`."""
    config, decided = results.champion.batch.assessor.config, results.decided()
    term_types = _term_types(config.grades)
    reasons = results.reasons(
        [row for row, each in enumerate(decided) if isinstance(each, Assessment)], control
    )
    batches = [side.batch for side in (results.champion, results.challenger) if side]
    notices_by_side = [each.assessor.model.usual_inputs.notices(each.applicants) for each in batches]
    lines = []
    for row, (each, by_challenger) in enumerate(zip(decided, results.by_challenger, strict=True)):
        if isinstance(each, InvalidInput):
            lines.append({"error": each.detail})
            continue
        value_notices = notices_by_side[by_challenger]
        notices = [*value_notices.get(row, ()), *assessment_notices(each, has_reasons=bool(reasons[row]))]
        line: Json = {
            "outcome": each.outcome,
            "model_outcome": each.model_outcome,
            "probability": each.probability,
            "raw_probability": each.raw_probability,
            "score": to_points(config.points, each.probability),
            "grade": each.grade and each.grade.name,
            "decided_by": "challenger" if by_challenger else "champion",
            "rules": " | ".join(each.rules) or None,
            "notices": " ".join(map(str, notices)) or None,
        }
        for name, value in (each.terms or {}).items():
            is_text = term_types[name] == pa.string() and not isinstance(value, str)
            line[f"terms_{name}"] = label(value) if is_text and value is not None else value
        for (code, text), reason in zip(_REASON_COLUMNS, reasons[row], strict=False):
            line[code], line[text] = reason["code"], reason["text"]
        lines.append(line)
    types = {
        **dict.fromkeys(["outcome", "model_outcome"], pa.string()),
        **dict.fromkeys(["probability", "raw_probability", "score"], pa.float64()),
        "grade": pa.string(),
        **{f"terms_{name}": kind for name, kind in term_types.items()},
        "rules": pa.string(),
        **{name: pa.string() for pair in _REASON_COLUMNS for name in pair},
        **dict.fromkeys(["notices", "error"], pa.string()),
        **({"decided_by": pa.string()} if results.challenger else {}),
    }
    return {name: pa.array([line.get(name) for line in lines], kind) for name, kind in types.items()}


def _term_types(grades: Sequence[Grade]) -> dict[str, pa.DataType]:
    """Return the type of each term's column: numbers if every grade has a number for it, or else text."""
    types: dict[str, pa.DataType] = {}
    for name, value in (term for grade in grades for term in (grade.terms or {}).items()):
        types.setdefault(name, pa.float64())
        if isinstance(value, str | bool):
            types[name] = pa.string()
    return types
