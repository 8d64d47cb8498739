"""Absolute limits on metrics."""

from sqlalchemy import Connection, delete, insert, select

from perfwatch.errors import NotFoundError
from perfwatch.model.project import BudgetTerms
from perfwatch.store.projects import note_edit
from perfwatch.store.tables import budgets


def budgets_of(connection: Connection, project_id: int) -> dict[int, BudgetTerms]:
    query = select(budgets).where(budgets.c.project_id == project_id).order_by(budgets.c.id)
    return {row.id: BudgetTerms(**row.terms) for row in connection.execute(query)}


def add(connection: Connection, project_id: int, terms: BudgetTerms) -> int:
    note_edit(connection, project_id)
    new = insert(budgets).values(project_id=project_id, terms=terms.model_dump())
    return int(connection.execute(new.returning(budgets.c.id)).scalar_one())


def remove(connection: Connection, project_id: int, budget_id: int) -> BudgetTerms:
    ours = delete(budgets).where(budgets.c.project_id == project_id, budgets.c.id == budget_id)
    if (terms := connection.scalar(ours.returning(budgets.c.terms))) is None:
        raise NotFoundError(f"there is no budget {budget_id}")
    note_edit(connection, project_id)
    return BudgetTerms(**terms)
