import pytest

from perfwatch.errors import InvalidError
from perfwatch.formats.source import Source
from perfwatch.formats.tools.nsys import kernel_summaries
from tests.fixtures.formats import Imported

KERNELS = """Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Name
75.0,9000,3,3000.0,2500.0,2400,4100,950.1,"void scale<float, 4>(T1 *, int)"
25.0,3000,2,1500.0,1500.0,1400,1600,141.4,softmax
"""
CALLS = """Time (%),Total Time (ns),Num Calls,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Name
100.0,8000,2,4000.0,4000.0,3000,5000,1414.2,cudaMalloc
"""


def test_the_median_gates_and_the_mean_describes():
    imported = Imported(KERNELS)
    assert (imported.format, imported.cases) == ("nsys", ["void scale<float, 4>(T1 *, int)", "softmax"])
    assert [(each.metric, each.median, each.gating) for each in imported.results[:2]] == [
        ("time", pytest.approx(2.5e-6), True),
        ("time_mean", pytest.approx(3e-6), False),
    ]
    assert [kernel.launches for kernel in kernel_summaries(Source(KERNELS.encode()))] == [3, 2]


def test_old_versions_have_only_a_mean_in_nanoseconds():
    text = "Time(%),Total Time,Instances,Average,Minimum,Maximum,Name\n100,9000,3,3000,1,2,k\n"
    (result,) = Imported(text).results
    assert (result.metric, result.median, result.gating) == ("time_mean", pytest.approx(3e-6), True)


def test_launch_shapes_are_cases_and_the_header_has_the_unit():
    imported = Imported(
        "Time (%),Total Time (us),Instances,Avg (us),Med (us),GridXYZ,BlockXYZ,Name\n"
        "50.0,2.468,2,1.234,1.234,  64    2    1, 128    1    1,k\n"
        "50.0,2.468,2,0,0,   8    1    1, 128 1 1,k\n"
    )
    assert imported.cases == ["k(grid=64x2, block=128)", "k(grid=8, block=128)"]
    assert imported.result("time", grid="64x2").median == pytest.approx(1.234e-6)
    assert imported.result("time", grid="8").status == "failed"


def test_other_reports_progress_and_totals_are_left_out():
    progress = "\nProcessing [a.sqlite] with [report.py]...\n"
    imported = Imported(progress + CALLS + progress + KERNELS + "Total,12000,5,,,,,,\n" + progress + CALLS)
    assert imported.results == Imported(KERNELS).results
    assert imported.left_out["other tables"] == imported.left_out["rows of totals"] == 1


def test_joined_summaries_are_trials():
    assert len(Imported(KERNELS + CALLS + KERNELS).result("time", "softmax").trials) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CALLS, "no kernel summary; run nsys stats --report cuda_gpu_kern_sum"),
        (KERNELS.replace("\n", "\n%,ns,,ns,ns,ns,ns,ns,\n", 1), "line 2: it names no kernel"),
        (KERNELS[:140], "line 2: a quoted cell does not end"),
        (KERNELS.replace("Med (ns)", "Med (MB)"), "is in no unit of time"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InvalidError, match=message):
        Imported(text)
