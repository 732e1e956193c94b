"""Monitoring of a deployment: its volume, its drift, and how its loans were repaid.

- `routes`, `schemas`, `service`: the API, and the assembly of the report.
- `drift`: the population stability of features and scores.
- `repayments`, `performance`: reported loan outcomes, and predicted against observed bad rates.
- `overrides`, `vintages`: those rates by what reviewers did, and by month of origination.
- `fairness`, `challenger`: the reports of `app.lending.impact`, on the decision log.
"""
