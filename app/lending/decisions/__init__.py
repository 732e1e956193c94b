"""Decisions: making them, and the record that keeps them."""
