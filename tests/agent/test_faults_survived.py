"""What happens to a job when its agent, the service, the commit or the machine breaks."""

import time
from datetime import UTC, datetime

import pytest

from perfwatch.agent.devices import Rack
from perfwatch.agent.starting import REPEATED_SIGNAL_SECONDS
from perfwatch.measure.hardware.locks import DeviceLock
from perfwatch.model.job import ComparisonRequest
from perfwatch.store.projects import lock_project
from perfwatch.tracking.operations import jobs
from tests.fixtures.disk import small_disk
from tests.fixtures.history import PROJECT
from tests.fixtures.project import TRACK_COST, Project, is_running, wait_until

# It says where it is, and stays there for as long as a file of that name exists.
GATE = """
    import os, pathlib, time
    def wait_at(stage):
        gate = pathlib.Path(os.environ["GATES"], stage)
        if gate.exists():
            gate.with_suffix(".new").write_text(str(os.getpid()))
            gate.with_suffix(".new").rename(gate.with_suffix(".reached"))
        while gate.exists():
            time.sleep(0.02)
"""
FILES = {
    "gate.py": GATE,
    "engine.py": "COST = 1\n",
    "perfwatch.toml": """build = 'python -c "import gate; gate.wait_at(\\"build\\")"'\n""",
    "benchmarks/cost.py": "import engine, gate\ndef track_a(): gate.wait_at('trial'); return engine.COST\n",
}


@pytest.fixture
def gates(site, monkeypatch):
    class Gates:
        def close(self, stage):
            (site.folder / f"{stage}.reached").unlink(missing_ok=True)
            (site.folder / stage).touch()

        def waiting_at(self, stage):
            wait_until((site.folder / f"{stage}.reached").exists)
            return int((site.folder / f"{stage}.reached").read_text())

        def open(self, stage):
            (site.folder / stage).unlink()

    monkeypatch.setenv("GATES", str(site.folder))
    return Gates()


def kill(process):
    process.kill()
    process.wait()


@pytest.mark.usefixtures("bare_default_python")
def test_a_job_builds_without_its_device_and_measures_with_it(site, project, gates):
    sha = project.commit(FILES)
    site.watch(project.root)
    site.serve()
    gates.close("build")
    gates.close("trial")
    agent = site.agent("one")
    gates.waiting_at("build")
    lock, lent_at = DeviceLock(agent.home, Rack([], agent.home).ids[0]), time.monotonic()
    assert lock.take_if_free()
    gates.open("build")
    time.sleep(2)
    assert not (site.folder / "trial.reached").exists()
    lent = time.monotonic() - lent_at
    lock.release()
    gates.waiting_at("trial")
    assert not lock.take_if_free()
    gates.open("trial")
    (attempt,) = site.attempts(site.wait_for(sha))
    whole = (datetime.now(UTC) - attempt.started_at).total_seconds()
    assert attempt.log.count("its log is") == 1
    assert attempt.seconds < whole - lent


@pytest.mark.usefixtures("bare_default_python")
def test_kill_9_at_any_stage_loses_no_job_and_stores_nothing_twice(site, project, gates):
    sha = project.commit(FILES)
    site.settings["lease_seconds"] = "2"
    site.watch(project.root)
    site.serve()
    for stage in ("build", "trial"):
        gates.close(stage)
        agent = site.agent("one")
        measured_code = gates.waiting_at(stage)
        kill(agent)
        wait_until(lambda pid=measured_code: not is_running(pid))
        gates.open(stage)

    gates.close("trial")
    agent = site.agent("one")
    gates.waiting_at("trial")
    with site.database.writing() as connection:  # so that the service dies while it stores the report
        lock_project(connection, PROJECT)
        gates.open("trial")
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        wait_until(
            lambda: connection.exec_driver_sql(waiting).scalar() and list(agent.home.rglob("report.json"))
        )
        kill(site.server.process)
    wait_until(lambda: "cannot reach" in agent.log())
    kill(agent)
    (spooled,) = agent.home.rglob("report.json")
    report = spooled.read_bytes()

    site.serve()
    for _ in ("delivered", "and again, as if it had died just before it could forget it"):
        spooled.write_bytes(report)
        assert site.agent("one", "--until-idle").wait(60) == 0
        assert not spooled.exists()
    (job,) = site.jobs()
    assert (job.state, [attempt.outcome for attempt in site.attempts(job)]) == (
        "done",
        ["lost", "lost", "done"],
    )
    assert [run.commit.sha for run in site.runs()] == [sha]


