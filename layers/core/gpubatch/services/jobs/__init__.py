"""A job's way from a trigger to Batch and back, in the order in which it happens.

1. `submit` validates the request, places it and builds its record.
2. `advance` stores it, and takes it as far as it can go. Each event and watchdog round calls it again.
3. `admit` holds it for its quota, its `dependencies`, a slot or the budget. `held` tries it again later.
4. `launch` sends it to Batch once. `manifests` lets that one Batch job run the command, and `strays` ends any other.
5. `observe` records what Batch says of it, and at the end reads the runner's report.
6. `settle` records its cost, queues its webhook, announces its end and alerts.
7. `next_steps` starts the jobs that follow its success, and `step_requests` makes their requests.

`control` cancels and retries. `payloads` keeps large params and results in S3. `pace` keeps to Batch's rate.
"""
