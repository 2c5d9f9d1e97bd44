"""The workload's `setup`, and the cache that spares later jobs its work and their downloads."""
