import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from perfwatch.measure.builds.sides import check_out, with_suite
from perfwatch.measure.cases import Case
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.profilers import ncu_program, nsight
from perfwatch.measure.profilers.nsight import add_counters, deeper_commands
from perfwatch.model.explanation import Kernel, KernelFacts, Stall
from perfwatch.settings import Settings
from tests.fixtures import ncu_stand_in
from tests.fixtures.project import is_running, wait_until

CASE = Case(benchmark="step.time_step", module="benchmarks.step")
SUITE = """
    import json, os, pathlib, subprocess, time
    import engine

    HOME = pathlib.Path(os.environ["STAND_IN"])

    def note(*what):
        with (HOME / "notes").open("a") as notes:
            print(json.dumps([engine.SIDE, os.getpid(), *what]), file=notes)

    def setup():
        note("set-up")
        exec((HOME / "set-up").read_text())

    def time_step():
        started, is_profiled = time.time(), os.path.exists("../go")
        print('"ID","Kernel Name","gpu__time_duration.sum"')
        with open(os.environ["LAUNCHES"], "a") as launches:
            for launch in engine.LAUNCHES:
                print(json.dumps(launch), file=launches)
        if is_profiled:
            exec((HOME / "call").read_text())
        time.sleep(0.05 if is_profiled else 0.005)
        note("profiled" if is_profiled else "warm-up", started, time.time())
    time_step.warmup_time = 0
"""
FLOAT, DOUBLE = "_ZN2at5scaleIfLi4EEEvPT_", "_ZN2at5scaleIdLi4EEEvPT_"
LAUNCHES = {
    "base": [("norm_2", 64, 0.9), ("norm", 8, 0.1), ("norm", 64, 0.2)],
    "head": [("norm", 64, 0.3), (DOUBLE, 64, 0.4), (FLOAT, 64, 0.5)],
}
NORM = KernelFacts(full_name="norm", grid="64", block="128", registers=32, spills=6)
SCALE = KernelFacts(full_name="void at::scale<float, 4>(float*)", grid="64", block="128")
KERNELS = [Kernel(name="norm", base=NORM, head=NORM), Kernel(name="scale", head=SCALE)]
HANG = "note('child', subprocess.Popen(['sleep', '600'], start_new_session=True).pid); time.sleep(600)"


class Bench:
    """Two sides, and the stand-in for ncu on their PATH."""

    def __init__(self, home, sides):
        self.home, self.sides = home, sides

    def count(self, kernels=KERNELS, timeout=120, mood="", set_up="", call=""):
        for name, text in {"mood": mood, "set-up": set_up, "call": call}.items():
            (self.home / name).write_text(text)
        try:
            return add_counters(self.sides, CASE, kernels, self.home, timeout)
        finally:
            pids = [run["pid"] for run in self.read("runs")] + [note[1] for note in self.read("notes")]
            pids += [note[3] for note in self.notes("child")]
            wait_until(lambda: not any(map(is_running, pids)), seconds=5)

    def read(self, name):
        file = self.home / name
        return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []

    def notes(self, kind):
        return [note for note in self.read("notes") if note[2] == kind]


@pytest.fixture
def bench(project, bare_python, tmp_path, monkeypatch):
    home = tmp_path / "stand-in"
    home.mkdir()
    (home / "ncu").write_text(f'#!/bin/sh\n{project.python} -I -S {ncu_stand_in.__file__} "$@"\n')
    (home / "ncu").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:/usr/bin:/bin")
    monkeypatch.setenv("STAND_IN", str(home))
    monkeypatch.setattr(ncu_program, "USUAL_FOLDERS", ())
    for name in ncu_program.CUDA_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    with ExitStack() as stack:
        sides = {}
        for role, launches in LAUNCHES.items():
            sha = project.commit(
                {"benchmarks/step.py": SUITE, "engine.py": f"SIDE, LAUNCHES = {role, launches}"}
            )
            revision, config = project.repository.revision(sha), ProjectConfig(python=project.python)
            checkout = stack.enter_context(check_out(revision, config, Settings().cache_dir))
            sides[role] = stack.enter_context(with_suite(role, checkout, checkout, [checkout]))
        yield Bench(home, sides)


def dram(kernels):
    return [
        facts and facts.counters.get("dram_throughput")
        for each in kernels
        for facts in (each.base, each.head)
    ]


