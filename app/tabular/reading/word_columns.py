"""Reading a column of categories or of free text."""

import re
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.tabular.labels import label, match_key, quoted, sort_labels
from app.tabular.missing import IN_ANY_COLUMN
from app.tabular.reading.cells import FEW_VALUES, Cells, Mask, Typed, among

_SENTENCE_LENGTH = 40


def read_words(cells: Cells) -> Typed:
    missing = _missing_words(cells)
    is_text = cells.wanted == "text" or (cells.wanted is None and _is_free_text(cells, ~missing))
    values = _as_text(cells, missing) if is_text else _as_categories(cells, missing)
    return Typed(values, missing_markers=cells.report_missing(missing))


def _missing_words(cells: Cells) -> Mask:
    markers = among(cells.texts, IN_ANY_COLUMN - set(cells.options.keep_values) | {""})
    is_na = markers & among(cells.texts, ["NA"])
    if is_na.any() and _are_two_letter_codes(cells.texts.filter(~markers)):
        markers = markers & ~is_na  # Namibia, or North America
    return markers | cells.declared_missing


def _are_two_letter_codes(texts: pa.Array) -> bool:
    """Mostly, or else with EU among them, as in a list of regions."""
    codes = [text for text in texts[:500].to_pylist() if re.fullmatch("[A-Z]{2}", text)]
    return 2 * len(codes) > len(texts[:500]) or bool(among(texts, ["EU", "EMEA", "APAC"]).any())


def _is_free_text(cells: Cells, present: Mask) -> bool:
    """Categories repeat. Names and ids hardly do, and sentences are long."""
    values, rows = int(present.sum()), int(cells.counts[present].sum())
    if values <= FEW_VALUES:
        return False
    are_sentences = pc.mean(pc.binary_length(cells.texts)).as_py() > _SENTENCE_LENGTH
    return values > (0.3 if are_sentences else 0.9) * rows


def _as_text(cells: Cells, missing: Mask) -> pa.Array:
    return cells.texts.take(pa.array(cells.codes, mask=missing[cells.codes]))


def _as_categories(cells: Cells, missing: Mask) -> pa.Array:
    labels = [label(text) for text in cells.texts.filter(~missing).to_pylist()]
    rows = Counter[str]()
    for name, count in zip(labels, cells.counts[~missing].tolist(), strict=True):
        rows[name] += count
    spelled = _merge_spellings(cells, rows)
    categories = sort_labels(set(spelled.values()))
    positions = {name: code for code, name in enumerate(categories)}
    codes = np.zeros(len(missing), dtype=np.int32)
    codes[~missing] = [positions[spelled[name]] for name in labels]
    indices = pa.array(codes, mask=missing).take(cells.codes)
    return pa.DictionaryArray.from_arrays(indices, pa.array(categories, pa.string()))


def _merge_spellings(cells: Cells, rows: Counter[str]) -> dict[str, str]:
    """Each label's category: the commonest of the labels that match it."""
    keep, groups = set(cells.options.keep_values), defaultdict(list)
    for name, _ in rows.most_common():
        groups[match_key(name)].append(name)
    spelled = {name: name if name in keep else names[0] for names in groups.values() for name in names}
    if merged := [f"{quoted(name)} as {quoted(into)}" for name, into in spelled.items() if name != into]:
        more = f" and {len(merged) - 5:,} more" if len(merged) > 5 else ""
        cells.notice(
            "merged_categories",
            f"Read {', '.join(merged[:5])}{more}, the commonest spelling. `keep_values` keeps one apart.",
        )
    return spelled
