"""Conditions, rules and paths as JSON, written straight from the trees."""
