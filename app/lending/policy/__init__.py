"""How a version assesses applicants.

- `schemas`: a version's configuration, with its cutoffs, rules and reason codes. `report_schemas` has
  its reason report.
- `assessment`: `Assessor.assess`, which every decision, dry run, batch, replay and preview goes through.
- `calibration`: the choice and the fit of the curve from raw to calibrated probabilities.
- `outcomes`: the rule that gives the outcome, the grade, and the conversion to points.
- `inputs`, `rules`: the fields that a version checks, and its knock-out and referral rules on them.
- `offers`: the cheapest changes to an application that all of this would approve.
- `risk`, `reasons`: an applicant's Shapley values for the bad class, and the reason codes that they give.
- `sides`: the champion and the challenger, and which of them decides an applicant.
- `protected`: how the names of protected and sensitive fields are recognised.

An applicant below the cutoff is still referred if an input is unusual, as found by `app.models.unusual`.
"""
