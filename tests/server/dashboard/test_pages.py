"""What pages do with odd requests, and what they hand out besides HTML."""

import csv
import html
import re
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import pytest

from perfwatch.server.dashboard.assets import PLOTLY_PATH
from perfwatch.tracking.archive import DatabaseArchive
from tests.fixtures import showcase as story
from tests.fixtures.documents import H100, comparison, row, sha
from tests.fixtures.history import PROJECT, reading, run_at

pytestmark = pytest.mark.xdist_group("showcase")


@pytest.fixture(autouse=True)
def _signed_in(browser):
    browser.sign_in("admin")


def alert(showcase, number):
    return next(each for each in showcase.fleet.alerts() if each.number == number)


def test_a_wrong_address_gets_a_page_that_names_the_cause(browser, showcase):
    first = showcase.shas[0]
    for path, fields, status, told in (
        ("/alerts/99", {}, 404, "there is no alert 99"),
        ("/alerts", {"state": "gone"}, 422, "state"),
        ("/alerts", {"search": "a\0"}, 422, "NUL"),
        ("/benchmarks", {"page": "0"}, 422, "page"),
        ("/series/1", {"commit": "f" * 12}, 404, "has no commit"),
        ("/series/1", {"branch": "absent"}, 404, "no history run names the branch"),
        ("/series/1", {"overlay": list(range(1, 8))}, 422, "at most 5"),
        ("/compare", {"base": first, "head": "v9"}, 200, "has a commit or a branch “v9”"),
        ("/compare", {"base": first, "head": first[:9]}, 200, "the same commit"),
        ("/compare", {"base": first, "head": showcase.shas[story.UNMEASURED[0]]}, 200, "not both measured"),
        ("/compare", {"pull": "twelve"}, 422, "its address"),
        ("/compare", {"pull": "https://github.com/acme/engine/pull/13/files"}, 200, "Pull request 13"),
        ("/comparisons/mixed/rows/99", {}, 404, "no such row"),
        ("/cost/frontier", {"slo": "nan"}, 422, "slo"),
        ("/cost", {"prices_of": "2001-01-01"}, 200, "At the prices of 2001-01-01"),
    ):
        answer = browser.open(path, **fields)
        assert (answer.status_code, told in answer.text, "<main" in answer.text) == (status, True, True), path


def test_a_bad_form_changes_nothing(browser, showcase):
    for path, fields, status, told in (
        ("/alerts", {"numbers": [1, 99], "owner": "ada"}, 404, "there is no alert 99"),
        ("/alerts", {"owner": "ada"}, 422, "no alert is selected"),
        ("/alerts", {"numbers": 1, "owner": " "}, 422, "choose a state"),
        ("/alerts/1", {"owner": "ada", "link": "javascript:alert(1)"}, 422, "link"),
        ("/alerts/1", {"owner": "ada", "note": "n" * 2**20}, 413, "1 MiB"),
        ("/cost/prices", {"kind": "rented", "testbed": H100, "gpu_hour": "-1"}, 422, "gpu_hour"),
        ("/cost/prices", {"kind": "owned", "testbed": H100, "purchase": "1"}, 422, "lifetime"),
    ):
        answer = browser.submit(path, **fields)
        assert (answer.status_code, told in answer.text) == (status, True), fields.keys()
    assert alert(showcase, 1).owner is None


def test_a_stale_form_keeps_what_another_person_changed(browser, showcase):
    browser.submit("/alerts/1", was_state="open", state="accepted", owner="grace")
    browser.submit("/alerts/1", was_state="open", state="open", note="Seen")
    assert alert(showcase, 1).model_dump(include={"state", "owner", "note"}) == {
        "state": "accepted",
        "owner": "grace",
        "note": "Seen",
    }
    browser.submit("/alerts/1", was_owner="grace", owner="")
    assert alert(showcase, 1).owner is None


def test_long_lists_are_paged(browser, showcase):
    archive, sizes = DatabaseArchive(showcase.fleet.database), {}
    archive.save_run(run_at(0, [reading(1, f"many{n:03}") for n in range(120)], name="apart", branch="side"))
    archive.save_comparison(comparison([row(benchmark=f"many{n:03}") for n in range(120)], id="many"))
    for path in ("/benchmarks", "/comparisons/many"):
        pages = [browser.open(path, search="many", noise=1, page=page).text for page in (1, 3, 9)]
        sizes[path] = [len(re.findall(r'class="case">many', text)) for text in pages]
        assert "101–120 of 120" in pages[1]
    assert list(sizes.values()) == [[50, 20, 0]] * 2


def test_an_interleaved_comparison_is_preferred_to_history(browser, showcase):
    pair = {"base": showcase.shas[43], "head": "main"}
    assert browser.open("/compare", **pair).headers["location"].startswith("/comparisons/")
    assert "Not interleaved" in browser.open("/compare", **pair, history=1).text


def test_a_comparison_says_what_was_varied_and_which_packages_differ(browser, showcase):
    varied = [{"kind": "env", "name": "BACKEND", "head": "<b>x</b>; reboot"}]
    packages = [{"name": f"library{n}", "base": "1", "head": "2"} for n in range(6)]
    measured = comparison(id="varied", varied=varied, packages=packages)
    DatabaseArchive(showcase.fleet.database).save_comparison(measured)
    page = browser.open("/comparisons/varied").text
    text = html.unescape(re.sub("<[^>]*>", "", page))
    assert "<b>x" not in page
    assert "BACKEND (unset) → <b>x</b>; reboot" in text
    assert "library5 1 → 2" in text
    assert " --head-env='BACKEND=<b>x</b>; reboot' " in text
    assert ", with other env" in browser.open("/compare").text