def test_each_side_gets_the_counters_of_its_own_variant_and_shape(bench):
    # Neither set-up ends before the other has begun, and the base's is late.
    together = "while (HOME / 'notes').read_text().count('set-up') < 2: time.sleep(0.01)\n"
    kernels, why_not = bench.count(set_up=together + "time.sleep(0.2 * (engine.SIDE == 'base'))")

    assert (dram(kernels), why_not) == (pytest.approx([0.2, 0.3, None, 0.5]), None)
    norm, scale = kernels[0].head, kernels[1].head
    assert norm.counters["occupancy"] == pytest.approx(0.475)
    assert norm.stalls == [Stall(reason="waiting for Tensor Cores", share=0.8)]
    assert (norm.registers, norm.spills, scale.registers, scale.shared_bytes) == (32, 6, 40, 33_792)
    assert scale.full_name == SCALE.full_name

    (*_, first_start, first_end), (*_, second_start, _) = bench.notes("profiled")
    assert max(end for *_, end in bench.notes("warm-up")) < first_start < first_end < second_start
    for run in bench.read("runs"):
        assert (run["clock_control"], run["pipeline_boost_state"]) == ("none", "dynamic")
        assert (run["profile_from_start"], run["config_file"]) == ("off", "off")


def test_a_side_without_the_kernel_is_not_started_and_a_missing_shape_is_named(bench):
    other_shape = Kernel(name="norm", head=NORM.model_copy(update={"grid": "2x66"}))
    kernels, why_not = bench.count([other_shape, KERNELS[1]])
    assert dram(kernels) == [None, None, None, 0.5]
    assert why_not == (
        "Some counters are missing. On the head, ncu saw no launch of norm in the shape that was traced."
    )
    assert [note[0] for note in bench.notes("set-up")] == ["head"]


def test_forbidden_counters_end_both_sides_at_once(bench):
    error = "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission"
    kernels, why_not = bench.count(mood=error, set_up="time.sleep(600)", timeout=600)
    assert kernels == KERNELS
    assert why_not.startswith("No counters. This user may not read the GPU's counters (ERR_NVGPUCTRPERM).")
    assert why_not.count("NVreg_RestrictProfilingToAdminUsers=0") == 1
    assert len(bench.read("runs")) <= 2


@pytest.mark.parametrize(
    ("error", "words", "is_lasting"),
    [
        ("Profiling failed because a driver resource was unavailable.", "dcgmi profile --pause", False),
        ("a driver resource was unavailable or the user does not have permission", "SYS_ADMIN", False),
        ("Profiling is not supported on device 0.", "not supported on device 0", True),
        ("Cuda driver is not compatible with Nsight Compute.", "does not support this GPU or driver", True),
    ],
)
def test_other_refusals(error, words, is_lasting):
    refusal = ncu_program.refusal_in(f"==PROF== Connected\n==ERROR== {error}\n")
    assert words in refusal.why
    assert refusal.is_lasting == is_lasting
    assert ncu_program.refusal_in(f"the case printed {error}") is None


def test_sides_that_do_not_fit_together_go_alone(bench):
    one_port = (
        "import fcntl; engine.held = (HOME / 'port').open('w')\n"
        "try: fcntl.flock(engine.held, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
        "except OSError: raise MemoryError"
    )
    kernels, why_not = bench.count(set_up=one_port)
    assert (dram(kernels), why_not) == (pytest.approx([0.2, 0.3, None, 0.5]), None)
    assert len(bench.read("runs")) == 3


def test_a_failing_case_is_quoted(bench):
    _, why_not = bench.count(KERNELS[1:], set_up="raise ValueError('no weights')")
    assert why_not.startswith("No counters. On the head, the case, under ncu, failed: ValueError: no weights")


def test_a_side_that_runs_out_of_time_keeps_what_it_had_and_leaves_time_for_the_other(bench, monkeypatch):
    # The clock jumps once the head hangs, so that the test need not wait, and a slow machine cannot fail it.
    class Clock:
        sleep = time.sleep

        def monotonic():
            return time.monotonic() + 400 * bool(bench.notes("child"))

    monkeypatch.setattr(nsight, "time", Clock)
    never_launched = Kernel(name="late", head=KernelFacts(full_name="late"))
    kernels, why_not = bench.count(
        [KERNELS[0], never_launched], 600, call=f"if engine.SIDE == 'head': {HANG}"
    )
    assert dram(kernels) == pytest.approx([0.2, 0.3, None, None])
    assert why_not == "Some counters are missing. On the head, ncu timed out."


def test_an_interrupt_leaves_no_process(bench):
    def interrupt():
        wait_until(lambda: bench.notes("child"))
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        bench.count(call=HANG)
    assert len(bench.notes("set-up")) == 2


