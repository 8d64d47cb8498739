"""Trials are fresh, interleaved processes, and a case that goes wrong costs only itself."""

import itertools
from collections import Counter

import pytest

from tests.fixtures.project import is_running, rows

LOGGING_SUITE = """
    import os, random, time
    import engine
    from perfwatch import bench

    def log(event, detail=""):
        with open("{log}", "a") as file:
            print(event, engine.SIDE, os.getpid(), detail or "-", file=file)

    class Work:
        warmup_time = 0

        def setup(self):
            log("setup", random.random())
            time.sleep(0.06)

        def teardown(self):
            log("teardown")

        @bench.case({options})
        def time_work(self):
            log("call")
            time.sleep(0.002)
"""


def logged_comparison(project, log, options="", **flags):
    suite = LOGGING_SUITE.format(log=log, options=options)
    project.commit({"engine.py": "SIDE = 'base'", "benchmarks/b.py": suite})
    project.commit({"engine.py": "SIDE = 'head'"})
    measured = project.compare(**flags)
    return rows(measured)["Work.time_work"], [line.split() for line in log.read_text().splitlines()]


def test_fresh_processes_take_balanced_turns_with_one_seeded_untimed_setup_each(project, tmp_path):
    row, events = logged_comparison(project, tmp_path / "log")
    assert 0.002 < row.head < 0.06

    setups = [event for event in events if event[0] == "setup"]
    assert Counter(side for _, side, _, _ in setups) == {"base": 5, "head": 5}  # a scout and four trials
    assert len({pid for _, _, pid, _ in setups}) == 10 == sum(event[0] == "teardown" for event in events)
    assert len({drawn for *_, drawn in setups}) == 1

    turns = [side for (side, _), _ in itertools.groupby(e[1:3] for e in events if e[0] == "call")]
    assert len(turns) > 32
    assert max(len(list(same)) for _, same in itertools.groupby(turns[-32:])) <= 2


@pytest.mark.usefixtures("bare_python", "few_rounds")
def test_inputs_are_allocated_several_times_over(project, tmp_path):
    _, events = logged_comparison(project, tmp_path / "log", "copies=3")
    assert set(Counter(pid for event, _, pid, _ in events if event == "setup").values()) == {3}


@pytest.mark.usefixtures("bare_python")
def test_processes_that_cannot_be_alive_together_take_turns_in_abba_order(project, tmp_path):
    suite = f"""
        import fcntl
        import engine

        class Model:
            def setup(self):
                self.memory = open("{tmp_path}/memory", "w")
                fcntl.flock(self.memory, fcntl.LOCK_EX | fcntl.LOCK_NB)

            def track_cost(self):
                print(engine.COST, end="", file=open("{tmp_path}/order", "a"), flush=True)
                return engine.COST
    """
    project.commit({"engine.py": "COST = 1", "benchmarks/b.py": suite})
    project.commit({"engine.py": "COST = 2"})
    measured = project.compare()
    assert rows(measured)["Model.track_cost"].verdict == "regression"
    assert (tmp_path / "order").read_text()[-8:] in ("12212112", "21121221")
    assert any("one at a time" in note for note in measured.comparison.notes)


MISHAPS = """
    import ctypes, os, signal, subprocess, sys, time
    from engine import BROKEN
    from perfwatch import bench

    def track_raises():
        return 1 / (not BROKEN)

    def track_segfault():
        return ctypes.string_at(0) if BROKEN else 1

    def track_exits():
        return sys.exit(0) if BROKEN else 1

    def track_killed():
        return os.kill(os.getpid(), signal.SIGKILL) if BROKEN else 1

    def track_out_of_memory():
        return bytearray(2**60) if BROKEN else 1

    def track_hangs():
        if BROKEN:
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            print(child.pid, file=open("{folder}/child", "w"), flush=True)
            time.sleep(600)
        return 1
    track_hangs.timeout = 3

    @bench.case(reference=lambda: [1.0, 2.0])
    def time_wrong():
        return [1.0, 2.0 + BROKEN]
    time_wrong.warmup_time = 0

    def track_not_a_number():
        return "fast" if BROKEN else 1

    def track_always_broken():
        raise RuntimeError("as before")

    def track_noisy():
        print("x" * 200_000)
        return 1
"""


