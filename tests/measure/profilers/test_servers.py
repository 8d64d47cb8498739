"""`explain` on a server that really runs torch.profiler, on the CPU."""

import gzip
from pathlib import Path

import pytest

from perfwatch.errors import InvalidError
from perfwatch.measure.cases import Selection
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.profilers import servers as server_profiling
from perfwatch.measure.servers import rig as server_rig
from perfwatch.settings import Settings
from perfwatch.tracking.explanations.revisions import explain_revisions
from perfwatch.tracking.measuring.choices import Choices
from tests.fixtures.project import is_running
from tests.fixtures.serving import StandIn

TORCH_SERVER = (Path(__file__).parents[2] / "fixtures/torch_server.py").read_text()


def test_a_servers_own_profiler_names_the_operator_and_one_without_says_so(project, tmp_path, monkeypatch):
    monkeypatch.setattr(server_rig, "PROCESSES_PER_BLOCK", 2)
    stand_in = StandIn(tmp_path)
    suite = """
        COMMAND = ["sh", "-c", 'python torch_server.py --port {port} $(cat sorts) "$@"', "sh"]

        @bench.server(COMMAND, profile=["--traces", "{traces}"])
        def track_profiled(): return load(4, requests=100)

        @serving()
        def track_opaque(): return load(4)
    """
    project.commit(stand_in.files(suite) | {"torch_server.py": TORCH_SERVER, "sorts": ""})
    project.commit({"sorts": "--sorts"})
    choices = Choices(project.repository, ProjectConfig())
    explained = explain_revisions(*project.repository.pair("HEAD~", "HEAD"), choices, Selection(), Settings())

    opaque, profiled = sorted(explained.explanation.cases, key=lambda case: case.benchmark)
    largest = profiled.parts[0]
    assert (largest.name, largest.moved, largest.count.base, largest.count.head >= 8 * 4) == (
        "aten::sort",
        True,
        0,
        True,
    )
    assert next(part.count for part in profiled.parts if part.name == "aten::mm").head == 8 * 4
    assert "It was timed and profiled on the first 8 requests of its load." in profiled.notes
    assert {each.side: b"aten::sort" in gzip.decompress(each.gzip) for each in explained.traces} == {
        "base": False,
        "head": True,
    }
    assert opaque.unavailable.endswith("the server has no profiler: it has no route /start_profile")
    (start,) = stand_in.starts()
    assert not is_running(start["pid"])


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("profiler_out_0.txt", b"", "wrote no trace; have it write to {traces}"),
        ("a.json", b'{"traceEvents": []}', "saw no work on the GPU"),
        ("a.json.gz", gzip.compress(b"{}" * 99)[:20], "cannot be read"),
        ("a.json.gz", gzip.compress(b" " * 2**21), "over 1 MiB; turn off its profiler's stacks"),
    ],
    ids=["none", "empty", "cut", "large"],
)
def test_a_trace_that_is_of_no_use_says_why(tmp_path, monkeypatch, name, content, complaint):
    for constant, value in (("WRITING_SECONDS", 0), ("SETTLED_SECONDS", 0), ("LARGEST_TRACE", 2**20)):
        monkeypatch.setattr(server_profiling, constant, value)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InvalidError) as raised:
        server_profiling.read_trace_in(tmp_path, on_gpu=True)
    assert complaint in str(raised.value)
