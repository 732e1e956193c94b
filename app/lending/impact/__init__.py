"""Whom a policy approves: by protected group, and against another policy.

These are statistics on arrays, which previews and monitoring share.

- `schemas`: the reports. `rates`: the arrays that they are made of, and a rate with its interval.
- `groups`: from a field's values to groups, with spellings merged and numbers in bands.
- `fairness`: approval rates, impact ratios and error rates by group. `proxies`: what stands in for a group.
- `swap_sets`: who is approved by one policy and not by another, and how those loans fared.
"""