@pytest.mark.usefixtures("bare_python")
def test_a_case_that_goes_wrong_is_failed_and_the_others_go_on(project, tmp_path):
    project.commit({"engine.py": "BROKEN = False", "benchmarks/b.py": MISHAPS.format(folder=tmp_path)})
    project.commit({"engine.py": "BROKEN = True"})
    measured = project.compare()
    found = rows(measured)

    for name, reason in {
        "track_raises": "ZeroDivisionError: division by zero (benchmarks/b.py:7)",
        "track_segfault": "Segmentation fault",
        "track_exits": "SystemExit",
        "track_killed": "perhaps for lack of memory",
        "track_out_of_memory": "MemoryError",
        "track_hangs": "timed out while running, after 3 s",
        "time_wrong": "wrong output[1]: 3.0, where the reference gives 2.0",
        "track_not_a_number": "must be a finite number",
    }.items():
        assert (found[name].verdict, found[name].newly_failed, found[name].change) == ("failed", True, None)
        assert reason in found[name].reason
    assert (found["track_always_broken"].verdict, found["track_always_broken"].newly_failed) == (
        "failed",
        False,
    )
    assert found["track_noisy"].verdict == "unchanged"
    assert Counter(result.status for result in measured.head.results) == {"failed": 9, "ok": 1}
    assert not is_running(int((tmp_path / "child").read_text()))


@pytest.mark.usefixtures("bare_python", "few_rounds")
def test_a_crash_in_a_shared_process_spares_the_other_cases(project):
    suite = """
        import os
        from engine import BROKEN
        from perfwatch import bench

        warmup_time = 0

        @bench.end_to_end()
        def time_first(): pass

        @bench.end_to_end()
        def time_crashes(): BROKEN and os.abort()

        @bench.end_to_end()
        def time_last(): pass
    """
    project.commit({"engine.py": "BROKEN = False", "benchmarks/b.py": suite})
    project.commit({"engine.py": "BROKEN = True"})
    found = rows(project.compare(share_processes=True))
    assert {name: row.processes for name, row in found.items()} == {
        "time_first": 4,
        "time_crashes": 0,
        "time_last": 4,
    }
    assert "Aborted" in found["time_crashes"].reason


@pytest.mark.usefixtures("bare_python")
def test_a_failure_in_one_of_the_heads_processes_is_no_pass(project, tmp_path):
    once = f"""
        def cost():
            with open("{tmp_path}/calls", "a") as calls:
                calls.write("x")
                assert calls.tell() != 3, "illegal memory access"
            return 1
    """
    suite = "import engine\ndef track_cost(): return engine.cost()"
    project.commit({"engine.py": "def cost(): return 1", "benchmarks/b.py": suite})
    project.commit({"engine.py": once})
    row = rows(project.compare())["track_cost"]
    assert row.verdict == "inconclusive"
    assert "illegal memory access" in row.reason


@pytest.mark.usefixtures("bare_python")
def test_compiling_is_not_taken_for_a_hang(project):
    suite = """
        import os, pathlib, time
        def track_cost():
            cache = pathlib.Path(os.environ["TRITON_CACHE_DIR"])
            if not cache.exists():
                cache.mkdir(parents=True)
                for kernel in range(25):
                    (cache / str(kernel)).touch()
                    time.sleep(0.1)
            return 1
    """
    project.commit({"benchmarks/b.py": suite})
    assert rows(project.compare("HEAD", timeout=1.5))["track_cost"].verdict == "unchanged"


@pytest.mark.usefixtures("bare_python")
def test_teardown_follows_a_failure_and_a_forked_child_does_not_answer(project, tmp_path):
    suite = f"""
        import os, sys
        def track_raises(): raise ValueError
        track_raises.teardown = lambda: open("{tmp_path}/torn-down", "w").close()
        def track_forks():
            if not os.fork():
                sys.exit(0)
            os.wait()
            return {{"samples": [1, 2, 9], "number": 1}}
    """
    project.commit({"benchmarks/b.py": suite})
    assert rows(project.compare("HEAD"))["track_forks"].head == pytest.approx(2)
    assert (tmp_path / "torn-down").exists()


@pytest.mark.usefixtures("bare_python")
def test_setup_cache_may_change_folder(project, tmp_path):
    suite = f"""
        import os
        def setup_cache():
            os.chdir("{tmp_path}")
            return 7
        def track_cost(cache): return cache
    """
    project.commit({"benchmarks/b.py": suite})
    assert rows(project.compare("HEAD"))["track_cost"].head == pytest.approx(7)
