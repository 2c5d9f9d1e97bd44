"""Reads the GPUs, and checks that the image can use them."""
