import pytest

from perfwatch.errors import InvalidError
from tests.fixtures.formats import Imported

COLUMNS = '"Process ID","Kernel Name","Block Size","Grid Size"'
KERNEL = '"scale<float, 4>","(128, 1, 1)","(2, 66, 1)"'
CASE = "scale<float, 4>(grid=2x66, block=128)"
DETAILS = (
    f'"ID",{COLUMNS},"Section Name","Metric Name","Metric Unit","Metric Value","Rule Name","Rule Type"\n'
)
RAW = (
    '"ID","Kernel Name","device__attribute_display_name","gpu__time_duration.max","gpu__time_duration.sum",'
    '"gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed","launch__grid_size"\n'
    '"","","","usecond","usecond","%",""\n'
    '"0","k","NVIDIA L4","9.5","1.376","no data","1,024"\n"1","k","NVIDIA L4","9.5","1.5","40.5","1,024"\n'
)


def row(name, unit, value, launch=0, process=7):
    return f'"{launch}","{process}",{KERNEL},"Section","{name}","{unit}","{value}",\n'


def test_details():
    imported = Imported(
        '==PROF== Connected to process 7\n{"loss": 1,\n'
        + "step, done\n" * 2000
        + DETAILS
        + row("Duration", "us", "56.25")
        + row("Memory Throughput", "%", "25")
        + row("Memory Throughput", "Gbyte/s", "1,488.17")
        + row("Cache Configuration", "", "CachePreferNone")
        + f'"0","7",{KERNEL},"Section","","","","Bottleneck","OPT"\n'
        + "==PROF== Disconnected from process 7\n"
    )
    assert (imported.format, imported.cases) == ("ncu", [CASE])
    assert [(each.metric, each.median, each.unit, each.gating) for each in imported.results] == [
        ("time", pytest.approx(56.25e-6), "s", True),
        ("memory_utilisation", 0.25, "share", False),
        ("bandwidth", pytest.approx(1.48817e12), "B/s", False),
    ]
    assert imported.left_out["rows of advice"] == imported.left_out["readings of other counters"] == 1


def test_launches_are_samples_and_processes_are_trials():
    first = DETAILS + row("Duration", "us", "500") + row("Duration", "msecond", "1.5", launch=1)
    imported = Imported(
        first + row("Duration", "ms", "2", 2, process=8) + DETAILS + row("Duration", "ms", "3")
    )
    assert imported.result("time").trials == [
        pytest.approx([5e-4, 1.5e-3]),
        pytest.approx([2e-3]),
        pytest.approx([3e-3]),
    ]


@pytest.mark.parametrize("value", ["176,768", "176.768", "176768", "176.768,00"])
def test_nanoseconds_in_any_locale(value):
    assert Imported(DETAILS + row("gpu__time_duration.sum", "nsecond", value)).results[
        0
    ].median == pytest.approx(176768e-9)


def test_the_raw_page_names_the_card_and_has_units_in_a_row():
    imported = Imported(RAW)
    assert (imported.drafts[0].accelerator, imported.cases) == ("NVIDIA L4", ["k(grid=1024)"])
    assert imported.result("time").trials == [pytest.approx([1.376e-6, 1.5e-6])]
    assert imported.result("memory_utilisation").trials == [pytest.approx([0.405])]


def test_a_summary_has_means_and_no_spreads():
    imported = Imported(
        f'{COLUMNS},"Invocations","Section Name","Metric Name","Metric Unit","Minimum","Maximum","Average"\n'
        f'"7",{KERNEL},"9","Section","Duration","nsecond","1,000.00","4,000.00","2,000.50"\n'
        f'"7",{KERNEL},"9","Section","Achieved Occupancy","%","10.00","90.00","50.00"\n'
    )
    assert imported.cases == [CASE]
    assert [(each.metric, each.median, each.gating) for each in imported.results] == [
        ("time_mean", pytest.approx(2000.5e-9), True),
        ("occupancy", 0.5, False),
    ]


@pytest.mark.parametrize("value", ["0", "nan", "n/a"])
def test_no_duration_is_a_failure(value):
    assert Imported(DETAILS + row("Duration", "ns", value)).result("time").status == "failed"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DETAILS + row("Duration", "ns", "176,768")[:-5], "line 2: a quoted cell does not end"),
        (DETAILS + row("Duration", "cycle", "12"), "line 2: 'cycle' is no unit of time"),
        (DETAILS + row("SM Frequency", "Ghz", "1.1"), "add gpu__time_duration.sum"),
        (RAW.replace('"","","","usecond","usecond","%",""\n', ""), "line 2: the row of units"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InvalidError, match=message):
        Imported(text)
