"""Where a project's notifications go."""

from perfwatch.errors import ConflictError
from perfwatch.model.fields import Id, Limit, Offset, Page, page_of
from perfwatch.model.project import Target, TargetRequest
from perfwatch.store import outbox
from perfwatch.tracking.delivery import check_target
from perfwatch.tracking.operations.operation import Visit, operation

MOST_TARGETS = 20


@operation("GET", "targets", "admin")
def list_targets(visit: Visit, limit: Limit = 100, offset: Offset = 0) -> Page[Target]:
    return page_of(outbox.targets_of(visit.connection, visit.project.id), limit, offset)


@operation("POST", "targets", "admin")
def add_target(visit: Visit, body: TargetRequest) -> Target:
    """It hears of the alerts that are raised from now on."""
    url = body.url.strip()
    target_id = outbox.add_target(visit.connection, visit.project.id, url, check_target(url))
    if len(outbox.targets_of(visit.connection, visit.project.id)) > MOST_TARGETS:
        raise ConflictError(f"a project has {MOST_TARGETS} targets at most")
    return outbox.find_target(visit.connection, visit.project.id, target_id)


@operation("POST", "targets/{target_id}/tests", "admin")
def test_target(visit: Visit, target_id: Id) -> Target:
    """Put a test message in its outbox."""
    outbox.post(
        visit.connection, visit.project.id, "perfwatch: a test", "Alerts will arrive here.", target_id
    )
    return outbox.find_target(visit.connection, visit.project.id, target_id)


@operation("DELETE", "targets/{target_id}", "admin")
def remove_target(visit: Visit, target_id: Id) -> Target:
    """Its unsent messages go with it."""
    target = outbox.find_target(visit.connection, visit.project.id, target_id)
    outbox.remove_target(visit.connection, visit.project.id, target_id)
    return target
