"""Erasure of decisions by id, reference or date.

`service` deletes from the decision log and its segments, and has `previews.erasure` remove the same
applicants from previews. `copies` names the datasets, models and files that an erasure can't change.
"""
