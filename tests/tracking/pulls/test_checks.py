"""A pull request's check and comment, from its opening to its end."""

import pytest

from perfwatch.model.comparison import RAN_ON_BASE, PullRequest
from perfwatch.report.pull.sections import MARKER
from perfwatch.tracking.operations import jobs
from tests.fixtures.bot import PUBLIC_URL
from tests.fixtures.documents import H100, row, unmeasured_row
from tests.fixtures.fleet import BROKEN
from tests.fixtures.github import AUTHOR

# test_visits.py runs on both databases.
pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_it_is_pending_from_the_start_and_a_clean_result_is_two_lines(bot, github):
    number = bot.open()
    assert (bot.state(number), "pending" in bot.text(number)) == ("queued", True)
    bot.agent.claim()
    bot.turn()
    bot.agent.finish()
    bot.turn()
    (check,) = github.checks(github.pull(number).head)
    assert check.history == [("queued", None), ("in_progress", None), ("completed", "success")]
    assert check.details_url == f"{PUBLIC_URL}/comparisons/{bot.jobs()[0].result}"
    first, second = (line for line in bot.text(number).splitlines() if line and not line.startswith("<!--"))
    assert "No action needed" in first
    assert all(part in second for part in (bot.base[:7], H100, check.details_url))


def test_the_base_is_the_merge_base_and_a_regression_fails(bot, github):
    bot.fleet.commit(branch="change", parent=bot.base, gemm=1.1)
    bot.fleet.commit(2, parent=bot.base, norm=0.5)
    number = github.open_pull("change")
    bot.turn()
    bot.measure()
    assert [job.base for job in bot.jobs()] == [bot.base]
    assert bot.state(number) == "failure"
    assert "Action needed: 1 case regressed" in bot.text(number)


def test_a_case_that_newly_fails_fails_it(bot):
    number = bot.measured(gemm=BROKEN)
    assert (bot.state(number), "Failing: `gemm`" in bot.text(number)) == ("failure", True)


def test_an_inconclusive_case_is_named_and_does_not_block(bot):
    number = bot.open()
    bot.report([row(), row(benchmark="noisy", verdict="inconclusive", interval=(-0.1, 0.1))])
    assert bot.state(number) == "success"
    assert "**Inconclusive, not blocking:** `noisy`" in bot.text(number)


@pytest.mark.parametrize(
    ("rows", "state"),
    [
        ([unmeasured_row(verdict="new")], "failure"),
        ([unmeasured_row(verdict="failed")], "failure"),
        ([row(verdict="inconclusive")], "neutral"),
        ([], "neutral"),
    ],
)
def test_without_a_verdict_it_is_never_green(bot, rows, state):
    number = bot.open()
    bot.report(rows)
    assert (bot.state(number), "no verdict" in bot.text(number)) == (state, True)


def test_a_case_that_was_not_compared_is_named_beside_a_pass(bot):
    number = bot.open()
    skipped = unmeasured_row(benchmark="dropped", verdict="skipped", reason=f"no kernel{RAN_ON_BASE}")
    bot.report([row(), skipped, unmeasured_row(benchmark="added", verdict="new")])
    assert "**Newly skipped:** `dropped`" in bot.text(number)
    assert "**No baseline:** `added`" in bot.text(number)


def test_a_commit_that_does_not_build_fails_with_the_reason(bot):
    number = bot.open()
    bot.agent.claim()
    bot.agent.report("commit_fault", reason="nvcc: @everyone <b>")
    bot.turn()
    assert (bot.state(number), "`nvcc: @everyone <b>`" in bot.text(number)) == ("failure", True)


def test_a_lost_runner_is_tried_again_and_then_ends_the_check(bot, monkeypatch):
    monkeypatch.setattr("perfwatch.tracking.fleet.ending.MOST_LOST", 3)
    number = bot.open()
    for attempt in range(3):
        assert bot.agent.claim().assignment
        bot.turn(minutes=3)
        bot.fleet.reap()
        if attempt == 0:
            bot.turn()
            assert (bot.state(number), "tried again" in bot.text(number)) == ("queued", True)
    bot.turn()
    assert (bot.state(number), "Rerun needed" in bot.text(number)) == ("timed_out", True)