def test_names_stay_text_in_a_spreadsheet_and_in_markdown(browser, showcase):
    name = "=cmd|' /C calc'!A0 @team\n# [x](y)"
    rows = [row(benchmark=name, metric=name, unit=name, reason=name, verdict="regression")]
    DatabaseArchive(showcase.fleet.database).save_comparison(
        comparison(rows, id="odd", testbed={"name": name})
    )
    (record,) = csv.DictReader(
        browser.open("/comparisons/odd", export="csv").content.decode("utf-8-sig").splitlines()
    )
    assert {record[column][:2] for column in ("case", "metric", "unit", "reason", "testbed")} == {"'="}
    assert "@" not in re.sub("`[^`]*`", "", browser.open("/comparisons/odd", export="md").text)


def test_badges_tell_the_status_and_the_cost(browser, showcase):
    def badge(**fields):
        return ElementTree.fromstring(browser.open("/badge.svg", **fields).text).get("aria-label")

    assert badge() == "performance: 5 open alerts"
    assert re.fullmatch(r"\$/M tokens: 0\.4[23]\d\d", badge(show="cost"))
    assert badge(show="cost", series=showcase.series("batch=64", "throughput")) == "$/M tokens: unavailable"
    browser.submit("/alerts", numbers=list(range(1, 7)), state="accepted")
    assert badge() == "performance: no open alerts"
    browser.sign_in(project="empty")
    assert badge(project="empty") == "performance: no data"


@pytest.mark.parametrize(
    "remote",
    [
        "https://git.example/acme/engine.git",
        "git@git.example:acme/engine",
        "ssh://git@git.example:22/acme/engine.git",
    ],
)
def test_commits_and_new_issues_link_to_the_repository(browser, showcase, remote):
    showcase.fleet.set(repository=remote)
    text = html.unescape(browser.open(f"/alerts/{showcase.alert_at(story.SLOWER)}").text)
    assert f'"https://git.example/acme/engine/commit/{showcase.shas[story.SLOWER]}"' in text
    issue = urlsplit(re.search(r'"(https://git.example/acme/engine/issues/new[^"]*)"', text)[1])
    assert parse_qs(issue.query)["title"][0].startswith(f"{PROJECT}: alert")


def test_plotly_is_compressed_and_cached_and_only_chart_pages_load_it(browser):
    answer = browser.get(PLOTLY_PATH)
    assert (answer.headers["content-encoding"], "immutable" in answer.headers["cache-control"]) == (
        "gzip",
        True,
    )
    assert [PLOTLY_PATH in browser.open(path).text for path in ("/overview", "/series/1")] == [False, True]
    assert "unsafe" not in answer.headers["content-security-policy"]


def small_project(browser, results_at, commits=12, testbeds=(H100,)):
    """Signs in to it, and returns what opens its pages."""
    archive = DatabaseArchive(browser.app.state.database)
    archive.save_runs(
        run_at(n, results_at(n, testbed), testbed=testbed, project="small")
        for n in range(commits)
        for testbed in testbeds
    )
    archive.catch_up("small")
    browser.sign_in(project="small")
    return lambda path, **fields: browser.open(path, project="small", **fields).text


def test_the_worst_testbed_is_shown_first(browser):
    show = small_project(
        browser, lambda n, gpu: [reading(1 + (gpu == "b" and n > 5) + n % 2 / 1000)], testbeds="ab"
    )
    text = show("/compare", base=sha(5), head=sha(6))
    assert all(words in text for words in ("Regressed: 1 regression", "a: passed", "b: regressed"))


def test_a_short_history_judges_nothing_and_hides_no_large_change(browser):
    show = small_project(
        browser, lambda n, _: [reading(0, trials=[[1 + 2 * n + k / 1000] for k in range(4)])], 2
    )
    text = show("/compare", base=sha(0), head=sha(1))
    assert all(words in text for words in ("Nothing could be judged", "+200%", "does not show its noise"))


def test_a_project_without_a_value_is_not_green(browser):
    show = small_project(browser, lambda *_: [reading("failed")])
    assert "No series has a current value" in show("/overview")
    assert "no data" in show("/badge.svg")


def test_a_suspicion_shows_before_it_is_an_alert(browser):
    show = small_project(browser, lambda n, _: [reading(2 if n == 29 else 1 + n % 3 / 1000)], 30)
    assert all(
        words in show("/overview")
        for words in ("No open regressions", "a change is suspected", "regression?")
    )


def test_a_case_that_fails_has_no_present_energy(browser):
    works = [
        reading(100, metric="throughput", unit="tokens/s"),
        reading(5, metric="energy_per_request", unit="J"),
    ]
    show = small_project(browser, lambda n, _: works if n < 9 else [reading("failed", metric="throughput")])
    assert ("5.000 J" in show("/overview"), "the case is failing" in show("/overview")) == (False, True)


def test_a_revert_is_offered_only_while_the_regression_stands(browser, showcase):
    path = f"/alerts/{showcase.alert_at(story.SLOWER)}"
    assert "git revert" in browser.open(path).text
    browser.submit(path, state="false_alarm")
    assert "git revert" not in browser.open(path).text


def test_a_new_run_shows_on_the_next_page(browser):
    show = small_project(browser, lambda *_: [reading(1)], 2)
    assert "newcomer" not in show("/benchmarks")
    DatabaseArchive(browser.app.state.database).save_run(run_at(2, [reading(1, "newcomer")], project="small"))
    assert all(words in show("/benchmarks") for words in ("newcomer", "Last 3 commits"))
