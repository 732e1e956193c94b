"""Unusual inputs: values that hardly occurred in a model's training rows.

`fitting` learns from the training rows what is usual, and `inputs` finds the unusual values in rows to score.
"""
