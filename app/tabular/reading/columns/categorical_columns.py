"""Reading of a categorical or free-text column."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tabular.reading.columns.cells import FEW_VALUES, Cells, Mask, TypedColumn, is_in, replace_texts
from app.tabular.values.labels import label, label_order, match_key, quoted, written_label, zeros_matter
from app.tabular.values.missing import IN_ANY_COLUMN

_SENTENCE_LENGTH = 40


def read_text_or_categories(cells: Cells) -> TypedColumn:
    """Read the cells as free text if they hardly repeat, and otherwise as categories."""
    missing = _missing_words(cells)
    is_text = cells.requested_type == "text" or (
        cells.requested_type is None and _is_free_text(cells, ~missing)
    )
    values = _as_text(cells, missing) if is_text else _as_categories(cells, missing)
    n_distinct = int((~missing).sum()) if is_text and cells.were_tidy else 0
    return TypedColumn(values, missing_markers=cells.report_missing(missing), n_distinct=n_distinct)


def _missing_words(cells: Cells) -> Mask:
    """Return a mask of the texts that mark a missing value."""
    markers = is_in(cells.texts, IN_ANY_COLUMN - set(cells.options.keep_values) | {""})
    is_na = markers & is_in(cells.texts, ["NA"])
    if is_na.any() and _are_two_letter_codes(cells.texts.filter(~markers)):
        markers = markers & ~is_na  # Namibia, or North America
    return markers | cells.declared_missing


def _are_two_letter_codes(texts: pa.Array) -> bool:
    """Return whether most texts are two capitals, or one is a region such as EU."""
    codes = [text for text in texts[:500].to_pylist() if re.fullmatch("[A-Z]{2}", text)]
    return 2 * len(codes) > len(texts[:500]) or bool(is_in(texts, ["EU", "EMEA", "APAC"]).any())


def _is_free_text(cells: Cells, present: Mask) -> bool:
    """Return whether the values repeat too little to be categories. Sentences may repeat more."""
    values, rows = int(present.sum()), int(cells.counts.sum(where=present))
    if values <= FEW_VALUES:
        return False
    are_sentences = pc.mean(pc.binary_length(cells.texts)).as_py() > _SENTENCE_LENGTH
    return values > (0.3 if are_sentences else 0.9) * rows


def _as_text(cells: Cells, missing: Mask) -> pa.Array:
    if cells.are_distinct and not missing.any():
        return cells.texts
    return cells.texts.take(pa.array(cells.codes, mask=missing[cells.codes]))


def _as_categories(cells: Cells, missing: Mask) -> pa.Array:
    labels = _labels(cells, cells.texts.filter(~missing)).dictionary_encode()
    rows = np.bincount(np.asarray(labels.indices), cells.counts[~missing])
    category_of = _merge_spellings(cells, labels.dictionary, np.argsort(-rows, kind="stable"))
    used = np.flatnonzero(np.bincount(category_of))
    used = used[label_order(labels.dictionary.take(used))]
    code_of = np.zeros(len(category_of), dtype=np.int32)
    code_of[used] = np.arange(len(used))
    codes = np.zeros(len(missing), dtype=np.int32)
    codes[~missing] = code_of[category_of][labels.indices]
    categories = labels.dictionary.take(used).cast(pa.string())
    return pa.DictionaryArray.from_arrays(
        pa.array(codes, mask=missing).take(cells.codes), categories, safe=False
    )


def _labels(cells: Cells, texts: pa.Array) -> pa.Array:
    """Return each text's label. 1.10 stays as it is, and 1.0 is 1 unless it is kept or among such codes."""
    may_change = ~np.asarray(pc.ascii_is_printable(texts)) | is_in(texts, ["true", "false"], any_case=True)
    labels = replace_texts(texts, may_change, written_label)
    is_whole = np.asarray(pc.ends_with(labels, "0"))
    is_whole[is_whole] = pc.match_substring_regex(labels.filter(is_whole), r"\.0+$")
    is_whole &= ~is_in(labels, cells.options.keep_values)
    if not is_whole.any() or zeros_matter(labels.filter(pc.match_substring(labels, ".")).to_pylist()):
        return labels
    return replace_texts(labels, is_whole, label)


def _match_keys(labels: pa.Array) -> pa.Array:
    """Return the `match_key` of each label. For most, that is the label in lower case."""
    is_plain = pc.and_not(pc.ascii_is_printable(labels), pc.match_substring_regex(labels, r"^.$|  |\.$"))
    lowered = pc.if_else(is_plain, pc.ascii_lower(labels), labels)
    return replace_texts(lowered, ~np.asarray(is_plain), match_key)


def _merge_spellings(cells: Cells, labels: pa.Array, commonest_first: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the index of each label's category, which is the most frequent of the labels that match it."""
    keys = _match_keys(labels)
    commonest = commonest_first[np.asarray(pc.index_in(keys, keys.take(commonest_first)))]
    category_of = np.where(is_in(labels, cells.options.keep_values), np.arange(len(labels)), commonest)
    if len(merged := commonest_first[category_of[commonest_first] != commonest_first]):
        examples = (
            f"{quoted(labels[at].as_py())} as {quoted(labels[category_of[at]].as_py())}" for at in merged[:5]
        )
        more = f" and {len(merged) - 5:,} more" if len(merged) > 5 else ""
        cells.notice(
            "merged_categories",
            f"Read {', '.join(examples)}{more}, the commonest spelling. `keep_values` keeps one apart.",
        )
    return category_of
