"""Judging a model in depth, and comparing several."""
