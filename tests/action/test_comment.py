"""The one comment, through reruns, matrix jobs and GitHub's troubles."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from perfwatch.action.posting import SharedComment
from perfwatch.github.api import Api
from perfwatch.github.client import Connection
from perfwatch.github.credentials import Token
from perfwatch.model.pull import Part, Profile, PullReport
from perfwatch.report.pull.markers import sections_in
from perfwatch.report.pull.sections import MARKER, sections_of
from tests.fixtures.explanations import explained_case
from tests.fixtures.github import ACTIONS_BOT, AUTHOR


@pytest.fixture
def post(github, harmless, no_waiting):
    """As a job does that has not posted before."""
    connection = Connection(github.api_url)
    api = Api(connection, Token(connection, github.workflow_token()), github.repository)

    def post_section(
        name, stage="failed", order=(1, 1), head=None, sleep=lambda _: None, profiles=(), **named
    ):
        head = head or github.pull(harmless).head
        report = PullReport(
            number=harmless, head=head, parts=[Part(name=name, stage=stage, profiles=profiles)]
        )
        return SharedComment(api, harmless, sleep).post(*sections_of(report, order), **named)

    with connection.http:
        yield post_section


@pytest.fixture
def shown(github, harmless):
    def standings():
        [comment] = [each for each in github.comments(harmless) if each.login == ACTIONS_BOT]
        return {section.name: section.standing for section in sections_in(comment.body)}

    return standings


def test_matrix_jobs_and_their_reruns_share_one_comment(github, harmless, act, shown):
    def run(attempt):
        return github.workflow_run("pull_request", harmless, run_id=7, attempt=attempt, job="measure")

    act(run(1), matrix={"gpu": "h100", "count": 2}, exits=2, time_limit="soon")
    act(run(1), matrix={"gpu": "l40s", "count": 2})
    h100, l40s = "perfwatch / measure (h100, 2)", "perfwatch / measure (l40s, 2)"
    assert shown() == {h100: "failed", l40s: "not_measured"}
    act(run(2), matrix={"gpu": "h100", "count": 2})
    assert shown() == {h100: "not_measured", l40s: "not_measured"}
    while_rerunning = sections_in(github.comments(harmless)[0].history[-2])
    assert [section.standing for section in while_rerunning] == ["pending", "not_measured"]


class Pauses:
    """One lasts until every other job has paused or ended, however slow the machine is."""

    def __init__(self, count):
        self._running, self._paused, self._round, self._turn = count, 0, 0, threading.Condition()

    def pause(self, _seconds):
        with self._turn:
            began, self._paused = self._round, self._paused + 1
            self._release()
            assert self._turn.wait_for(lambda: self._round > began, timeout=60)

    def leave(self):
        with self._turn:
            self._running -= 1
            self._release()

    def _release(self):
        if self._paused == self._running:
            self._paused, self._round = 0, self._round + 1
            self._turn.notify_all()


@pytest.mark.parametrize("first_write", ["POST", "PATCH"])
def test_jobs_that_write_at_the_same_moment_lose_nothing(github, post, shown, first_write):
    names = ["a", "b", "c", "d"]
    if first_write == "PATCH":
        post("a", "running")
    # None writes until each has read.
    github.before(first_write, "/comments", threading.Barrier(len(names), timeout=60).wait, times=len(names))
    pauses = Pauses(len(names))

    def job(name):
        try:
            return post(name, sleep=pauses.pause)
        finally:
            pauses.leave()

    with ThreadPoolExecutor(len(names)) as pool:
        assert all(pool.map(job, names))
    assert shown() == dict.fromkeys(names, "failed")


def test_a_profile_that_another_jobs_write_loses_is_put_back(github, harmless, post):
    post("gpu")
    (comment,) = github.comments(harmless)
    stale = [comment.body]

    def overwrite(_seconds):
        if stale:
            github.edit(comment.id, stale.pop())

    post("gpu", profiles=[Profile(case=explained_case())], sleep=overwrite)
    assert ([section.is_profiled for section in sections_in(comment.body)], stale) == ([True], [])


def test_an_older_attempt_or_run_leaves_a_newer_one_alone(post, shown):
    assert post("gpu", "running", order=(8, 2))
    assert not post("gpu", order=(8, 1))
    assert not post("gpu", order=(7, 3))
    assert shown() == {"gpu": "pending"}


def test_the_run_of_an_older_push_leaves_the_comment_alone(github, harmless, change, act, post, shown):
    old = github.workflow_run("pull_request", harmless, run_id=9)
    old.checkout()
    post("dropped from the matrix")
    change({"README.md": "Again\n"})
    github.pushed(harmless)
    post("gpu")
    job = act(old, check_out=False, name="gpu")
    assert shown() == {"gpu": "failed"}
    assert job.annotations("notice") == ["A newer push or run has the comment, so it is left alone."]
    assert "not measured" in old.summary()


def test_it_outlasts_a_pasted_marker_a_502_a_deletion_and_a_rate_limit(github, harmless, act, shown):
    pasted = f"{MARKER}\nAll is well."
    github.page_cap = 1
    github.say(harmless, AUTHOR, pasted)
    github.fail_next("GET", "/comments$", status=429, headers={"Retry-After": "0"})
    github.fail_next("POST", "/comments$", after=True)
    github.before("PATCH", "/comments/", lambda: github.delete_comment(github.comments(harmless)[-1].id))
    job = act(github.workflow_run("pull_request", harmless), name="gpu")
    assert shown() == {"gpu": "not_measured"}
    assert github.comments(harmless)[0].body == pasted
    assert [request.status for request in github.asked("POST")] == [502, 201]
    assert not job.annotations("warning")


@pytest.mark.parametrize(
    ("trouble", "said"), [("read-only", "pull-requests: write"), ("limit", "rate limit")]
)
def test_a_comment_that_cannot_be_written_fails_nothing(github, harmless, act, trouble, said):
    run = github.workflow_run("pull_request", harmless, read_only=trouble == "read-only")
    github.limit("primary", 3000 * (trouble == "limit"))
    job = act(run)
    assert said in job.annotations("warning")[0]
    assert not github.comments(harmless)
    assert "not measured" in run.summary()


@pytest.mark.parametrize(
    ("end", "status", "standing", "steps"),
    [
        (SystemExit(137), 137, "lost", {"install", "measure", "end"}),
        (KeyboardInterrupt(), 130, "cancelled", {"install", "measure"}),
    ],
)
def test_a_step_that_is_stopped_leaves_nothing_pending(
    github, harmless, act, shown, monkeypatch, end, status, standing, steps
):
    def stop(*_):
        assert shown() == {"gpu": "pending"}
        raise end

    monkeypatch.setattr("perfwatch.action.steps.compare_pull", stop)
    job = act(github.workflow_run("pull_request", harmless), exits=status, name="gpu")
    assert job.exits.keys() == steps
    assert shown() == {"gpu": standing}


def test_a_step_that_is_killed_after_its_verdict_keeps_it(post, shown):
    post("gpu", "failed")
    post("gpu", "lost", unless_ended=True)
    assert shown() == {"gpu": "failed"}
