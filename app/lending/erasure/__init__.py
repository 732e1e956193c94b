"""Erasure of decisions by id, reference or date.

`service` deletes from the decision log, and has `previews.erasure` remove the same applicants from previews.
"""
