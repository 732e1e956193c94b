"""Unusual inputs: those about which a model has next to no evidence.

`inputs` finds them in rows to score, and `fitting` learns from the training rows what is usual.
"""