def test_a_job_that_no_agent_takes_ends_the_check_and_can_be_rerun(bot, github):
    bot.link(testbeds=["NVIDIA B200"])
    number = bot.open()
    assert "no agent on NVIDIA B200 takes pull requests" in bot.text(number)
    bot.turn(hours=6)
    assert bot.state(number) == "timed_out"
    bot.link(testbeds=[])
    github.rerequest(github.checks(github.pull(number).head)[0])
    bot.turn()
    bot.measure()
    assert [check.conclusion for check in github.checks(github.pull(number).head)] == ["timed_out", "success"]


def test_the_wait_for_an_agent_starts_anew_when_one_is_lost(bot):
    number = bot.open()
    bot.turn(hours=5, minutes=55)
    bot.agent.claim()
    bot.turn(minutes=20)
    bot.fleet.reap()
    bot.turn()
    assert bot.state(number) == "queued"


def test_a_job_that_an_operator_cancels_and_retries_is_followed(bot):
    number = bot.open()
    bot.fleet.call(jobs.cancel_job, bot.jobs()[0].id)
    bot.turn()
    assert bot.state(number) == "cancelled"
    bot.fleet.call(jobs.retry_job, bot.jobs()[0].id)
    bot.measure()
    assert bot.state(number) == "success"


def test_an_old_result_never_overwrites_a_newer_one(bot, github):
    number, other = bot.open(gemm=1.2), bot.fleet.agent("other", "pull_request", ["GPU-2"])
    old = github.pull(number).head
    bot.agent.claim()
    bot.push(number, gemm=1.0)
    bot.measure(other)
    text = bot.text(number)
    bot.agent.finish()
    for delivery in reversed(github.deliveries):
        bot.receive(delivery)
    bot.turn()
    assert (bot.state(sha=old), bot.state(number), bot.text(number)) == ("cancelled", "success", text)


def test_a_push_takes_the_old_verdict_out_of_the_comment_but_not_off_its_commit(bot, github):
    number = bot.measured()
    old = github.pull(number).head
    bot.push(number, gemm=1.2)
    assert (bot.state(sha=old), bot.state(number)) == ("success", "queued")
    assert "No action yet" in bot.text(number)


def test_closing_cancels_its_job_and_reopening_measures_again(bot, github):
    number = bot.open()
    github.close(number)
    bot.turn()
    assert (bot.state(number), [job.state for job in bot.jobs()]) == ("cancelled", ["cancelled"])
    github.reopen(number)
    bot.turn()
    bot.measure()
    assert bot.state(number) == "success"


def test_another_base_branch_is_compared_afresh(bot, github):
    (release,) = bot.fleet.commit(branch="release", parent=bot.base, gemm=1.1)
    bot.fleet.commit(branch="change", parent=release)
    number = github.open_pull("change")
    bot.turn()
    bot.measure()
    assert bot.state(number) == "failure"
    github.retarget(number, "release")
    bot.turn()
    bot.measure()
    assert (bot.jobs()[-1].base, bot.state(number)) == (release, "success")


def test_what_a_rewritten_base_drops_is_measured_as_the_pull_requests(bot, github):
    (slow,) = bot.fleet.commit(branch="stack", parent=bot.base, gemm=1.3)
    github.push("stack")
    bot.fleet.commit(branch="change", parent=slow)
    number = github.open_pull("change", base="stack")
    bot.turn()
    bot.measure()
    assert bot.state(number) == "success"
    bot.fleet.commit(branch="stack", parent=bot.base)
    github.push("stack")
    bot.turn()
    bot.measure()
    assert bot.state(number) == "failure"


class TestSameHead:
    def test_the_commit_has_the_worse_standing_until_that_one_closes(self, bot, github):
        slow = bot.measured(gemm=1.3)
        head = github.pull(slow).head
        bot.fleet.remote.git("branch", "stack", head)
        clean = github.open_pull("change", base="stack")
        bot.turn()
        bot.measure()
        assert {check.conclusion for check in github.checks(head)} == {"failure"}
        assert (f"pull request {slow}" in github.checks(head)[-1].title, "✅" in bot.text(clean)) == (
            True,
            True,
        )
        github.close(slow)
        bot.turn()
        assert bot.state(clean) == "success"

    def test_an_outsiders_fork_holds_up_no_other_and_every_run_ends(self, bot, github):
        number = bot.open()
        theirs = github.open_pull("change", fork=True)
        bot.turn()
        assert (bot.state(number), "Approval needed" in bot.text(theirs)) == ("queued", True)
        github.close(theirs)
        bot.turn()
        bot.measure()
        conclusions = [check.conclusion for check in github.checks(github.pull(number).head)]
        assert (conclusions, len(bot.jobs())) == (["cancelled", "cancelled", "success"], 1)


