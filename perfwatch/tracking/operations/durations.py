"""How long cases usually take to measure."""

from collections import defaultdict
from statistics import median

from perfwatch.model.fields import CaseKey, Name, case_key
from perfwatch.model.run import Duration
from perfwatch.store import durations
from perfwatch.tracking.operations.operation import Visit, operation

LATEST_TAKEN = 5  # so that one cold compile cache or busy hour does not set the estimate


@operation("GET", "durations", "read")
def list_durations(visit: Visit, testbed: Name) -> list[Duration]:
    """For each case and number of GPUs, the medians of its latest five, on this model of GPU or CPU."""
    latest: dict[tuple[CaseKey, int | None], list[Duration]] = defaultdict(list)
    for each in durations.newest_first(visit.connection, visit.project.id, testbed):
        if len(alike := latest[case_key(each.benchmark, each.params), each.gpus]) < LATEST_TAKEN:
            alike.append(each)
    return list(map(_usual, latest.values()))


def _usual(alike: list[Duration]) -> Duration:
    parts = ("once", "each", "server_start")
    return alike[0].model_copy(update={part: median(getattr(each, part) for each in alike) for part in parts})
