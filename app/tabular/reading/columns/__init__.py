"""The conversion of a grid's columns of text into typed columns.

- `type_detection.py` is the entry point, and chooses each column's type.
- `number_columns.py`, `date_columns.py` and `categorical_columns.py` each parse one kind of column.
- `cells.py` is their input and output. `distinct_texts.py` finds its distinct texts.
- `decimal_codes.py` tells codes such as 1.10 from numbers.
"""
