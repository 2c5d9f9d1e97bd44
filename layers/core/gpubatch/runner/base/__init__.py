"""What every other part uses: the report, thresholds, threads and folder scans."""
