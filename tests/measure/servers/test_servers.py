"""Model servers that stand in for misbehaviour. test_llama_server.py has a real one."""

import itertools
from types import SimpleNamespace

import psutil
import pytest

from perfwatch.bench.arguments import ARGUMENTS_VARIABLE
from perfwatch.measure.servers import rig as server_rig
from perfwatch.measure.servers import start as server_start
from perfwatch.measure.servers.block import PROMPTS_DIFFER, ServerBlock
from perfwatch.measure.servers.calls import ServedTrial, ServerCall
from perfwatch.measure.trials import rig
from perfwatch.measure.trials.records import CaseRecord, SideRecord
from perfwatch.model.run import Run
from tests.fixtures.project import is_running
from tests.fixtures.recordings import ReplayedCard, ReplayedCards
from tests.fixtures.serving import StandIn, by_metric

pytestmark = pytest.mark.usefixtures("bare_python", "in_process")


@pytest.fixture
def stand_in(tmp_path):
    return StandIn(tmp_path)


@pytest.fixture
def two_starts(monkeypatch):
    """A side's in a block, where precision does not matter."""
    monkeypatch.setattr(server_rig, "PROCESSES_PER_BLOCK", 2)


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(rig, "VOIDED_PAUSE", 0)
    return ReplayedCard(monkeypatch)


def run(project, exits=0):
    (document,) = project.json("run", "HEAD", exits=exits)["runs"]
    return by_metric(Run.model_validate(document).results)


def test_one_start_serves_every_case_and_the_sides_get_the_same_prompts_in_turn(project, stand_in):
    suite = """
        class Shared:
            params, param_names = [3, 4, 5], ["tokens"]

            @serving()
            def track_sizes(self, tokens): return load(tokens, calls=2)

        @serving(slo=bench.Slo(ttft=9), gate=["startup_time"])
        def track_elsewhere(): return load(6, warm_up=0)
    """
    project.commit(stand_in.files(suite, "--name A"))
    project.commit({"flags": "--name B"})
    measured = project.compare()

    starts = stand_in.starts()
    assert "".join(start["name"] for start in starts) in ("ABBABAAB", "BAABABBA")
    orders = {name: [] for name in "AB"}
    for start in starts:
        lengths = [tokens for tokens, _ in start["requests"]]
        orders[start["name"]].append([tokens for tokens, _ in itertools.groupby(lengths)])
        assert sorted(lengths) == [3] * 10 + [4] * 10 + [5] * 10 + [6] * 4  # two warm the server up
        assert sorted(start["requests"]) == sorted(starts[0]["requests"])
    assert sorted(orders["A"]) == sorted(orders["B"])
    assert orders["A"] != [[3, 4, 5, 6]] * 4
    assert len({" ".join(prompt.split()[:2]) for _, prompt in starts[0]["requests"]}) == 34
    assert not any(psutil.pid_exists(start["pid"]) for start in starts)

    results = by_metric(measured.head.results)
    assert [len(trial) for trial in results["sizes", "throughput"].trials] == [2] * 4
    assert results["sizes", "startup_time"].trials == results["elsewhere", "startup_time"].trials
    assert [results[name, "startup_time"].gating for name in ("sizes", "elsewhere")] == [False, True]
    assert results["sizes", "energy_per_request"].reason.startswith("no GPU")
    gating = {row.metric for row in measured.comparison.results if row.gating}
    assert gating == {"throughput", "energy_per_request", "startup_time"}  # equal work is no verdict
    stored = measured.model_dump_json()
    assert "zebra" not in stored
    assert not any(prompt[:30] in stored for _, prompt in starts[0]["requests"])
    assert not [note for note in measured.comparison.notes if "imported no module" in note]


