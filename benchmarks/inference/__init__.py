"""Benchmarks of scoring and explaining, mostly from a matrix in memory."""
