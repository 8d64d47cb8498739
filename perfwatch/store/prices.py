"""Dated prices, and how many GPUs they are paid for."""

from datetime import date

from sqlalchemy import Connection, Text, cast, delete, func, insert, select, update

from perfwatch.errors import NotFoundError
from perfwatch.model.price import Price, PriceTerms
from perfwatch.model.run import split_label
from perfwatch.store.history import testbeds_of
from perfwatch.store.projects import note_edit
from perfwatch.store.tables import prices, runs


def gpu_counts(connection: Connection, project_id: int) -> dict[str, int]:
    """By testbed, as the history run that arrived last states it."""
    newest = select(func.max(runs.c.id)).where(runs.c.project_id == project_id, runs.c.in_history)
    newest = newest.group_by(runs.c.testbed_id, cast(runs.c.gpus, Text)).correlate(None)
    query = select(runs.c.hardware, runs.c.gpus).where(runs.c.id.in_(newest)).order_by(runs.c.id)
    return {each.label: each.count for row in connection.execute(query) for each in testbeds_of(*row)}


def prices_of(connection: Connection, project_id: int) -> list[Price]:
    """By testbed, oldest first."""
    rows = connection.execute(select(prices).where(prices.c.project_id == project_id)).all()
    counts = gpu_counts(connection, project_id) if rows else {}
    found = [
        Price(
            **row.terms | {"gpus": row.terms["gpus"] or counts.get(row.testbed, split_label(row.testbed)[0])},
            id=row.id,
            testbed=row.testbed,
            since=row.since,
            measured=row.testbed in counts,
        )
        for row in rows
    ]
    return sorted(found, key=lambda price: (price.testbed, price.since))


def find(connection: Connection, project_id: int, price_id: int) -> Price:
    found = next((price for price in prices_of(connection, project_id) if price.id == price_id), None)
    if found is None:
        raise NotFoundError(f"there is no price {price_id}; `perfwatch price list` shows those there are")
    return found


def save(connection: Connection, project_id: int, testbed: str, since: date, terms: PriceTerms) -> Price:
    """Replaces the testbed's price of the same date. The caller holds the project's lock."""
    key = {"project_id": project_id, "testbed": testbed, "since": since}
    stored = terms.model_dump(mode="json", include=set(PriceTerms.model_fields))
    price_id = connection.scalar(update(prices).filter_by(**key).values(terms=stored).returning(prices.c.id))
    if price_id is None:
        new = insert(prices).values(**key, terms=stored)
        price_id = connection.execute(new.returning(prices.c.id)).scalar_one()
    note_edit(connection, project_id)
    return find(connection, project_id, price_id)


def remove(connection: Connection, project_id: int, price_id: int) -> Price:
    found = find(connection, project_id, price_id)
    connection.execute(delete(prices).where(prices.c.id == price_id))
    note_edit(connection, project_id)
    return found