def test_tokens_are_the_servers_count_and_an_empty_chunk_is_not_the_first(project, stand_in, monkeypatch):
    monkeypatch.setattr(server_rig, "PROCESSES_PER_BLOCK", 1)
    suite = f"""
        import os, pathlib
        os.environ[{ARGUMENTS_VARIABLE!r}] = '["--gap", "0.03"]'
        TRACE = bench.read_trace(pathlib.Path(__file__).with_name("trace.csv"))

        @serving(slo=bench.Slo(ttft=0.05), gate=["ttft_p99"])
        def track_trace(): return bench.Load(trace=TRACE, warm_up=0, body={{"min_tokens": 8}})
    """
    flags = "--loading 0.2 --prefill 0.1 --per-chunk 4 --strict"
    trace = "seconds,prompt_tokens,output_tokens\n0,10,8\n0.2,30,12\n"
    project.commit(stand_in.files(suite, flags) | {"benchmarks/trace.csv": trace})
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, "http://proxy.invalid")
    monkeypatch.setenv("no_proxy", "")
    results = {metric: result for (_, metric), result in run(project).items()}

    value = {metric: result.trials[0][0] for metric, result in results.items() if result.trials}
    assert (value["output_length"], value["prompt_length"], value["failed_requests"]) == (10, 20, 0)
    assert value["throughput"] * value["time"] == pytest.approx(20)
    assert value["time"] > 0.2 + 0.1 + 0.06
    assert value["ttft_mean"] > 0.1
    assert value["itl_mean"] > 2 * value["tpot_mean"]
    assert value["startup_time"] > 0.2
    assert value["goodput"] == 0
    assert all(results[metric].gating for metric in ("latency_mean", "success_rate", "output_length"))
    assert results["ttft_p99"].status == "unavailable"
    assert stand_in.starts()[0]["words"][4:6] == ["--gap", "0.03"]


@pytest.mark.usefixtures("two_starts", "in_process")
def test_a_sides_own_variable_overrides_the_benchmarks(project, stand_in):
    suite = """
        script = 'exec python -S server.py --port {port} --journal "$0" --name "$BACKEND"'
        @bench.server(["sh", "-c", script, JOURNAL], env={"BACKEND": "usual"})
        def track_one(): return load(2, requests=1, warm_up=0)
    """
    project.commit(stand_in.files(suite))
    project.perfwatch("compare", "--head-env", "BACKEND=new", "--budget", "0", exits=(0, 1, 2))
    assert {start["name"] for start in stand_in.starts()} == {"usual", "new"}


@pytest.mark.usefixtures("two_starts")
def test_a_head_that_does_less_never_passes(project, stand_in):
    suite = """
        @serving()
        def track_refuses(): return load(10, warm_up=0)
        @serving()
        def track_errs(): return load(11, warm_up=0)
        @serving("--every", "1")
        def track_stops(): return load(12, warm_up=0)
        @serving()
        def track_rarely(): return load(13, warm_up=0)
        track_rarely = bench.case(threshold=0.9, tolerance=0.9)(track_rarely)
    """
    project.commit(stand_in.files(suite.replace("@serving()", '@serving("--every", "2")'), "--prefill 0.03"))
    project.commit({"flags": "--on 10 refuses --on 11 errs --on 12 stops --on 13 refuses"})
    comparison = project.compare().comparison

    found = by_metric(comparison.results)
    for name in ("refuses", "errs"):
        assert (found[name, "success_rate"].verdict, found[name, "success_rate"].head) == ("regression", 0.5)
        assert (found[name, "failed_requests"].base, found[name, "failed_requests"].head) == (0, 2)
    assert (found["stops", "output_length"].verdict, found["stops", "output_length"].change) == (
        "regression",
        pytest.approx(-0.5),
    )
    assert [row.raises_alarm for row in (found["errs", "success_rate"], found["stops", "output_length"])] == [
        True
    ] * 2
    assert not {row.verdict for row in comparison.results} & {"improvement", "unchanged"}
    assert "4 of 8 requests went unserved, against 0 on the base" in found["rarely", "success_rate"].reason
    assert "6.0 tokens a request, against 12.0" in found["stops", "success_rate"].reason
    notes = "\n".join(comparison.notes)
    assert "the head failed requests, which are in no latency: HTTP 500 (The queue is full)." in notes
    assert "an error in mid-stream (Out of blocks)" in notes


