"""From an uploaded file to a typed table. `reader.py` runs the stages in order."""
