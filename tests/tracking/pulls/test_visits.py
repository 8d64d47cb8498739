"""Webhooks that are missed or repeated, a GitHub that fails, and several replicas."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from perfwatch.errors import StorageError
from perfwatch.tracking.pulls.visiting import DOUBT, HOLD

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def written(github):
    return [each for each in github.asked() if each.method != "GET" and "access_tokens" not in each.path]


def test_a_repeated_webhook_is_stored_once_and_writes_nothing(bot, github):
    number = bot.measured()
    before = written(github)
    (opened,) = (each for each in github.deliveries if each.event == "pull_request")
    assert bot.receive(opened) == "stored already"
    bot.turn()
    assert (written(github), len(bot.jobs()), bot.state(number)) == (before, 1, "success")


def test_missed_pull_requests_and_commands_are_found_over_several_pages(bot, github):
    bot.turn()
    bot.hears, github.page_cap = False, 2
    numbers = [bot.open(f"change-{n}", gemm=1.1) for n in range(3)]
    assert bot.jobs() == []
    bot.turn(minutes=5)
    assert [bot.state(number) for number in numbers] == ["queued"] * 3
    bot.measure()
    bot.say(numbers[0], "/perfwatch accept needed")
    bot.turn(minutes=5)
    assert bot.state(numbers[0]) == "success"


def test_replicas_side_by_side_write_each_thing_once(bot, github):
    for n in range(4):
        bot.fleet.commit(branch=f"change-{n}", parent=bot.base)
        github.open_pull(f"change-{n}")
    bot.hear()

    def work(liaison):
        liaison.look_at_links()
        while liaison.visit_next():
            pass

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, [bot.replica() for _ in range(3)]))
    bot.turn()
    assert (len(bot.jobs()), len(github.check_runs), len(github.all_comments)) == (4, 4, 4)


def test_a_replica_that_dies_in_a_visit_is_followed_by_another(bot, github, monkeypatch):
    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr("perfwatch.github.api.Api.keep_comment", die)
        with pytest.raises(SystemExit):
            bot.open()
    bot.start()
    bot.turn()
    assert bot.comments(1) == []
    bot.turn(seconds=HOLD.total_seconds())
    assert (len(bot.jobs()), len(github.check_runs), len(bot.comments(1))) == (1, 1, 1)


@on_sqlite
def test_a_visit_that_loses_the_database_does_not_wait_out_its_hold(bot, github, monkeypatch):
    def away():
        raise StorageError("the database is away")

    with monkeypatch.context() as patch:
        github.before("POST", "check-runs", lambda: patch.setattr(bot.fleet.database, "writing", away))
        with pytest.raises(StorageError):
            bot.open()
    bot.turn(seconds=10)
    assert (len(github.check_runs), len(bot.comments(1))) == (1, 1)


@on_sqlite
def test_a_push_during_a_visit_gets_one_of_its_own(bot, github):
    def push():
        bot.fleet.commit(branch="change")
        github.pushed(1)
        bot.hear()

    github.before("POST", "/check-runs", push)
    number = bot.open()
    assert [(job.state, job.head == github.pull(number).head) for job in bot.jobs()] == [
        ("cancelled", False),
        ("queued", True),
    ]


@on_sqlite
@pytest.mark.parametrize("status", [502, None])
def test_an_answer_that_is_lost_after_a_post_makes_no_duplicate(bot, github, status):
    github.fail_next("POST", "/comments", status, after=True)
    github.fail_next("POST", "/check-runs", status, after=True)
    number = bot.measured()
    assert (len(github.comments(number)), len(github.check_runs), bot.state(number)) == (1, 1, "success")


@on_sqlite
@pytest.mark.parametrize("before_the_verdict", [True, False])
def test_a_post_that_github_carries_out_late_leaves_one_comment_and_no_pending_check(
    bot, github, before_the_verdict
):
    github.fail_next("POST", "/comments", after="late")
    github.fail_next("POST", "/check-runs", after="late")
    number = bot.open()
    if not before_the_verdict:
        bot.measure()
    assert github.carry_out_late() == 2
    bot.start()
    bot.turn(minutes=1)
    bot.turn(seconds=DOUBT.total_seconds())
    if before_the_verdict:
        bot.measure()
    (comment,) = github.comments(number)
    assert "No action needed" in comment.body
    assert [check.conclusion for check in github.check_runs.values()] == ["success", "success"]
    asked = len(github.asked("GET", "check-runs"))
    bot.turn(minutes=1)
    assert len(github.asked("GET", "check-runs")) == asked, "it has stopped looking"


@on_sqlite
def test_an_expired_token_is_renewed(bot, github):
    number = bot.open()
    github.expire_tokens()
    bot.measure()
    assert (bot.state(number), bot.errors()) == ("success", [])


@on_sqlite
@pytest.mark.parametrize(("kind", "status"), [("primary", 403), ("secondary", 429)])
def test_a_rate_limit_is_waited_out_without_asking(bot, github, kind, status):
    number = bot.open()
    github.limit(kind, 900, status)
    bot.measure()
    asked = len(github.requests)
    bot.turn(minutes=10)
    assert (len(github.requests), bot.state(number)) == (asked, "queued")
    assert all("rate limit" in error for error in bot.errors() or [""])
    bot.start()  # the client's own memory of it runs on the real clock
    bot.turn(hours=1)
    assert (bot.state(number), bot.errors()) == ("success", [])


@on_sqlite
def test_an_outage_is_shown_and_the_verdict_arrives_after_it(bot, github):
    number = bot.open()
    github.fail_next("PATCH", "/check-runs", 403)
    bot.measure()
    (error,) = bot.errors()
    assert error.startswith(f"pull request {number}: ")
    assert (bot.state(number), "No action needed" in bot.text(number)) == ("queued", True)
    bot.turn(seconds=10)
    assert (bot.state(number), bot.errors()) == ("success", [])


@on_sqlite
def test_a_renamed_repository_is_followed(bot, github):
    github.rename("acme/motor")
    bot.turn(minutes=6)
    assert (bot.state(bot.measured()), bot.errors()) == ("success", [])
