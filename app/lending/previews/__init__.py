"""Trying a candidate version beside the active one, as a job."""
