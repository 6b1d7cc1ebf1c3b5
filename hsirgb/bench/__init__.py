"""Timing, for the scripts in benchmarks/."""
