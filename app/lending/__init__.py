"""Lending: a model with a policy decides on loan applications, and every decision is logged.

Each folder builds only on those that are listed before it:

- `policy`: how a version assesses applicants, from the score to the outcome and its reasons.
- `deployments`: named, immutable versions of a model and its policy, and the cutoff table.
- `decisions`: live decisions, and the decision log with its search, export and replay.
- `impact`: the statistics of fairness and of swap sets.
- `segments`: a copy of the decision log by columns, which reports read.
- `retraining`: jobs that make a dataset of the decision log.
- `batches`: jobs that assess a whole dataset into a file.
- `previews`: jobs that compare a candidate version with the active one.
- `reviews`: a person's verdict on a decision.
- `monitoring`: volume, reviews, drift, repayments, realised performance, fairness and challengers.
- `erasure`: the removal of applicants from the decision log, and from all that was made of it.
"""
