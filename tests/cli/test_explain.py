import gzip
import json

import pytest

from perfwatch.model.explanation import Explanation
from perfwatch.report.terminal.explanation import explanation_lines
from perfwatch.settings import Settings
from perfwatch.tracking.archive import open_archive
from perfwatch.tracking.explanations import revisions as explaining

pytestmark = pytest.mark.usefixtures("in_process", "few_rounds")

ENGINE = """
    import torch
    torch.set_num_threads(1)

    def project(x, weight):
        with torch.profiler.record_function("projection"):
            return x @ {}
"""
SUITE = """
    import torch
    import engine
    from perfwatch import bench

    class Step:
        def setup(self):
            self.x, self.weight = torch.randn(1, 700), torch.randn(700, 700)

        @bench.kernel(flops=2 * 700**2, bytes=4 * 700**2, precision="fp32", copies=1)
        def time_edited(self):
            return engine.project(self.x, self.weight)

        @bench.kernel(flops=1e15, precision="fp32", copies=1, threshold=0.3, tolerance=0.99)
        def time_same(self):
            return self.x @ self.weight.T

    def track_size():
        return 1
"""


def test_a_copy_is_named_and_unchanged_code_has_no_finding(project, tmp_path, monkeypatch):
    monkeypatch.setattr(explaining, "MORE_BLOCKS_WITHIN", 0)
    project.commit({"engine.py": ENGINE.format("weight.T"), "benchmarks/b.py": SUITE})
    project.write({"engine.py": ENGINE.format("weight.T.contiguous()")})
    explanation = Explanation.model_validate(
        project.json("explain", "HEAD", "--traces", str(tmp_path / "out"))
    )
    cases = {case.benchmark.rpartition(".")[2]: case for case in explanation.cases}

    edited = cases["time_edited"]
    assert (edited.findings[0].cause, edited.findings[0].summary) == ("memory_bound", "aten::copy_ is new.")
    assert (edited.parts[0].name, edited.parts[0].appeared, edited.parts[0].count.head) == (
        "aten::copy_",
        True,
        1,
    )
    changes = [part.seconds.difference for part in edited.parts]
    whole = sum([*changes, edited.other_seconds, edited.unexplained_seconds])
    assert whole == pytest.approx(edited.seconds.difference)
    assert [(each.name, each.seconds.difference > 0) for each in edited.ranges] == [("projection", True)]
    assert cases["time_same"].findings == []
    assert "aten::mm" in [part.name for part in cases["time_same"].parts]
    assert "only time_* ones" in cases["track_size"].unavailable

    points = {point.benchmark.rpartition(".")[2]: point for point in explanation.roofline.points}
    assert points["time_edited"].head.share_of_roof < points["time_edited"].base.share_of_roof
    assert [point.head.is_impossible for point in points.values()] == [False, True]
    assert explanation.roofline.bytes_per_second.datasheet is None
    shown = "\n".join(line.plain for line in explanation_lines(explanation))
    assert "time_same is above the roof" in shown

    copies = {
        file.name.split("-")[-1]: sum(
            each["name"] == "aten::copy_"
            for each in json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]
        )
        for file in (tmp_path / "out").glob(f"{explanation.id}-{explanation.cases.index(edited)}-*")
    }
    assert copies["base.json.gz"] == 0 < copies["head.json.gz"]
    archive = open_archive(Settings())
    assert archive.load_explanation(explanation.id) == explanation
    assert not list(archive.load_runs(explanation.project))


@pytest.mark.usefixtures("bare_default_python")
def test_what_cannot_be_profiled_says_why(project):
    suite = "import engine\ndef time_plain(): pass\ndef time_broken(): 1 / engine.N\n"
    project.commit({"engine.py": "N = 1", "benchmarks/b.py": suite})
    project.commit({"engine.py": "N = 0"})
    shown = project.perfwatch("explain", "HEAD~", "HEAD", exits=2).stdout
    assert "Unavailable: it does not use torch" in shown
    assert "Unavailable: on the head: ZeroDivisionError" in shown
    refused = project.json("explain", "HEAD", "--traces", "engine.py", exits=2)
    assert refused["error"].startswith("--traces: cannot write in engine.py")
    assert "no case matches --bench" in project.perfwatch("explain", "HEAD", "-b", "other", exits=2).stderr


def test_two_files_from_nsight_are_compared(project):
    header = "Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Name\n"
    project.write(
        {
            f"{side}.csv": f"{header}100,{time}0,10,{time},{time},attend\n"
            for side, time in (("a", 500), ("b", 900))
        }
    )
    assert "attend takes longer" in project.perfwatch("explain", "a.csv", "b.csv").stdout
    assert project.json("explain", "a.csv", "b.csv")["cases"][0]["parts"][0]["name"] == "attend"
    assert "give two files" in project.perfwatch("explain", "a.csv", exits=2).stderr
    assert "c.csv" in project.perfwatch("explain", "a.csv", "c.csv", exits=2).stderr
    assert (
        "--bench is for revisions"
        in project.perfwatch("explain", "a.csv", "b.csv", "-b", "x", exits=2).stderr
    )
