"""The rules for one value, which are the same for a cell of an uploaded file and for a JSON field.

- `numbers.py`, `dates.py` and `labels.py` parse numbers, dates and categories.
- `missing.py` lists the words that mean missing, and `special_codes.py` finds values such as 99999999.
- `column_format.py` records how a column was written, and parses later values the same way.
"""