def test_each_named_testbed_must_report(bot):
    bot.link(testbeds=[H100, "NVIDIA L40S"])
    number = bot.measured()
    assert bot.state(number) == "queued"
    bot.measure(bot.fleet.agent("small", "pull_request", ["GPU-2"], model="NVIDIA L40S"))
    assert (bot.state(number), "Of 2 runs: 2 passed" in bot.text(number)) == ("success", True)


def test_only_a_label_that_selects_cases_measures_again(bot, github):
    number = bot.open(labels=["Bug"])
    scope = PullRequest(head=github.pull(number).head, labels=["bug"], mapped_labels=["perf:decode"])
    bot.report([row()], pull_request=scope)
    github.label(number, "docs")
    bot.turn()
    assert len(bot.jobs()) == 1
    github.label(number, "Perf:Decode")
    bot.turn()
    assert bot.agent.claim().assignment.work.pull_request.labels == ["bug", "docs", "perf:decode"]


def test_a_personal_token_gets_statuses(bot, github):
    bot.credentials = github.token_settings
    bot.start()
    number = bot.measured(gemm=1.1)
    head = github.pull(number).head
    bot.say(number, "/perfwatch accept it is for accuracy")
    assert [each.state for each in github.statuses(head)] == ["pending", "failure", "success"]
    assert (github.checks(head), len(bot.comments(number))) == ([], 1)


def test_a_pasted_marker_is_left_alone_and_a_deleted_comment_comes_back(bot, github):
    bot.fleet.commit(branch="change", parent=bot.base)
    number = github.open_pull("change")
    github.page_cap = 2
    pasted = [github.say(number, login, f"{MARKER}\nmine") for login in (AUTHOR, "other[bot]", AUTHOR)]
    bot.turn()
    bot.measure()
    text = bot.text(number)
    github.delete_comment(bot.comments(number)[0].id)
    bot.turn()
    assert bot.text(number) == text
    assert [len(github.all_comments[each].history) for each in pasted] == [1, 1, 1]


def test_where_the_action_measures_pull_requests_the_app_is_silent(bot, github):
    bot.link(pull_requests=False)
    number = bot.open()
    bot.say(number, "/perfwatch run")
    assert (bot.jobs(), bot.comments(number), github.check_runs) == ([], [], {})


class TestMergeQueue:
    def enqueue(self, bot, number, **costs):
        group = bot.github.enqueue(number)
        bot.fleet.costs[group.head] = bot.fleet.costs[bot.github.pull(number).head] | costs
        return group

    def test_its_commit_gets_a_check_of_its_own(self, bot):
        number = bot.measured()
        text, group = bot.text(number), self.enqueue(bot, number, norm=1.1)
        bot.turn()
        work = bot.agent.claim().assignment.work
        assert (work.ref, work.base, work.head.sha) == group
        bot.agent.finish()
        bot.turn()
        assert (bot.state(sha=group.head), bot.state(number), bot.text(number)) == (
            "failure",
            "success",
            text,
        )

    def test_what_was_accepted_passes_there(self, bot):
        number = bot.measured(gemm=1.1)
        bot.say(number, "/perfwatch accept worth it")
        group = self.enqueue(bot, number)
        bot.turn()
        bot.measure()
        assert bot.state(sha=group.head) == "success"

    @pytest.mark.parametrize("is_approved", [False, True])
    def test_one_behind_a_fork_is_a_forks(self, bot, github, is_approved):
        theirs, ours = bot.open("theirs", fork=True), bot.measured()
        if is_approved:
            bot.say(theirs, f"/perfwatch run {github.pull(theirs).head}")
        github.enqueue(theirs)
        group = github.enqueue(ours)
        bot.turn()
        assert [job.fork for job in bot.jobs() if job.head == group.head] == [True] * is_approved
        assert bot.state(sha=group.head) == ("queued" if is_approved else "action_required")

    def test_a_missed_entry_is_found_and_leaving_ends_its_check(self, bot, github):
        number = bot.measured()
        bot.hears = False
        group = self.enqueue(bot, number)
        bot.turn(minutes=6)
        assert bot.state(sha=group.head) == "queued"
        bot.hears = True
        github.dequeue(number)
        bot.turn()
        assert (bot.state(sha=group.head), bot.jobs()[-1].state) == ("cancelled", "cancelled")
