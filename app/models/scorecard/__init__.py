"""The scorecard of a boosted model whose trees split once: its points by feature and bin.

`service` scales the engine's log odds to points, `conditions` names the bins, `schemas` has the bodies, and
`routes` serves them as JSON and CSV.
"""
