"""Saves outputs and checkpoints, and restores them for the next attempt."""
