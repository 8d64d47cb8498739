"""A wrapped command's executions are interleaved trials, and what it writes are its cases."""

import itertools
from types import SimpleNamespace

import pytest

from perfwatch.analysis.cost.tokens import with_cost
from perfwatch.measure.trials import rig
from perfwatch.measure.wrapped import execution
from tests.fixtures.project import is_running, rows, wait_until
from tests.fixtures.recordings import ReplayedCard
from tests.fixtures.wrapped import ONE_SERVER, google_report, verdicts, vllm_report, wrapping

pytestmark = pytest.mark.usefixtures("bare_python")

# It leaves both its parent and its process group.
DAEMON = "(setsid sh -c 'echo $$ > {0}; exec sleep 600' &); until [ -s {0} ]; do sleep 0.01; done"


def test_each_written_case_has_its_own_verdict_from_interleaved_executions(project, tmp_path):
    suite = f"""
        from perfwatch import bench

        def log(event):
            print(event, file=open("{tmp_path}/log", "a"), flush=True)

        class Tool:
            params, param_names = [8], ["size"]

            def setup(self, size): log("setup")
            def teardown(self, size): log("teardown")

            @bench.command(threshold=0.2, tolerance=0.2)
            def track_all(self, size):
                return ["sh", "-c", 'cat side >> $LOG; sed "s|here|$PWD/here|" built > $0', "{{output}}.json"]
    """

    settings = f"""{ONE_SERVER}build = "cp report built"
        env.LOG = "{tmp_path}/log"
        cases = [{{match = "strict", threshold = 0}}]
    """
    project.write({"perfwatch.toml": settings, "benchmarks/b.py": suite})

    def side(name, **times):
        return {"report": google_report(**times, here=1), "side": f"{name}\n"}

    project.commit(side("A", slow=10, within=10, strict=10, old=1, breaks=1, broken="oom", stops=1))
    project.commit(side("B", slow=15, within=11, strict=11, young=1, breaks="bad", broken="oom", stops=None))
    measured = project.compare(budget=60)

    found = {row.benchmark: row for row in measured.comparison.results}
    assert {name: (row.verdict, row.newly_failed) for name, row in found.items()} == {
        "slow": ("regression", False),
        "within": ("unchanged", False),
        "strict": ("regression", False),
        "here": ("unchanged", False),
        "old": ("gone", False),
        "young": ("new", False),
        "breaks": ("failed", True),
        "broken": ("failed", False),
        "stops": ("skipped", False),
    }
    slow = found["slow"]
    assert (slow.case, slow.change, slow.method) == ("slow(size=8)", pytest.approx(0.5), "google-benchmark")
    assert (found["breaks"].reason, found["stops"].reason) == ("bad", "no such device; it ran on the base")
    events = (tmp_path / "log").read_text().split()
    sides = "".join(events[1::3])
    assert {sides[:8], sides[8:]} <= {"ABBABAAB", "BAABABBA"}  # the second block confirms the change
    assert (events[::3], events[2::3]) == (["setup"] * 16, ["teardown"] * 16)
    assert not [note for note in measured.comparison.notes if "imported no module" in note]


