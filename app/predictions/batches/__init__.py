"""Scoring a whole dataset as a job, into a file."""
