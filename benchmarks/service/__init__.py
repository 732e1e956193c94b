"""Benchmarks of a running server: its speed beside other servers, and how it bears load and crashes."""
