"""Dated prices, and how many GPUs they are paid for."""

from datetime import date

from sqlalchemy import Connection, delete, func, insert, select, update

from perfwatch.errors import NotFoundError
from perfwatch.model.price import Price, PriceTerms
from perfwatch.store.projects import note_edit
from perfwatch.store.tables import prices, runs, testbeds


def gpu_counts(connection: Connection, project_id: int) -> dict[str, int]:
    """By testbed, as the history run that arrived last states it."""
    newest = select(func.max(runs.c.id)).where(runs.c.project_id == project_id, runs.c.in_history)
    newest = newest.group_by(runs.c.testbed_id).correlate(None)
    query = select(testbeds.c.label, runs.c.hardware).select_from(runs.join(testbeds))
    rows = connection.execute(query.where(runs.c.id.in_(newest)))
    return {row.label: row.hardware.get("count", 1) for row in rows}


def prices_of(connection: Connection, project_id: int) -> list[Price]:
    """By testbed, oldest first."""
    rows = connection.execute(select(prices).where(prices.c.project_id == project_id)).all()
    counts = gpu_counts(connection, project_id) if rows else {}
    found = [
        Price(
            **row.terms | {"gpus": row.terms["gpus"] or counts.get(row.testbed, 1)},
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
