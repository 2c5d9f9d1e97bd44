"""Sizes, and how they are written in messages."""

MIB = 1024 * 1024
