"""The console: server-rendered pages over the same services as the API.

- `routes`: the entry point, the home page and signing in.
- `routing`, `sessions`: the checks before each page, and session cookies.
- `pages`: the answers that a page can give: a template, a redirect or a confirmation.
- `forms`: reading a form into the API's own request, and marking its faults.
- `modelling`: the pages of datasets, models and comparisons.
- `lending`: the pages of deployments and their decisions.
- `applicants`: the form that tries an applicant, and the answer's explanation.
"""
