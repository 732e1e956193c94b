"""A reader for each file format. Each turns a file's bytes into a grid of cells.

- Text: `delimited.py` with `dialect.py` for CSV, and `records.py` for JSON.
- Text encodings: `encoding.py`, with `western.py` to check an assumed Windows-1252.
- Workbooks: `workbook.py`, with `sheets.py` and `xlsx.py`.
- SAS, Stata and SPSS: `statistical.py`, with `variables.py`.
- Parquet: `parquet.py`. It shares `short_floats.py` with the statistical formats.
"""
