"""Previews: jobs that show what a candidate version would change.

- `routes`, `schemas`, `service`, `tables`: starting, reading and deleting previews.
- `job`: the work itself. `comparison` assesses each applicant before and after.
- `report`, `result`: the summary, and the CSV file of all changes.
- `impact`: the summary's swap sets and fairness. `evidence` has the repayments that they rest on.
- `erasure`: the removal of erased applicants from finished previews.
"""
