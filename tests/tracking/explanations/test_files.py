import pytest

from perfwatch.errors import InvalidError
from perfwatch.tracking.explanations.files import explain_files

PRODUCT = "nvjet_sm90_tst_256x128_64x4"
LOOP = "void at::native::vectorized_elementwise_kernel<(int)4, at::native::{}<float>>(int, T2, T3)"
STEP = [(PRODUCT, 100, 50), ("attend", 100, 20), ("_rmsnorm", 200, 2)]  # launches, and microseconds each
SHARES = (
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed,sm__throughput.avg.pct_of_peak_sustained_elapsed"
)


def nsys(kernels):
    rows = [f'1,{n * us * 1000},{n},{us * 1000},1,"{name}"\n' for name, n, us in kernels]
    return "Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Name\n" + "".join(rows)


def ncu(launches, card="H100"):
    """Each has a name, a grid, its microseconds, and its percentage of DRAM's peak."""
    header = f"ID,Kernel Name,Grid Size,device__attribute_display_name,gpu__time_duration.sum,{SHARES}\n"
    rows = [
        f"{at},{name},{grid},{card},{us},{dram},10\n" for at, (name, grid, us, dram) in enumerate(launches)
    ]
    return f"{header},,,,us,%,%\n" + "".join(rows)


@pytest.fixture
def explained(tmp_path):
    def explain(base, head):
        (tmp_path / "base.csv").write_text(base)
        (tmp_path / "head.csv").write_text(head)
        return explain_files(tmp_path / "base.csv", tmp_path / "head.csv")

    return explain


def moved(case):
    return {part.name for part in case.parts if part.moved}


def test_an_unfused_kernel_is_found_in_summaries_and_a_retuned_one_is_the_same(explained):
    pieces = [(LOOP.format(functor), 200, 3) for functor in ("CUDAFunctor_add", "MulFunctor")]
    case = explained(nsys(STEP), nsys([("nvjet_sm90_tst_128x64_64x8", 100, 50.2), STEP[1], *pieces]))
    assert moved(case) == {"_rmsnorm", "elementwise<add>", "elementwise<mul>"}
    assert [finding.cause for finding in case.findings] == ["unfused"]
    assert (case.seconds.base, case.seconds.head) == pytest.approx((7400e-6, 8220e-6))
    assert sum(part.seconds.difference for part in case.parts) == pytest.approx(820e-6)
    assert (case.verdict, case.interval, case.change) == (None, None, pytest.approx(820 / 7400))
    assert "not a call's time" in case.notes[0]
    assert "says nothing about noise" in case.notes[1]


def test_small_differences_are_no_finding(explained):
    case = explained(nsys(STEP), nsys([(name, n, us * 1.02) for name, n, us in STEP]))
    assert (moved(case), case.findings, case.kernels) == (set(), [], [])


def test_a_longer_recording_is_no_regression(explained):
    longer = [(name, 2 * n, us * 1.1) for name, n, us in STEP]
    set_up = [("fill", 1, 1)]
    case = explained(nsys(STEP + set_up), nsys(longer + set_up))
    assert case.findings == []
    assert "launches 3 of the 4 kernels that both sides have more often" in case.notes[0]
    assert case.notes[0].endswith("those kernels change by +10.0%.")
    assert "less often" in explained(nsys(longer), nsys(STEP)).notes[0]


def test_one_kernel_that_runs_more_often_is_a_finding(explained):
    case = explained(nsys(STEP), nsys([STEP[0], ("attend", 200, 20), STEP[2]]))
    assert case.findings[0].summary == "attend runs more often."


def test_counters_are_those_of_the_median_launch_in_the_shape_that_moved(explained):
    steady = [("attend", 8, 500, 5)]
    base = ncu([*steady, *(("attend", 64, us, 40) for us in (10, 10, 10))])
    head = [*steady, ("attend", 64, 90, 11), ("attend", 64, 39, 92), ("attend", 64, 40, 90)]
    case = explained(base, ncu(head))
    (kernel,) = case.kernels
    assert [(facts.grid, facts.counters["dram_throughput"]) for facts in (kernel.base, kernel.head)] == [
        ("64", pytest.approx(0.4)),
        ("64", pytest.approx(0.9)),
    ]
    assert case.findings[0].cause == "memory_bound"

    elsewhere = explained(base, ncu(head, card="L4"))
    assert elsewhere.findings == []
    assert elsewhere.notes[0].startswith("The base ran on H100 and the head on L4")


def test_a_summary_of_ncu_counts_its_invocations(explained):
    header = "Kernel Name,Invocations,Metric Name,Metric Unit,Minimum,Maximum,Average\n"
    case = explained(*(f"{header}attend,100,Duration,us,1,99,{us}\n" for us in (20, 30)))
    assert (case.seconds.base, case.seconds.head, case.parts[0].count.head) == pytest.approx(
        (2e-3, 3e-3, 100)
    )


@pytest.mark.parametrize(
    ("head", "words"),
    [
        (ncu([("attend", 1, 1, 1)]), "from Nsight Systems and .*head.csv from Nsight Compute. Their times"),
        ("", "head.csv: it is empty"),
        (nsys([]), "head.csv: it lists no kernel"),
        ("name,time (s)\nattend,1\n", "head.csv: it is neither"),
        (nsys([("attend", 0, 20)]), "head.csv: attend has no duration or no launches"),
        (nsys([("attend", 1, 1e300)]), "is damaged"),
        (ncu([("attend", 1, "no data", 1)]), "head.csv: attend has no duration"),
        (ncu([("attend", 1, 1, 1)]).replace("gpu__time_duration", "a__b"), "add gpu__time_duration.sum"),
    ],
)
def test_what_cannot_be_compared(explained, head, words):
    with pytest.raises(InvalidError, match=words):
        explained(nsys(STEP), head)


def test_a_report_and_a_missing_file(tmp_path):
    with pytest.raises(InvalidError, match=r"`ncu --csv --page raw --import .*a\.ncu-rep` writes"):
        explain_files(tmp_path / "a.ncu-rep", tmp_path / "b.ncu-rep")
    with pytest.raises(InvalidError, match=r"a\.csv: No such file"):
        explain_files(tmp_path / "a.csv", tmp_path / "b.csv")
