"""Gathers metrics and progress while the command runs, and notices idle GPUs."""