def test_a_broken_ncu_and_none(bench):
    ncu = bench.home / "ncu"
    ncu.write_text("#!/bin/sh\necho Unsupported Architecture; exit 3\n")
    assert bench.count(KERNELS[1:])[1] == (
        "No counters. On the head, ncu failed (exit code 3); Unsupported Architecture."
    )
    ncu.write_text("#!/no/such/shell\n")
    assert "ncu cannot be run" in bench.count()[1]
    ncu.unlink()
    for side in bench.sides.values():
        side.checkout.variables["PATH"] = str(bench.home)
    assert bench.count() == (KERNELS, f"No counters. {nsight.NOT_INSTALLED}")


def test_ncu_is_found_in_the_newest_toolkit_and_is_not_npms(tmp_path, monkeypatch):
    for folder in ("cuda-9.2/bin", "cuda-13.0/bin", "node_modules/.bin", "own/bin"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "ncu").touch(mode=0o755)
    monkeypatch.setattr(ncu_program, "USUAL_FOLDERS", [f"{tmp_path.relative_to('/')}/cuda-*/bin"])
    variables = {"PATH": str(tmp_path / "node_modules/.bin")}
    assert ncu_program.find_ncu(variables) == str(tmp_path / "cuda-13.0/bin/ncu")
    assert ncu_program.find_ncu(variables | {"CUDA_HOME": f"{tmp_path}/own"}) == str(tmp_path / "own/bin/ncu")


def test_the_deeper_commands_keep_names_as_text_and_call_that_case(project, bare_python):
    awkward = "a.b $(touch pwned) 'x'"
    suite = f"""
        import engine
        def time_step(name): print("ran", engine.SIDE, name)
        time_step.params = [{awkward!r}, {awkward.replace(".", "-")!r}]
        time_step.param_names, time_step.warmup_time = ["name"], 0
    """
    base = project.repository.revision(project.commit({"engine.py": "SIDE = 'base'"}))
    project.write({"engine.py": "SIDE = 'head'", "benchmarks/step.py": suite})
    tree = project.repository.working_tree()
    case = Case(benchmark="step.time_step", params={"name": awkward})
    kernel = KernelFacts(full_name="k`id`:1")
    record, summarise, count = deeper_commands(
        base, tree, case, [kernel], "base", ["--python", project.python]
    )

    once = record[record.index("perfwatch once") :]
    assert count.endswith(f"--export base {once}")
    assert "--cuda-graph-trace=node" in shlex.split(record)
    assert {"--output=base", "base.nsys-rep"} <= set(shlex.split(summarise))
    assert "--clock-control none" in count
    assert r"::regex:^(k\x60id\x60\x3a1$):1" in shlex.split(count)
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(once, shell=True, cwd=project.root, env=variables, capture_output=True, text=True)
    assert (done.returncode, set(done.stdout.splitlines())) == (0, {f"ran base {awkward}"}), done.stderr

    of_tree = deeper_commands(tree, tree, CASE, [], "head")
    assert len(of_tree) == 2
    assert of_tree[0].endswith(r"--output=head perfwatch once --bench '^step\.time_step$'")


@pytest.mark.gpu
@pytest.mark.parametrize("style", ["kernel", "end_to_end"])
def test_the_real_ncu_counts_a_kernel_of_the_call_and_none_of_the_set_up(project, tmp_path, style):
    if not ncu_program.find_ncu(os.environ):
        pytest.skip("ncu is not installed")
    suite = f"""
        import torch, triton, triton.language as tl
        from perfwatch import bench

        @triton.jit
        def doubled(pointer):
            at = pointer + tl.program_id(0) * 128 + tl.arange(0, 128)
            tl.store(at, 2 * tl.load(at))

        class Step:
            def setup(self):
                self.values = torch.zeros(128 * 64, device="cuda")
                doubled[(8,)](self.values)

            @bench.{style}()
            def time_step(self):
                doubled[(64,)](self.values)
                return self.values
    """
    revision = project.repository.revision(project.commit({"benchmarks/step.py": suite}))
    kernels = [Kernel(name=grid, head=KernelFacts(full_name="doubled", grid=grid)) for grid in ("64", "8")]
    case = Case(benchmark="step.Step.time_step", module="benchmarks.step")
    with (
        check_out(revision, ProjectConfig(), Settings().cache_dir) as checkout,
        with_suite("head", checkout, checkout, [checkout]) as side,
    ):
        (called, set_up), why_not = add_counters({"head": side}, case, kernels, tmp_path, 240)
    if "ERR_NVGPUCTRPERM" in why_not:
        pytest.skip(why_not)
    assert (len(called.head.counters), len(called.head.stalls)) == (7, 3), why_not
    assert set_up.head.counters == {}
