"""Predictions, with the paths and contributions that explain them.

`routes` answers a request, within `limits`. `bulk_parsing` reads a large one, and `micro_batching` merges
small ones. `scoring` scores rows and chooses their paths, `contributions` computes Shapley values, and
`response` writes the JSON. `batches/` scores a whole dataset as a job.
"""
