"""How a version assesses applicants.

- `schemas`: a version's configuration, with its cutoffs, points and reason codes.
- `assessment`: `Assessor.assess`, which every decision, trial, replay and preview goes through.
- `calibration`: the choice and the fit of the curve from raw to calibrated probabilities.
- `outcomes`: the rule that gives the outcome, and the conversion to points. A new rule belongs here.
- `risk`, `reasons`: an applicant's Shapley values for the bad class, and the reason codes that they give.

An applicant below the cutoff is still referred if an input is unusual, as found by `app.models.unusual`.
"""
