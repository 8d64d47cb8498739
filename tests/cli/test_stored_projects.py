"""The commands on a stored project, against a database and against the service."""

import json
from functools import partial

import pytest

from tests.fixtures.documents import sha
from tests.fixtures.history import noisy, reading, run_at, runs_of

STEP = noisy([100] * 20 + [110] * 10)


def lines_of(runs):
    return "".join(f"{run.model_dump_json()}\n" for run in runs)


@pytest.fixture
def both(perfwatch, shared_server, project_name):
    """Commands on one project: through its database, and through the service as its admin."""

    def command(*arguments, exits=0, **settings):
        ended = perfwatch(*arguments, "--project", project_name, **settings)
        assert ended.exit_code == exits, ended.stderr
        return ended

    token = shared_server.token(project_name, "admin")
    return (
        partial(command, database_url=shared_server.database_url),
        partial(command, server=shared_server.url, token=token),
    )


def test_the_database_and_the_service_give_the_same_answers(both, webhook):
    direct, served = both
    renamed = [run_at(n, [reading(value, "old" if n < 10 else "new\x1b[2J")]) for n, value in enumerate(STEP)]
    assert "Stored 30 runs" in served("import", "-", stdin=lines_of(renamed)).stderr
    served("series", "join", "old", "new\x1b[2J")
    served("budget", "set", "time", "2 min")
    served("project", "set", "--threshold", "2%", "--silent-days", "30")
    served("alerts", "triage", 1, "--state", "False alarm", "--owner", "kernels")
    served("notify", "add", webhook.url)

    (alert,) = json.loads(served("alerts", "--json").stdout)
    assert (alert["commit"], alert["state"]) == (sha(20), "false_alarm")
    assert alert["changes"][0].items() >= {"params": {}, "metric": "time", "verdict": "regression"}.items()
    (series,) = json.loads(served("series", "--json").stdout)
    for question in (
        *(["alerts"], ["alerts", "show", 1], ["alerts", "suspicions"]),
        *(["series"], ["series", "show", series["id"]], ["series", "aliases"]),
        *([noun, "list"] for noun in ("budget", "notify", "token")),
        ["project", "show"],
    ):
        for form in ([], ["--json"]):
            answer = served(*question, *form).stdout
            assert answer == direct(*question, *form).stdout
            assert "\x1b" not in answer
    assert served("export").stdout == direct("export").stdout


def test_both_refuse_the_same_mistakes_in_one_line(both):
    mistakes = {
        "there is no alert 7": ["alerts", "show", 7],
        "number": ["alerts", "show", 2**40],
        "--state": ["alerts", "--state", "closed"],
        "--link": ["alerts", "triage", 1, "--link", "javascript:alert(1)"],
        "give something to change": ["project", "set"],
        '"2%"': ["project", "set", "--threshold", "2"],
        "--baseline": ["project", "set", "--baseline", "abc123"],
        "a number and a unit": ["budget", "set", "time", "1,500ms"],
        "no case or benchmark 'a'": ["series", "join", "a", "b"],
        "there is no token": ["token", "revoke", 2**30],
        "Apprise URL": ["notify", "add", "https://example.com/hook"],
    }
    for command in both:
        for cause, arguments in mistakes.items():
            ended = command(*arguments, exits=2)
            assert (cause in ended.stderr, ended.stderr.count("\n"), ended.stdout) == (True, 1, ""), (
                ended.stderr
            )


def test_a_faulty_file_stores_nothing_and_spares_the_others(perfwatch, tmp_path):
    (tmp_path / "good.jsonl").write_text(lines_of(runs_of([1, 1])))
    (tmp_path / "cut.JSON").write_text(lines_of(runs_of([1, 1], start=2))[:-9])
    joules = run_at(5, [reading(1, unit="J")])
    (tmp_path / "other unit.json").write_text(lines_of([*runs_of([1], start=4), joules]))
    ended = perfwatch("import", tmp_path, tmp_path / "absent.json")
    assert ended.exit_code == 2
    for cause in ("cut.JSON: line 2: not JSON", "unit.json: results.0.unit", "absent.json: No such file"):
        assert cause in ended.stderr
    assert len(perfwatch("export").stdout.splitlines()) == 2
    assert "0 runs; 2 stored already" in perfwatch("import", tmp_path / "good.jsonl").stderr


def test_a_dry_run_prints_documents_and_opens_no_database(perfwatch):
    text = lines_of(runs_of([1, 2]))
    ended = perfwatch("import", "--dry-run", "-", stdin=text, database_url="no database")
    assert (ended.exit_code, ended.stdout) == (0, text)


def test_flags_before_a_subcommand_reach_it(perfwatch):
    for name in ("a", "b"):
        perfwatch("import", "-", "--project", name, stdin=lines_of(runs_of(STEP)))
    assert json.loads(perfwatch("alerts", "--project", "b", "--json", "show", 1).stdout)["commit"] == sha(20)
    assert "say which with --project. Stored projects: a, b" in perfwatch("alerts").stderr


def test_a_main_that_raises_no_alerts_is_pointed_out(perfwatch):
    perfwatch("import", "-", stdin=lines_of([*runs_of([100], branch="add-benchmarks"), *runs_of(STEP)]))
    assert "The longest branch, main, is not the default" in perfwatch("alerts").stderr
    assert perfwatch("project", "set", "--default-branch", "main").stderr == ""
    assert "10% slower" in perfwatch("alerts").stdout


def test_an_empty_postgres_gets_its_first_admin(perfwatch, postgres):
    with postgres.database() as url:
        command = partial(perfwatch, database_url=url)
        assert [command(*each).exit_code for each in (["migrate"], ["project", "create", "acme/engine"])] == [
            0,
            0,
        ]
        made = command("token", "create", "--project", "acme/engine", "--scope", "admin", "--name", "ops")
        assert made.stdout.startswith("pw_")
        (listed,) = json.loads(command("token", "list", "--json").stdout)
        assert (listed["scope"], listed["name"], "token" in listed) == ("admin", "ops", False)


def test_an_admin_makes_and_revokes_tokens_through_the_service(both, shared_server, project_name):
    _, served = both
    reader = served("token", "create", "--scope", "read").stdout.strip()
    served("alerts", token=reader)
    assert "needs the scope admin" in served("token", "create", token=reader, exits=2).stderr
    served("token", "revoke", json.loads(served("token", "list", "--json").stdout)[-1]["id"])
    assert "401" in served("alerts", token=reader, exits=2).stderr
