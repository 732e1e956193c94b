"""Tables: files and JSON rows become typed columns, and typed columns become the engine's arrays.

- `reading/` turns an uploaded file into a typed table.
- `table.py` defines that table and stores it. `profile.py` and `identifiers.py` describe its columns.
- `encoding/` turns tables and JSON rows into arrays, and `preparation/` holds the steps that it applies.
- `values/` parses one value. Reading and encoding share it, so that they agree.
- `strings.py` looks at many texts at once, through their bytes.
- `names.py` looks up a column by name, `conditions.py` tests its values, and `writer.py` writes result files.
"""
