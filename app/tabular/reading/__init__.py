"""The reading of an uploaded file into a typed table. `reader.py` runs these stages in order.

1. `content.py` maps the file, `container.py` unpacks it, and `signatures.py` detects its format.
2. `formats/` splits it into the cells of a `grid.py`.
3. `layout.py` finds the table in the grid, using `sample.py`, `header.py` and `extra_rows.py`.
4. `columns/` detects each column's type, and parses its values.

`options.py` has the options, limits and notices that all stages share. `spool.py` keeps a large file's
columns on disk.
"""
