"""The console: server-rendered pages over the same services as the API.

- `routes`: the entry point, the home page and signing in.
- `routing`, `sessions`, `forms`: the checks before each page, session cookies, and form parsing.
- `datasets`, `training`, `models`, `comparisons`, `deployments`: the pages of each resource.
- `applicants`: the forms that try an applicant on a model or a deployment.
"""
