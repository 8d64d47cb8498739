"""A real model server on loopback: llama.cpp's, with random weights."""

import shlex
import signal

import psutil
import pytest

from perfwatch.measure.servers import rig as server_rig
from perfwatch.model.run import Run
from tests.fixtures.project import is_running, wait_until
from tests.fixtures.serving import by_metric
from tests.fixtures.wrapped import ONE_SERVER

pytestmark = pytest.mark.usefixtures("bare_python")


@pytest.fixture
def commit(project, llama_command, tmp_path):
    """The server is the child of a script in the tree, and leaves its pid and port in `address`."""

    def commit_suite(load, flags="", teardown="pass"):
        suite = f"""
            import urllib.request
            from perfwatch import bench

            class Llama:
                params, param_names = {list(load)}, ["load"]

                @bench.server(["sh", "serve.sh", "{{port}}"], tolerance=0.5)
                def track_serve(self, load): return bench.Load(**{load}[load])

                def teardown(self, load): {teardown}
        """
        script = f'{shlex.join(llama_command)} "$@" {flags} & echo $! $1 > {tmp_path}/address; wait'
        project.commit({"benchmarks/b.py": suite, "serve.sh": script, "perfwatch.toml": ONE_SERVER})

    return commit_suite


@pytest.mark.usefixtures("in_process")
def test_token_counts_are_the_servers_own_and_no_prompt_is_found_in_its_cache(
    project, commit, tmp_path, monkeypatch
):
    monkeypatch.setattr(server_rig, "PROCESSES_PER_BLOCK", 2)
    sizes = {"requests": 10, "prompt_tokens": (20, 90), "output_tokens": (2, 30), "warm_up": 0}
    loads = {"closed": sizes | {"concurrency": 3, "calls": 2}, "chat": sizes | {"rate": 200, "api": "chat"}}
    page = f"'http://127.0.0.1:%s/metrics' % open('{tmp_path}/address').read().split()[1]"
    counters = f"urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open({page}).read().decode()"
    commit(loads, teardown=f"open('{tmp_path}/counted', 'a').write({counters})")
    (document,) = project.json("run", "HEAD")["runs"]

    trials = {(r.params["load"], r.metric): r.trials for r in Run.model_validate(document).results}
    lines = [line.split() for line in (tmp_path / "counted").read_text().splitlines()]
    # Each start's totals, after its second case. Each case has one request more, to settle the fields.
    generated, processed = (
        [int(line[1]) for line in lines if line[0] == f"llamacpp:{name}_total"][1::2]
        for name in ("tokens_predicted", "prompt_tokens")
    )
    assert len(generated) == 2
    for start in range(2):
        rates, times, prompts = (
            [value for load in loads for value in trials[load, metric][start]]
            for metric in ("throughput", "time", "prompt_length")
        )
        counted = sum(rate * seconds for rate, seconds in zip(rates, times, strict=True))
        assert counted == pytest.approx(generated[start] - 2 * len(loads), abs=1e-6)
        # The token that begins every text may be cached.
        assert processed[start] >= 10 * sum(prompts) - 30
    assert trials["closed", "failed_requests"] == trials["chat", "failed_requests"] == [[0]] * 2


def test_a_slower_configuration_is_flagged(project, commit):
    load = {
        "prefill": {"requests": 3, "concurrency": 1, "prompt_tokens": 200, "output_tokens": 2, "warm_up": 0}
    }
    commit(load)
    commit(load, flags="--ubatch-size 1")
    found = by_metric(project.compare(budget=300).comparison.results)
    assert found["serve", "throughput"].verdict == "regression"
    assert found["serve", "ttft_mean"].change > 0.5
    assert (found["serve", "output_length"].verdict, found["serve", "prompt_length"].head) == (
        "unchanged",
        pytest.approx(201),
    )


@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL", "SIGKILL to its own processes too"])
def test_killing_perfwatch_leaves_no_server(project, commit, tmp_path, ending):
    commit({"endless": {"requests": 10_000, "concurrency": 1, "prompt_tokens": 1, "output_tokens": 400}})
    address = tmp_path / "address"
    with project.start("run", "HEAD") as command:
        try:
            wait_until(lambda: address.exists() and address.read_text().endswith("\n"))
            server = psutil.Process(int(address.read_text().split()[0]))
            wait_until(lambda: any(each.status == "ESTABLISHED" for each in server.net_connections()))
            script, worker, fork_server = server.parents()[:3]
            everything = [each.pid for each in psutil.Process(command.pid).children(recursive=True)]
            assert {server.pid, script.pid} < set(everything)
            if ending.endswith("too"):
                for process in (psutil.Process(command.pid), fork_server):
                    process.suspend()  # so that neither can clear up
                for process in (worker, fork_server):
                    process.kill()
            command.send_signal(getattr(signal, ending.split()[0]))
            command.wait(60)
        finally:
            command.kill()
    wait_until(lambda: not any(map(is_running, everything)), seconds=30)