def add_block(record, **sides):
    usual = {"started": 0, "ended": 1, "sent": 10, "served": 10, "prompt_tokens": 16, "reading_share": 0}
    block = ServerBlock([record])
    for role in record.sides:
        facts = usual | sides.get(role, {})
        call = ServerCall(**facts, tokens=4 * facts["served"], failures={}, latencies={})
        block.add(record, role, ServedTrial({}, calls=[call]))
    block.finish()
    return record


def test_a_shortfall_is_of_all_blocks_and_a_crash_outlasts_it():
    record = CaseRecord(None, {"base": SideRecord(), "head": SideRecord()})
    assert add_block(record, head={"served": 9}).passing_failure.startswith("1 of 10 requests")
    assert add_block(record, base={"served": 8}).passing_failure is None
    record.passing_failure = "it crashed"
    assert add_block(record, head={"served": 1}).passing_failure == "it crashed"
    assert PROMPTS_DIFFER not in record.notes


def test_a_head_that_cuts_prompts_short_is_noted_and_a_run_has_no_head():
    compared = CaseRecord(None, {"base": SideRecord(), "head": SideRecord()})
    assert add_block(compared, head={"prompt_tokens": 8}).notes == [PROMPTS_DIFFER]
    (note,) = add_block(CaseRecord(None, {"head": SideRecord()}), head={"served": 9}).notes
    assert note.startswith("the server failed requests")


def test_a_paced_warm_up_does_not_count_against_the_timeout(project, stand_in, monkeypatch):
    monkeypatch.setattr(server_rig, "PROCESSES_PER_BLOCK", 1)
    asked, ask = {}, server_start.ServerStart._ask

    def noting(self, request, doing, timeout, *others, **arguments):
        asked[request] = timeout
        return ask(self, request, doing, timeout, *others, **arguments)

    monkeypatch.setattr(server_start.ServerStart, "_ask", noting)
    suite = """
        TRACE = [bench.Arrival(seconds, 4, 2) for seconds in (0, 0.01)]
        @serving(timeout=50)
        def track_paced(): return bench.Load(trace=TRACE, warm_up=4)
    """
    project.commit(stand_in.files(suite))
    run(project)
    assert asked["warm_up_server"] == pytest.approx(50.03)


@pytest.mark.usefixtures("two_starts")
def test_a_crash_fails_its_own_case_and_a_new_server_takes_the_rest(project, stand_in):
    suite = """
        class Shared:
            params, param_names = [3, 4, 5, 6], ["tokens"]

            def setup(self, tokens):
                if tokens == 6:
                    raise NotImplementedError("too long")

            @serving()
            def track_sizes(self, tokens): return load(tokens)
    """
    project.commit(stand_in.files(suite))
    project.commit({"flags": "--on 4 crashes", "benchmarks/edited.py": ""})
    results = project.compare().comparison.results

    found = {row.params["tokens"]: row for row in results if row.metric == "throughput"}
    assert (found["4"].verdict, found["4"].newly_failed) == ("failed", True)
    assert found["4"].reason == "the server exited with 9\nRuntimeError: the engine died …"
    assert (found["3"].processes, found["5"].processes, found["6"].verdict) == (2, 2, "skipped")
    assert (found["3"].reason, found["5"].reason) == (None, None)


