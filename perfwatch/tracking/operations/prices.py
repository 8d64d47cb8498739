"""A project's prices and traffic."""

from perfwatch.errors import ConflictError
from perfwatch.model.fields import Id, Limit, Offset, Page, page_of
from perfwatch.model.price import Price, PriceRequest
from perfwatch.model.traffic import Traffic, TrafficRequest
from perfwatch.store import prices, traffic
from perfwatch.tracking.cost.price_book import today
from perfwatch.tracking.cost.traffic import resolve, tracked
from perfwatch.tracking.operations.operation import Visit, operation


@operation("GET", "prices", "read")
def list_prices(visit: Visit, limit: Limit = 100, offset: Offset = 0) -> Page[Price]:
    """By testbed, oldest first."""
    return page_of(prices.prices_of(visit.connection, visit.project.id), limit, offset)


@operation("PUT", "prices", "admin")
def set_price(visit: Visit, body: PriceRequest) -> Price:
    """Replaces the testbed's price of the same date, if it has one."""
    testbed = (body.testbed or "").strip()  # as runs do
    if not testbed:
        labels = sorted(prices.gpu_counts(visit.connection, visit.project.id))
        if len(labels) != 1:
            raise ConflictError(f"testbed: say which. Measured so far: {'; '.join(labels[:20]) or 'none'}")
        (testbed,) = labels
    return prices.save(visit.connection, visit.project.id, testbed, body.since or today(), body)


@operation("DELETE", "prices/{price_id}", "admin")
def remove_price(visit: Visit, price_id: Id) -> Price:
    """The price before it then holds for longer."""
    return prices.remove(visit.connection, visit.project.id, price_id)


@operation("GET", "traffic", "read")
def get_traffic(visit: Visit) -> Traffic:
    """Cases are shown under their newest names."""
    stored = traffic.traffic_of(visit.connection, visit.project.id)
    return Traffic(mix=[portion for portion, _ in tracked(visit.timeline, stored)])


@operation("PUT", "traffic", "admin")
def set_traffic(visit: Visit, body: TrafficRequest) -> Traffic:
    """Replaces all of it. Each case must have been measured."""
    traffic.save(visit.connection, visit.project.id, resolve(visit.timeline, body))
    return get_traffic.function(visit)


@operation("DELETE", "traffic", "admin")
def clear_traffic(visit: Visit) -> Traffic:
    cleared = Traffic(mix=[])
    traffic.save(visit.connection, visit.project.id, cleared)
    return cleared