@pytest.mark.usefixtures("bare_default_python")
def test_a_signal_drains_a_second_gives_the_job_back_and_a_cancel_stops_it(site, project, gates):
    sha = project.commit(FILES)
    site.settings["lease_seconds"] = "3"
    site.watch(project.root)
    site.serve()
    gates.close("trial")
    agent = site.agent("one")
    trial = gates.waiting_at("trial")
    agent.terminate()
    wait_until(lambda: "Measuring" in site.attempts(site.jobs()[0])[0].log)
    time.sleep(2 * REPEATED_SIGNAL_SECONDS)
    assert is_running(trial)
    agent.terminate()
    assert (agent.wait(60), is_running(trial)) == (0, False)
    assert [attempt.outcome for attempt in site.attempts(site.jobs()[0])] == ["given_back"]

    gates.close("trial")
    agent = site.agent("one")
    trial = gates.waiting_at("trial")
    gates.close("trial")
    sha = project.commit({"NOTES": ""})
    site.call(jobs.cancel_job, site.jobs()[0].id)
    wait_until(lambda: not is_running(trial))
    gates.waiting_at("trial")
    agent.terminate()
    wait_until(lambda: agent.log().count("Stopping") == 2)
    gates.open("trial")
    assert agent.wait(60) == 0
    assert [run.commit.sha for run in site.runs()] == [sha]


@pytest.mark.usefixtures("bare_default_python")
def test_a_broken_commit_is_told_from_a_broken_machine(site, project):
    build = 'build = "test -e $COMPILER && python engine.py"\n'
    project.commit({"engine.py": "COST = 1\n", "benchmarks/cost.py": TRACK_COST, "perfwatch.toml": build})
    (compiler := site.folder / "compiler").touch()
    site.watch(project.root)
    site.serve()
    agent = site.agent("one", "--cache-gb", "0", COMPILER=str(compiler))
    site.wait_for(project.git("rev-parse", "HEAD"))

    broken = site.wait_for(project.commit({"engine.py": "COST = = 1\n"}))
    assert broken.reason == "no case ran at this commit"
    (result,) = site.runs()[-1].results
    assert (result.benchmark, result.status) == ("cost.track_cost", "failed")
    site.wait_until_idle()  # or the job that confirms the failure would be the one to meet the broken machine
    wait_until(lambda: not list(agent.home.rglob("checkouts/*")))

    compiler.unlink()
    sound = project.commit({"engine.py": "COST = 1  # mended\n"})
    wait_until(lambda: "fails on this machine too" in agent.log())
    assert sound not in [run.commit.sha for run in site.runs()]
    assert [job.state for job in site.jobs() if job.head == sound] == ["queued"]


@pytest.mark.usefixtures("bare_default_python")
def test_a_disk_that_fills_loses_no_result_and_gets_no_more_jobs(site, project, gates):
    sha = project.commit({name: text for name, text in FILES.items() if name != "perfwatch.toml"})
    site.watch(project.root)
    site.serve()
    gates.close("trial")
    with small_disk(site.folder / "disk") as disk:
        agent = site.agent("one", "--until-idle", disk=disk)
        gates.waiting_at("trial")
        disk.fill()
        gates.open("trial")
        assert (agent.wait(60), "64 MiB is free" in agent.log()) == (2, True)
    (run,) = site.runs()
    assert (run.commit.sha, [result.status for result in run.results]) == (sha, ["ok"])


def test_a_fork_runs_in_the_wrapper_with_no_secret_and_leaves_nothing_behind(site, project):
    library = Project(site.folder / "library")
    library.commit({"cost.py": "COST = 1\n"})
    project.git(
        "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(library.root), "library"
    )
    base = project.commit({"engine.py": "from library.cost import COST\n", "benchmarks/cost.py": TRACK_COST})
    pinned = library.commit({"cost.py": "COST = 2\n"})
    project.git("update-index", "--cacheinfo", f"160000,{pinned},library")
    project.git("commit", "--quiet", "--message", "Update the library")
    head = project.git("rev-parse", "HEAD")
    project.git("update-ref", "refs/pull/1/head", head)
    project.git("reset", "--quiet", "--soft", base)
    site.watch(project.root)
    site.serve()
    site.call(
        jobs.request_comparison, ComparisonRequest(base=base, head=head, ref="refs/pull/1/head", fork=True)
    )
    site.call(jobs.request_comparison, ComparisonRequest(base=base, head="a" * 40))

    seen, token = site.folder / "seen", site.token("pull_request")
    wrapper = f"""sh -c 'env > {seen}; exec "$@"' wrapper"""
    others = {"COPY": f"Bearer {token}", "HF_TOKEN": "hub-secret", "TOKENIZERS_PARALLELISM": "false"}
    agent = site.agent("one", "--until-idle", "--isolate", wrapper, scope="pull_request", **others)
    assert agent.wait(120) == 0
    assert "TOKENIZERS_PARALLELISM" in seen.read_text()
    assert not any(secret in seen.read_text() for secret in (token, "hub-secret", "PERFWATCH_"))
    assert not [*agent.home.rglob("checkouts"), *agent.home.rglob("job-*")]
    compared, absent = site.jobs()
    assert (absent.state, absent.reason) == ("failed", f"the repository has no commit {'a' * 40}")
    with site.server.client(PROJECT) as client:
        (row,) = client.get(f"/api/v1/comparisons/{compared.result}").json()["results"]
    assert (row["base"], row["head"]) == (1, 2)
