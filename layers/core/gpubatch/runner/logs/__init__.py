"""The job's output, on its way to the container's log."""
