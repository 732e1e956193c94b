"""The pages of deployments and their decisions.

- `deployments`: the list, a version's policy, switching, deleting, and the history.
- `deploying`: the form that makes a version. `drafts` reads it, and checks it before the switch.
- `previews`, `batches`, `retraining`: the jobs of a deployment, and their results.
- `search`: the decision log, and the queue of referrals.
- `reviews`: one decision, what would change it, and the form that closes it.
- `monitoring`: drift, repayments, overrides, fairness and the challenger.
- `trial`: trying an applicant on a deployment.
- `choices`: what several of these forms offer: a period, and models.
"""

from app.web.console.lending import (
    batches,
    deploying,
    deployments,
    monitoring,
    previews,
    retraining,
    reviews,
    search,
    trial,
)

ROUTERS = [
    pages.router
    for pages in (deployments, deploying, previews, batches, retraining, search, reviews, monitoring, trial)
]
