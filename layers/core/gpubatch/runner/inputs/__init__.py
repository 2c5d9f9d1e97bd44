"""Fetches the job's code and inputs, and tracks what became of each input file."""
