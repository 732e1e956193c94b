"""Batch predictions: a job scores a whole dataset into a file.

`job` runs the `scorer`, which reads the dataset in chunks and gets each chunk's result from `columns`.
"""
