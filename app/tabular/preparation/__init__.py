"""Steps that clean a column. They are fitted on the training rows, and applied to every scored row.

- `steps.py` has the steps as a caller asks for them.
- `fitting.py` learns each step from the training rows.
- `operations.py` has the fitted steps, which a model stores and applies.
"""
