from gpubatch.client.job import Job


def job(name, status="RUNNING", **fields):
    known = {"id": name, "workload": "w", "owner": "o", "trigger": {"type": "api"}, "status": status}
    return Job.of(None, known | {"created_at": "2027-01-15T12:00:00Z", **fields})
