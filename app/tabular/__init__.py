"""Files and JSON rows to typed columns, and typed columns to engine arrays."""
