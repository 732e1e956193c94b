"""Steps that clean a column: fitted on the training rows, and applied to every row that is scored."""
