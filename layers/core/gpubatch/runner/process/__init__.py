"""The job's processes, including those that `gpubatch exec` starts."""
