"""Statistics of predictions and of tables. None of this code is compiled.

- `metrics`, `curves`, `calibration`: how good scores are, and their mapping to probabilities.
- `significance`, `p_values`: confidence intervals and tests, and the distributions behind them.
- `row_hashes`, `duplicates`, `overlap`: rows that were seen before, within one table or between two.
- `drift`: whether new rows are distributed like the training rows.
"""
