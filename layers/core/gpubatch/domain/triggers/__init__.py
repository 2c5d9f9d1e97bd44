"""Which events start which workload: uploads, schedules and other workloads' successes."""
