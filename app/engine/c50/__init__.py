"""C5.0: trees by gain ratio, rule sets and boosting, after Quinlan (1993, 1996)."""
