"""Leafpath: decision trees, random forests and gradient boosting over HTTP."""
