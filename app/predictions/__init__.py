"""Predictions, with the paths that led to them."""
