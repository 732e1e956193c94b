"""Models: how one is planned, trained, stored, loaded and shown.

A request goes through the folders in this order:

planning/   checks the request and resolves it to a `Plan`, in the API process
training/   is the job that turns the plan into a `Model`, and evaluates it
learners/   wraps each algorithm's engine behind one interface
unusual/    learns which inputs are usual for the model
importing/  takes the place of the above for a model that was trained elsewhere
views/      writes trees, rules and paths as JSON and text
scorecard/  writes a boosted model of stumps as points

`model` is the trained model, `file` and `compact_arrays` its stored form, and `cache` holds the loaded ones.
`signature` says what a model predicts. `results` has the schemas of what training reports, `metrics` computes
the metrics, and `reference_data` stores the scores behind them. `dataset_reader` reads datasets for training
and scoring. `algorithms` names the algorithms.
"""
