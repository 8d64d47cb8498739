"""`--plan`, from durations that were measured and from ones that are known exactly."""

import time

import pytest

from perfwatch.measure.hardware.machine import Machine
from perfwatch.model.run import Run
from perfwatch.settings import Settings
from perfwatch.tracking.archive import open_archive
from tests.fixtures.documents import H100
from tests.fixtures.recordings import ReplayedCards
from tests.fixtures.serving import StandIn
from tests.fixtures.wrapped import ONE_SERVER

pytestmark = pytest.mark.usefixtures("bare_python", "in_process")

SIZES = """
    from perfwatch import bench
    def track_small(): raise AssertionError("a plan runs no case")
    @bench.case(needs=bench.Needs(gpus=4))
    def track_large(): raise AssertionError("a plan runs no case")
    def track_new(): raise AssertionError("a plan runs no case")
"""


def remember(*durations, testbed=H100, **hardware):
    run = {"format": "perfwatch.run/1", "project": "engine", "commit": {"sha": "a" * 40}, "results": []}
    each = {"testbed": {"accelerator": testbed} | hardware, "purpose": "pull_request", "durations": durations}
    open_archive(Settings()).save_run(Run.model_validate(run | each))


def took(name, each, gpus=1, **others):
    return {"benchmark": f"b.track_{name}", "gpus": gpus, "once": 0, "each": each} | others


def outlays(plan):
    return {case["benchmark"].removeprefix("b.track_"): case["outlay"] for case in plan["cases"]}


@pytest.fixture
def four_cards(monkeypatch):
    cards = ReplayedCards(monkeypatch, 4)
    monkeypatch.setattr("perfwatch.measure.hardware.power.IDLE_SECONDS", 0)
    monkeypatch.setattr(Machine, "detect", lambda _: cards.machine())


def test_a_plan_foresees_the_run_before_it_and_skips_what_that_stored(project):
    suite = "import time\ndef track_nap(): time.sleep(0.1); return 1\ndef track_broken(): 1 / 0\n"
    project.commit({"benchmarks/b.py": suite, "perfwatch.toml": ONE_SERVER})
    assert outlays(project.json("run", "HEAD", "--plan")) == {"nap": None, "broken": None}
    started = time.monotonic()
    project.perfwatch("run", "HEAD", exits=1)
    taken = time.monotonic() - started
    project.commit({})

    plan = project.json("run", "HEAD~", "HEAD", "--plan")
    assert 5 * 0.1 <= outlays(plan)["nap"]["seconds"] < taken
    assert outlays(plan)["broken"] is None
    assert (plan["already_stored"], plan["total"]["gpu_minutes"], plan["total"]["dollars"]) == (2, 0, None)
    (run,) = open_archive(Settings()).load_runs("engine")
    assert [each.benchmark for each in run.durations] == ["b.track_nap"]


@pytest.mark.usefixtures("four_cards")
def test_minutes_and_dollars_count_each_cases_cards(project, perfwatch):
    project.commit({"benchmarks/b.py": SIZES})
    project.commit({})
    for each in (1000, 999, 998, 14, 15, 600, 16, 1):  # the oldest no longer count, and an odd one does not
        remember(took("small", each))
    remember(took("large", 25, gpus=4, once=20), took("new", 5, gpus=2))
    remember(took("new", 5), testbed="another card")
    assert perfwatch("price", "set", "--testbed", H100, "--gpu-hour", 6).exit_code == 0

    plan = project.json("run", "HEAD~", "HEAD", "--plan")
    assert outlays(plan) == {
        "small": pytest.approx({"seconds": 120, "gpu_minutes": 2, "dollars": 0.2}),
        "large": pytest.approx({"seconds": 240, "gpu_minutes": 16, "dollars": 1.6}),
        "new": None,
    }
    assert plan["total"]["gpu_minutes"] == pytest.approx(18 + plan["starting"]["gpu_minutes"])

    plan = project.json("compare", "HEAD~", "--plan", "--budget", "100", "--gpu-hour-price", "60")
    assert outlays(plan)["large"] == pytest.approx({"seconds": 240, "gpu_minutes": 16, "dollars": 16})
    assert plan["most"]["seconds"] - plan["total"]["seconds"] == pytest.approx(100 + 8 * 25)
    text = project.perfwatch("compare", "HEAD~", "--plan").stdout
    assert "4 min 0 s 16.0 $1.60 4 2 b.track_large" in " ".join(text.split())
    assert "leave out 1 case with no past duration" in text


@pytest.mark.usefixtures("four_cards")
def test_an_agents_jobs_count_and_a_case_with_too_few_cards_is_not_unknown(project):
    project.commit({"benchmarks/b.py": SIZES.replace("gpus=4", "gpus=8")})
    remember(took("small", 10), count=4)
    remember(took("new", 20), name="pool")
    plan = project.json("run", "--plan")
    seconds = {name: outlay and outlay["seconds"] for name, outlay in outlays(plan).items()}
    assert seconds == {"small": 40, "new": 80}
    assert plan["lacking_gpus"] == ["b.track_large"]
    assert (
        "1 case would be skipped for want of GPUs: b.track_large."
        in project.perfwatch("run", "--plan").stdout
    )


def test_a_servers_start_is_counted_once_however_many_of_its_cases_are_selected(project, tmp_path):
    suite = """
        @serving()
        def track_a(): return load(4)
        @serving()
        def track_b(): return load(4)
    """
    project.commit(StandIn(tmp_path).files(suite))
    (run,) = project.json("run")["runs"]
    a, b = run["durations"]
    starts = [each["trials"] for each in run["results"] if each["metric"] == "startup_time"]
    assert a["server_start"] == pytest.approx(sum(trial[0] for trial in starts[0]) / 4, abs=0.001)

    both, one = (project.json("run", "--plan", "--force", *only) for only in ([], ["--bench", "track_a"]))
    assert sum(each["seconds"] for each in outlays(both).values()) == pytest.approx(
        4 * (a["server_start"] + a["each"] + b["each"])
    )
    assert outlays(one)["a"]["seconds"] == pytest.approx(4 * (a["server_start"] + a["each"]))
