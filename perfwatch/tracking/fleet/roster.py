"""Which agents a project has, and what each may be given."""

from datetime import datetime, timedelta

from perfwatch.model.agent import Agent, Device
from perfwatch.model.run import Testbed
from perfwatch.store import agents, leases, prices
from perfwatch.store.agents import StoredAgent
from perfwatch.store.database import Connection
from perfwatch.store.jobs import Appetite
from perfwatch.store.projects import StoredProject

REMEMBERED_FOR = timedelta(days=30)  # so that a pool that is scaled to zero still has jobs queued for it


def testbed_of(agent: StoredAgent, project: StoredProject) -> Testbed:
    """That of its pushes and pull requests, which are given the cards for the suite's largest case."""
    own = agent.registration.testbed.model_copy(update={"count": 1})
    return own.using(project.settings.gpus) if own.accelerator else own


def parts_of(testbed: Testbed, cards: int) -> dict[str, Testbed]:
    """By label, the smaller testbeds that so many cards can make, on which smaller cases are tested."""
    parts = map(testbed.using, range(1, min(cards + 1, testbed.count)))
    return {part.label: part for part in parts}


def appetite_of(agent: StoredAgent, project: StoredProject) -> Appetite:
    """A pull request's code must not get at a token that writes history."""
    isolated, testbed = agent.registration.isolated, testbed_of(agent, project)
    return Appetite(
        testbed.label,
        branches=agent.trusted,
        pull_requests=isolated or not agent.trusted,
        forks=isolated,
        parts=tuple(parts_of(testbed, len(agent.registration.devices))),
    )


def remembered(connection: Connection, project: StoredProject, now: datetime) -> list[StoredAgent]:
    return agents.seen_since(connection, project.id, now - REMEMBERED_FOR)


def push_testbeds(connection: Connection, project: StoredProject, now: datetime) -> list[str]:
    """Those for which pushes are queued."""
    return sorted({testbed_of(agent, project).label for agent in _trusted(connection, project, now)})


def served_testbeds(connection: Connection, project: StoredProject, now: datetime) -> list[str]:
    """Those on which suspicions are tested. Of the smaller ones, only those that history has."""
    whole, parts = set[str](), set[str]()
    for agent in _trusted(connection, project, now):
        testbed, cards = testbed_of(agent, project), len(agent.registration.devices)
        parts.update(parts_of(testbed, cards))
        if cards >= testbed.count:
            whole.add(testbed.label)
    return sorted(whole | (parts and parts & prices.gpu_counts(connection, project.id).keys()))


def _trusted(connection: Connection, project: StoredProject, now: datetime) -> list[StoredAgent]:
    if project.settings.repository is None:
        return []
    return [agent for agent in remembered(connection, project, now) if agent.trusted]


def shown(
    connection: Connection, project: StoredProject, some: list[StoredAgent], now: datetime
) -> list[Agent]:
    records = agents.records_of(
        connection, project.id, (d for each in some for d in each.registration.devices)
    )
    holding = leases.jobs_by_agent(connection, project.id)
    return [
        Agent(
            id=agent.id,
            name=agent.registration.name,
            testbed=testbed_of(agent, project).label,
            takes=[kind for kind, taken in vars(appetite_of(agent, project)).items() if taken is True],
            devices=[Device(**dict(records[device])) for device in agent.registration.devices],
            seen_at=agent.seen_at,
            job=holding.get(agent.id),
            resting_until=agent.resting_until if agent.resting_until and agent.resting_until > now else None,
        )
        for agent in some
    ]