def test_a_server_that_goes_wrong_fails_with_the_cause(project, stand_in, tmp_path, monkeypatch):
    monkeypatch.setattr(server_rig, "PROCESSES_PER_BLOCK", 1)
    monkeypatch.setattr(server_start, "MOST_LOGGED_BYTES", 2**20)
    monkeypatch.setattr(server_start, "STOP_SECONDS", 0.2)
    suite = f"""
        def script(text, **options): return bench.server(["sh", "-c", text, "{{port}}"], **options)

        class Exits:
            params = [1, 2, 3]
            @script("echo >> {tmp_path}/tries; echo no weights for --hf-token hunter22; exit 3")
            def track_exits(self, _): return load(2)

        @script("echo $$ > {tmp_path}/pid; echo loading; exec sleep 600", start_timeout=0.5)
        def track_never_healthy(): return load(2)
        @script("trap '' TERM; echo $$ > {tmp_path}/deaf; head -c 2000000 /dev/zero; sleep 600")
        def track_floods(): return load(2)
        @script("echo ValueError: no room; seq 999; echo RuntimeError: See root cause above; exit 1")
        def track_buries_its_cause(): return load(2)
        @script("echo")
        def track_is_a_daemon(): return load(2)
        @serving(health="/healthz")
        def track_has_no_route(): return load(2)
        @bench.server(["build/serve", "{{port}}"])
        def track_is_missing(): return load(2)
        @serving("--on", "9", "hangs")
        def track_is_silent(): return load(9, requests=1, silence=0.5)
        @serving("--no-usage")
        def track_uncounted(): return load(2)
        @serving()
        def track_has_no_chat(): return load(2, api="chat")
        @serving()
        def track_has_no_load(): return [1]
        @serving(needs=bench.Needs())
        def track_needs(): return load(2)
        @bench.server(["python", "-m", "colorsys.serve", "{{port}}"])
        def track_is_installed(): return load(2)
    """
    project.commit(stand_in.files(suite) | {"python/colorsys/__init__.py": ""})
    results = {name: result for (name, _), result in run(project, exits=1).items()}

    assert {name: (result.status, result.reason) for name, result in results.items()} == {
        "exits": (
            "failed",
            "the server exited with 3 before /health answered\nno weights for --hf-token (hidden)",
        ),
        "never_healthy": ("failed", "timed out while the server started, after 0.5 s\nloading"),
        "floods": ("failed", results["floods"].reason),
        "buries_its_cause": (
            "failed",
            "the server exited with 1 before /health answered\nValueError: no room\n…\n"
            "996\n997\n998\n999\nRuntimeError: See root cause above",
        ),
        "is_a_daemon": (
            "failed",
            "the server exited with 0 before /health answered; it must stay in the foreground",
        ),
        "has_no_route": ("failed", 'the server has no route /healthz; set health, as to "/v1/models"'),
        "is_missing": ("failed", "build/serve cannot be started: No such file or directory"),
        "is_silent": ("failed", "every request failed: the server sent nothing for 0.5 s"),
        "uncounted": (
            "unavailable",
            "the server does not count its tokens (`usage`), and chunks are not tokens",
        ),
        "has_no_chat": ("failed", "the server refuses requests to /v1/chat/completions: HTTP 404"),
        "has_no_load": ("failed", "a server's benchmark must return a bench.Load(...), not [1]"),
        "needs": ("skipped", "needs a CUDA GPU; found none"),
        "is_installed": ("failed", results["is_installed"].reason),
    }
    assert results["floods"].reason.startswith("the server logged more than 1 MiB")
    assert 'set paths = ["python"]' in results["is_installed"].reason
    assert (tmp_path / "tries").read_text() == "\n"
    assert not any(is_running(int((tmp_path / name).read_text())) for name in ("pid", "deaf"))


