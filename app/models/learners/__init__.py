"""One learner for each algorithm, with all that planning and training need to know about it.

`base` has the interface, and `registry` finds the learner for a request's parameters. `cart`, `c50`,
`forest` and `boosting` each wrap that algorithm's engine. The parameters are in `planning.params`.
"""
