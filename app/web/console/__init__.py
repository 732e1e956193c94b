"""The console: server-rendered pages over the same services as the API.

- `routes`: the entry point, the home page and signing in.
- `routing`, `sessions`, `cookies`: the checks before each page, and the session that they look for.
- `pages`: the answers that a page can give: a template, a redirect or a confirmation.
- `forms`: reading a form into the API's own request, and marking its faults.
- `modelling`: the pages of datasets, models and comparisons.
- `lending`: the pages of deployments and their decisions.
- `jobs`, `keys`: the progress of a job, and the pages that manage API keys.
- `applicants`: the form that tries an applicant, and the answer's explanation.
"""