@pytest.mark.usefixtures("two_starts")
def test_a_side_whose_code_configures_two_servers_gets_both(project, stand_in):
    suite = """
        import engine
        SCRIPT = 'exec python -S server.py --port $PORT --name $(cat {cache}/made)$0 --journal $1'

        class Modes:
            params = [3, 4]

            def setup_cache(self): open("made", "w").write("7")

            @bench.server(lambda n: ["sh", "-c", SCRIPT, engine.mode(n), JOURNAL], env={"PORT": "{port}"})
            def track_modes(self, n): return load(n, requests=1)
    """
    project.commit(stand_in.files(suite) | {"engine.py": "def mode(n): return n"})
    project.commit({"engine.py": "def mode(n): return 0"})
    project.compare()
    served = sorted((start["name"], sorted({n for n, _ in start["requests"]})) for start in stand_in.starts())
    assert served == [("70", [3, 4])] * 2 + [("73", [3])] * 2 + [("74", [4])] * 2


def on_card(stand_in, card):
    def listed(_):
        pids = [start["pid"] for start in stand_in.starts() if is_running(start["pid"])]
        return [SimpleNamespace(pid=pid) for pid in (*pids, *card.strangers)]

    card.answer(nvmlDeviceGetComputeRunningProcesses=listed)


def test_the_server_is_no_stranger_and_only_served_requests_have_latency_and_energy(
    project, stand_in, monkeypatch
):
    monkeypatch.setattr(server_rig, "PROCESSES_PER_BLOCK", 1)
    card = ReplayedCards(monkeypatch, 2)
    on_card(stand_in, card)
    suite = """
        @serving(needs=bench.Needs(gpus=2), slo=bench.Slo(None, None))
        def track_long(): return load(60, warm_up=0)
        @serving()
        def track_brief(): return load(2, warm_up=0)
    """
    project.commit(stand_in.files(suite, "--gap 0.025 --on 60 refuses --every 2"))
    measured = project.compare("HEAD", machine=card.machine())

    # A busy machine can spoil one side's window.
    sides = [by_metric(each.results) for each in (measured.base, measured.head)]
    results = next(side for side in sides if ("long", "power") in side)
    assert not [note for note in measured.comparison.notes if "voided" in note]
    value = {metric: result.median for (name, metric), result in results.items() if name == "long"}
    assert value["power"] == pytest.approx(1.9 * card.WATTS, rel=0.15)
    assert value["energy_per_request"] == pytest.approx(value["power"] * value["time"] / 2)
    assert value["energy_per_token"] == pytest.approx(value["energy_per_request"] / 60)
    assert results["long", "energy_per_request"].telemetry[0].highest_clock_mhz == 1980
    assert min(value["latency_mean"], value["latency_p50"]) > 59 * 0.025  # the refusals took no time
    assert value["throughput"] * value["time"] == pytest.approx(2 * 60)
    assert value["goodput"] == pytest.approx(value["request_rate"])
    assert any("more requests" in (side["brief", "energy_per_request"].reason or "") for side in sides)


@pytest.mark.usefixtures("two_starts")
def test_a_passing_stranger_costs_one_start_and_one_that_stays_voids_the_cases(project, stand_in, card):
    visits = [1]

    def listed(_):
        starts = stand_in.starts()
        is_there = (
            starts and starts[-1]["requests"] and is_running(starts[-1]["pid"]) and len(starts) in visits
        )
        return [SimpleNamespace(pid=pid) for pid in (starts[-1]["pid"], 1)] if is_there else []

    card.answer(nvmlDeviceGetComputeRunningProcesses=listed)
    suite = "@serving()\ndef track_one(): return load(2)\n@serving()\ndef track_two(): return load(3)"
    project.commit(stand_in.files(suite))
    comparison = project.compare("HEAD", machine=card.machine()).comparison
    assert (len(stand_in.starts()), comparison.results[0].processes) == (5, 2)
    assert any("voided, as another process was using the GPU (pid 1)" in note for note in comparison.notes)

    visits += range(6, 99)
    results = project.compare("HEAD", machine=card.machine()).comparison.results
    assert [(row.verdict, row.reason[:14]) for row in results] == [("inconclusive", "voided 3 times")] * 2
    assert not any(is_running(start["pid"]) for start in stand_in.starts())
