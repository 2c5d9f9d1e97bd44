from gpubatch.domain.job.delivery import DueDelivery


def test_the_earliest_of_each_workload_are_found_however_long_anothers_queue(backend, name):
    sizes = {name: 1, f"{name}-a": 7, f"{name}0": 2, f"{name}_": 3, f"{name}z": 1}
    queues = [[DueDelivery(workload, 10**n, "job") for n in range(size)] for workload, size in sizes.items()]
    for entry in (entry for queue in queues for entry in reversed(queue)):
        backend.deliveries.add(entry)
    backend.deliveries.remove(queues[1].pop(0))

    for limit in (1, 3):
        assert backend.deliveries.earliest(limit) == [entry for queue in queues for entry in queue[:limit]]