@pytest.mark.usefixtures("in_process")
def test_a_command_that_goes_wrong_fails_with_the_cause(project, tmp_path, monkeypatch):
    monkeypatch.setattr(execution, "MOST_BYTES_ON_DISK", 2**20)
    mishaps = {
        "exits": ("cp report {output}; echo no driver >&2; exit 3", "exited with 3\nno driver"),
        "crashes": ("kill -SEGV $$", "Segmentation fault"),
        "forgets": ("echo usage: {output}", "wrote no file at {output}\nusage:"),
        "is_silent": ("true", "it is empty"),
        "is_stale": ("cp report {output}; touch -t 202001010000 {output}", "stale"),
        "is_cut": ("head -c 40 report", "cut short"),
        "writes_two": (
            "cp report {output}.a; cp report {output}.b",
            "output.a, output.b; bench.command(file",
        ),
        "floods": ("head -c 2000000 /dev/zero; sleep 600", "wrote more than 1 MiB"),
        "varies": ("sed s/copy/copy$$/ report", None),
    }
    others = f"""
        @bench.command(timeout=1)
        def track_hangs(): return ["sh", "-c", "{DAEMON.format(tmp_path / "pid")}; echo stuck >&2; sleep 600"]
        @bench.command()
        def track_is_missing(): return ["build/bench"]
        @bench.command()
        def track_is_text(): return "cat report"
        @bench.command(needs=bench.Needs())
        def track_needs(): return ["false"]
        @bench.command(file="*.b")
        def track_chooses(): return ["sh", "-c", "touch {{output}}.a; cp report {{output}}.b"]
        @bench.command()
        def track_clashes(): return ["cat", "report"]
    """
    suite = wrapping(**{name: script for name, (script, _) in mishaps.items()})
    project.commit(
        suite
        | {
            "report": google_report(copy=1),
            "benchmarks/c.py": "\n        from perfwatch import bench" + others,
        }
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (run,) = project.json("run", "HEAD", exits=1)["runs"]
    found = {result["benchmark"].rpartition("track_")[2]: result for result in run["results"]}

    reasons = {name: reason for name, (_, reason) in mishaps.items() if reason} | {
        "hangs": "timed out while running, after 1 s\nstuck",
        "is_missing": "build/bench cannot be started",
        "is_text": "a list of words",
        "clashes": "it writes copy, which is a case of c.track_chooses",
    }
    for name, reason in reasons.items():
        assert (found[name]["status"], found[name]["trials"]) == ("failed", [])
        assert reason in found[name]["reason"]
    assert (found["needs"]["status"], found["needs"]["reason"]) == ("skipped", "needs a CUDA GPU; found none")
    assert len(found["copy"]["trials"]) == 4
    assert sum("only 1 of the command's 4" in (each["reason"] or "") for each in found.values()) == 4
    assert not is_running(int((tmp_path / "pid").read_text()))


def test_a_failing_head_costs_one_execution_a_side_and_fails_the_bases_cases(project, tmp_path):
    suite = wrapping(tool=f"echo >> {tmp_path}/log; cat report", always="false")
    project.commit(suite | {"report": google_report(copy=1)})
    project.commit({"report": None, "benchmarks/edited.py": ""})
    found = rows(project.compare())
    assert {name: (row.verdict, row.newly_failed) for name, row in found.items()} == {
        "track_tool": ("failed", True),
        "copy": ("failed", True),
        "track_always": ("failed", False),
    }
    assert len((tmp_path / "log").read_text()) == 2


def test_a_passing_failure_a_moved_case_and_a_lost_metric_hide_nothing(project, tmp_path):
    third_fails = f"echo >> {tmp_path}/log; [ $(wc -l < {tmp_path}/log) != 3 ] && cat first.csv"
    stops_its_group = "trap '' TERM; kill 0; cat second.csv"

    def tables(first, second):
        header = "benchmark,metric,value,unit\n"
        return {"first.csv": header + first, "second.csv": header + second}

    suite = wrapping(first=third_fails, second=stops_its_group)
    project.commit(
        suite | tables("a,time,1,s\nmoved,time,1,s\n", "b,time,1,s\nb,lost,1,s\nshared,time,1,s\n")
    )
    project.commit(tables("a,time,2,s\nshared,time,1,s\n", "b,time,2,s\nmoved,time,1,s\nshared,time,1,s\n"))
    found = project.compare().comparison.results
    assert {(row.benchmark, row.metric, row.verdict, row.newly_failed) for row in found} == {
        ("a", "time", "regression", False),
        ("b", "time", "regression", False),
        ("b", "lost", "unavailable", False),
        ("moved", "time", "new", False),
        ("shared", "time", "new", False),
        ("b.track_second", "command_time", "failed", True),
    }


def test_killing_perfwatch_ends_a_commands_daemon(project, tmp_path):
    pid = tmp_path / "pid"
    project.commit(wrapping(tool=f"{DAEMON.format(pid)}; sleep 600"))
    with project.start("compare", "HEAD") as command:
        wait_until(lambda: pid.exists() and pid.read_text())
        assert is_running(int(pid.read_text()))
        command.kill()
    wait_until(lambda: not is_running(int(pid.read_text())), seconds=30)


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(rig, "VOIDED_PAUSE", 0)
    return ReplayedCard(monkeypatch)


def test_a_commands_daemon_is_no_stranger_and_serving_gets_telemetry_and_cost(project, card, tmp_path):
    pid = tmp_path / "pid"

    def on_card(_):
        listed = map(int, pid.read_text().split()) if pid.exists() else ()
        return [SimpleNamespace(pid=each) for each in listed if is_running(each)]

    card.answer(nvmlDeviceGetComputeRunningProcesses=on_card)
    card.reason_masks = itertools.repeat(0x4)
    suite = wrapping(serve=f"rm -f {pid}; {DAEMON.format(pid)}; cat report")
    project.commit(suite | {"report": vllm_report(num_prompts=1000, completed=999)})
    measured = project.compare("HEAD", machine=card.machine(), gpu_hour_price=3.6)

    found = {row.metric: row for row in with_cost(measured.comparison).results}
    assert (found["cost"].verdict, found["cost"].head) == ("unchanged", pytest.approx(1))
    assert not [metric for metric in found if "energy" in metric]
    assert (
        "b.track_serve: the head's output holds failed requests, which are in no value."
        in measured.comparison.notes
    )
    (rate,) = (result for result in measured.head.results if result.metric == "throughput")
    assert [(t.highest_clock_mhz, t.throttle_reasons) for t in rate.telemetry] == [(1980, ["power cap"])] * 4


def test_a_stranger_ends_the_command_at_once_and_the_driver_answers_needs(project, card):
    card.strangers = [1]
    card.answer(
        nvmlDeviceGetCudaComputeCapability=lambda _: (9, 0),
    )
    too_new = wrapping("needs=bench.Needs(capability=(10, 0))", newer="false")["benchmarks/b.py"]
    project.commit(
        wrapping("needs=bench.Needs(memory_gb=40)", tool="sleep 600") | {"benchmarks/c.py": too_new}
    )
    measured = project.compare("HEAD", machine=card.machine())
    assert verdicts(measured) == {"track_tool": "inconclusive", "track_newer": "skipped"}
    assert rows(measured)["track_tool"].reason.startswith("voided 3 times: another process")
    assert rows(measured)["track_newer"].reason == "needs compute capability 10.0; found 9.0"
