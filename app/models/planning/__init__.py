"""Planning turns a request to train into a `Plan`, and raises every 422 before a job is queued.

`request` and `params` are the request's schemas, and `plan` resolves a request. It relies on one module for
each subject: `row_filter`, `target`, `features`, `preparation`, `category_order`, `monotone`, `weights`,
`grouping` and `holdout`.
"""
