"""The pages of deployments and their decisions.

- `deployments`: deployments, their decisions and their drift.
- `trial`: trying an applicant on a deployment.
"""

from app.web.console.lending import deployments, trial

ROUTERS = [pages.router for pages in (deployments, trial)]
