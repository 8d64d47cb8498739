"""Each does its harm and returns. What it kills comes back while the next one is at work."""

import signal
import threading
import time
from contextlib import contextmanager, suppress

from tests.benchmarks.soak.deployment import AGENTS, ON_SMALL_DISK, REPLICAS, SETTINGS
from tests.fixtures.project import wait_until

PAST_A_LEASE = 1.5 * float(SETTINGS["lease_seconds"])
PATIENCE = 30  # for the moment at which a fault hurts most. After that it strikes anyway.


def _wait_for(condition):
    with suppress(AssertionError):
        wait_until(condition, PATIENCE, pause=0.2)


def _wait_until_measuring(system, traffic, name):
    def is_measuring():
        running = [job for job in system.site.jobs() if job.state == "running"]
        return any(system.site.attempts(job)[-1].agent == name for job in running)

    if not is_measuring():
        (traffic.open_pull if AGENTS[name] == "pull_request" else traffic.push)()
        _wait_for(is_measuring)


@contextmanager
def _down(proxy):
    proxy.is_down = True
    proxy.cut()
    yield
    proxy.is_down = False


def kill_a_replica(system, traffic, chance):
    system.kill(chance.choice(REPLICAS))


def kill_both_replicas_as_a_comment_is_sent(system, traffic, chance):
    struck = threading.Event()

    def strike():
        for name in REPLICAS:
            system.kill(name)
        struck.set()

    _wait_for(lambda: len(system.front.targets) == len(REPLICAS))
    system.github.before("POST", "comments$", strike)
    traffic.open_pull()
    struck.wait(PATIENCE)


def kill_each_agent(system, traffic, chance):
    for name in AGENTS:
        _wait_until_measuring(system, traffic, name)
        time.sleep(chance.uniform(0, 2))
        system.kill(name)


def kill_postgres(system, traffic, chance, how=signal.SIGKILL):
    system.postgres.stop(how)
    system.killed["postgres"] += how == signal.SIGKILL
    time.sleep(chance.uniform(0, PAST_A_LEASE))
    system.postgres.start()


def restart_postgres(system, traffic, chance):
    kill_postgres(system, traffic, chance, signal.SIGINT)


def lose_answers_to_commits(system, traffic, chance):
    for _ in range(10):
        system.to_database.lose_answer_to(b"COMMIT")
        time.sleep(chance.uniform(0, 1))


def cut_the_database_off(system, traffic, chance):
    with _down(system.to_database):
        time.sleep(chance.uniform(0, 5))


def lose_the_services_answers(system, traffic, chance):
    for route in (b"/runs", b"/reports", b"/claims", b"/heartbeats", b"/webhooks") * 3:
        system.front.lose_answer_to(route)


def cut_the_agents_off(system, traffic, chance):
    _wait_until_measuring(system, traffic, "pulls")
    with _down(system.front):
        traffic.open_pull()  # whose webhook is lost
        time.sleep(PAST_A_LEASE)


def fill_the_spools_disk(system, traffic, chance):
    """With the service away, so that the result has nowhere to go."""
    _wait_until_measuring(system, traffic, ON_SMALL_DISK)
    time.sleep(chance.uniform(0, 2))
    system.disk.fill(leaving=chance.choice([0, 2**16]))
    with _down(system.front):
        time.sleep(PAST_A_LEASE)
    time.sleep(5)
    system.disk.free()


def fail_github(system, traffic, chance):
    system.github.fail_next(None, "", times=5)
    system.github.expire_tokens()
    traffic.open_pull()
    time.sleep(5)
    system.github.limit("secondary", 5)


def lose_githubs_answers(system, traffic, chance):
    for path in ("comments$", "check-runs$"):
        system.github.fail_next("POST", path, status=chance.choice([None, 502]), after=True)
    traffic.open_pull()


def let_github_write_late(system, traffic, chance):
    """It answers 502, and carries the request out after all, once perfwatch has sent it again."""
    for path in ("comments$", "check-runs$"):
        system.github.fail_next("POST", path, after="late")
    traffic.open_pull()
    _wait_for(lambda: system.github.comments(max(traffic.pulls)))
    system.github.carry_out_late()


FAULTS = [
    kill_a_replica,
    kill_a_replica,
    kill_both_replicas_as_a_comment_is_sent,
    kill_each_agent,
    kill_postgres,
    restart_postgres,
    lose_answers_to_commits,
    cut_the_database_off,
    lose_the_services_answers,
    cut_the_agents_off,
    fill_the_spools_disk,
    fail_github,
    lose_githubs_answers,
    let_github_write_late,
]
