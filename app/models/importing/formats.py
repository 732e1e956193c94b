"""Tell a file's format by its content, and read it."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import numpy as np

from app.engine.tree.validation import InvalidTrees
from app.models.importing.parsers.documents import decode_json, decode_ubjson
from app.models.importing.parsers.lightgbm_text import parse_lightgbm
from app.models.importing.parsers.tree_list import parse_tree_list
from app.models.importing.parsers.xgboost_json import parse_xgboost
from app.models.importing.schemas import ImportOptions
from app.models.importing.source import SourceModel, refusal
from app.settings import Settings

_HOW_TO_SAVE = (
    "Send the file that LightGBM's or XGBoost's `save_model` writes (for XGBoost, "
    'as "model.json" or "model.ubj"), '
    "a list of trees, or Leafpath's own export."
)
_OTHER_FORMATS = {
    rb"\x80[\x02-\x05]": "a pickle, which Leafpath never loads, since it could run any code",
    rb"\x1f\x8b|\x78[\x01\x5e\x9c\xda]|BZh|\xfd7zXZ": "compressed",
    rb"booster\[0\]|0:\[": "XGBoost's text dump, which lacks the objective and the base score",
    rb"binf|.{100,200}gbtree": "in XGBoost's old binary format",
    rb"leafpath model ": "a model's file from Leafpath's storage, which lacks its details",
    rb"\s*\Z": "empty",
}
# What Python, numpy, pydantic and zipfile raise for a field that is absent, or is not of the expected type.
_WRONG_FIELD = (
    *(ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError),
    *(BadZipFile, EOFError, SyntaxError, TokenError, struct.error),
)


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turn any sign of a damaged file into a 422.

    The parsers take each field as they expect it, and leave the rest to this and to `validate_ensemble`.
    """
    try:
        with np.errstate(all="ignore"):
            yield
    except InvalidTrees as error:
        raise refusal(f"The file is not a valid model. {error}") from None
    except KeyError as error:
        raise refusal(f"The file is not a valid model. It lacks {str(error)[:100]}.") from None
    except _WRONG_FIELD:
        raise refusal(
            "The file is not a valid model. It is damaged, or a field has the wrong type."
        ) from None


def is_archive(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04")


def parse_source(content: bytes, options: ImportOptions, settings: Settings) -> SourceModel:
    """Return the model in another library's file."""
    if re.match(rb"(\xef\xbb\xbf)?\s*tree\r?\n", content):
        return parse_lightgbm(content, options, settings)
    if re.match(rb"\{[iUIlL$#]", content):
        return _parse_document(decode_ubjson(content, settings), options, settings)
    if re.match(rb"(\xef\xbb\xbf)?\s*[{[]", content):
        return _parse_document(decode_json(content, settings), options, settings)
    found = (what for start, what in _OTHER_FORMATS.items() if re.match(start, content, re.DOTALL))
    raise refusal(f"The file is {next(found, 'in no format that Leafpath can import')}. {_HOW_TO_SAVE}")


def _parse_document(document: Any, options: ImportOptions, settings: Settings) -> SourceModel:
    fields = document if isinstance(document, dict) else {}
    if "learner" in fields:
        return parse_xgboost(fields, options, settings)
    if "trees" in fields:
        return parse_tree_list(fields, options, settings)
    is_dump = "tree_info" in fields or (isinstance(document, list) and "nodeid" in str(document[:1])[:50])
    what = "the output of `dump_model`" if is_dump else "JSON, but not a model that Leafpath can import"
    raise refusal(f"The file is {what}. {_HOW_TO_SAVE}")
