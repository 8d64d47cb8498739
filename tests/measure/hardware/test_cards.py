"""Cases that need several GPUs, as real processes, with four cards' NVML replayed."""

import os
from types import SimpleNamespace

import pytest

from perfwatch.analysis.cost.tokens import costs_of, with_cost
from perfwatch.bench import Needs
from perfwatch.errors import PerfwatchError
from perfwatch.measure.cases import Selection
from perfwatch.measure.config import ProjectConfig
from perfwatch.measure.hardware import gpu, power
from perfwatch.measure.hardware.locks import DeviceLock
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.progress import silent
from perfwatch.measure.trials import rig
from perfwatch.settings import Settings
from perfwatch.tracking.archive import open_archive
from perfwatch.tracking.measuring.choices import Choices
from perfwatch.tracking.measuring.running import HistoryJob
from tests.fixtures.documents import H100
from tests.fixtures.project import rows
from tests.fixtures.recordings import ReplayedCards, unsupported

pytestmark = pytest.mark.usefixtures("bare_python", "few_rounds")

# Each case's value is the number of cards that it saw.
MIXED = """
    import fcntl, glob, os
    from perfwatch import bench

    def is_locked(path):
        try:
            fcntl.flock(open(path), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True

    def seen(name):
        cards = os.environ["CUDA_VISIBLE_DEVICES"]
        locked = sum(bool(is_locked(path)) for path in glob.glob("{locks}/perfwatch-*.lock"))
        with open("{log}", "a") as log:
            print(name, cards, locked, len(os.sched_getaffinity(0)), file=log)
        return len(cards.split(","))

    def track_a_kernel(): return seen("kernel")

    @bench.case(needs=bench.Needs(gpus=3))
    def track_b_model(): return seen("model")

    @bench.case(needs=bench.Needs(gpus=8))
    def track_c_huge(): return seen("huge")

    track_a_kernel.unit = track_b_model.unit = "tokens/s"
"""


@pytest.fixture
def cards(monkeypatch):
    monkeypatch.setattr(rig, "VOIDED_PAUSE", 0)
    monkeypatch.setattr(power, "IDLE_SECONDS", 0)  # so that no idle power is read
    return ReplayedCards(monkeypatch, 4)


@pytest.fixture
def mixed(project, tmp_path):
    """Commits the suite, and returns what its processes have seen."""
    log = tmp_path / "log"
    project.commit({"benchmarks/b.py": MIXED.format(log=log, locks=Settings().lock_dir)})
    return lambda: {tuple(line.split()) for line in log.read_text().splitlines()}


def test_each_case_gets_its_own_cards_on_both_sides_and_pays_for_them(project, cards, mixed):
    project.commit({"perfwatch.toml": "[env]\nCUDA_VISIBLE_DEVICES = '3'"})
    measured = project.compare(machine=cards.machine(), gpu_hour_price=3.6)

    seen = {(name, visible) for name, visible, _, _ in mixed()}
    assert seen == {("kernel", cards.ids[0]), ("model", ",".join(cards.ids[:3]))}
    assert {locked for name, _, locked, _ in mixed() if name == "model"} == {"3"}
    assert all(DeviceLock(Settings().lock_dir, card).take_if_free() for card in cards.ids)

    assert rows(measured)["track_c_huge"].reason == "needs 8 CUDA GPUs; found 4"
    assert [result.gpus for result in measured.base.results] == [1, 3, 1]
    assert measured.head.environment["other_gpus"] == ", ".join(cards.ids[1:3])
    # A token a second for each card, at a tenth of a cent a card and second.
    costs = [row.head for row in with_cost(measured.comparison).results if row.metric == "cost"]
    assert [*costs, *costs_of(measured.head, 3.6).values()] == pytest.approx([1000] * 4)
    assert f"b.track_b_model: measured on 3 × {H100}, and energy and cost are for all 3." in (
        measured.comparison.notes
    )


def test_run_measures_what_a_smaller_machine_skipped_and_nothing_twice(project, cards, mixed, monkeypatch):
    choices = Choices(project.repository, ProjectConfig(python=project.python))
    archive = open_archive(Settings(), choices.project)

    def run_on(machine):
        monkeypatch.setattr(Machine, "detect", lambda _: machine)
        job = HistoryJob(choices, Selection(), Settings(), archive)
        (measured,) = job.measure([project.repository.revision("HEAD")])
        if measured.run:
            archive.save_run(measured.run)
        return measured.run and [(result.status, result.gpus) for result in measured.run.results]

    assert run_on(Machine(cards.gpus()[0])) == [("ok", 1), ("skipped", 1), ("skipped", 1)]
    assert run_on(cards.machine()) == [("ok", 3)]
    assert run_on(cards.machine()) is None


@pytest.mark.parametrize("trouble", ["heat", "stranger"])
def test_trouble_on_a_later_card_voids_only_the_cases_that_use_it(project, cards, mixed, trouble):
    def on_card(card):
        return cards.every_worker() + [SimpleNamespace(pid=1)] * (trouble == "stranger" and card == third)

    third = cards.ids[2]
    cards.answer(
        nvmlDeviceGetComputeRunningProcesses=on_card,
        nvmlDeviceGetCurrentClocksEventReasons=lambda card: 0x40 * (trouble == "heat" and card == third),
    )
    found = rows(project.compare("HEAD", machine=cards.machine()))
    assert (found["track_a_kernel"].verdict, found["track_b_model"].verdict) == ("unchanged", "inconclusive")
    assert (f"{third} was in hardware thermal" if trouble == "heat" else "(pid 1)") in (
        found["track_b_model"].reason
    )


def test_energy_and_idle_power_are_the_sum_of_the_cards_used(project, monkeypatch):
    cards = ReplayedCards(monkeypatch, 4)
    cards.answer(nvmlDeviceGetComputeRunningProcesses=lambda _: cards.every_worker())
    suite = """
        import time
        from perfwatch import bench

        @bench.end_to_end(tokens=40, requests=4, needs=bench.Needs(gpus=3))
        def time_generate():
            time.sleep(0.01)
        time_generate.warmup_time = 0
    """
    project.commit({"benchmarks/b.py": suite})
    monkeypatch.setattr(power, "IDLE_SECONDS", 0.9)  # a busy machine misses ticks
    monkeypatch.setattr(rig, "PROCESSES_PER_BLOCK", 1)  # each process takes two seconds
    monkeypatch.setattr(Machine, "detect", lambda _: cards.machine())
    choices = Choices(project.repository, ProjectConfig(python=project.python))
    (measured,) = HistoryJob(choices, Selection(), Settings(), None).measure(
        [project.repository.revision("HEAD")]
    )

    found, watts = {result.metric: result for result in measured.run.results}, cards.WATTS * (1 + 0.9 + 0.8)
    assert found["power"].median == pytest.approx(watts, rel=0.03)
    assert found["energy_per_request"].median == pytest.approx(watts * found["time"].median / 4, rel=0.4)
    (idle,) = (note.split("they drew ")[1] for note in measured.notes if "they drew" in note)
    assert float(idle.split()[0]) == pytest.approx(watts, rel=0.05)
    assert measured.run.idle_watts == pytest.approx(cards.WATTS, rel=0.05)


@pytest.mark.parametrize(("visible", "given"), [(None, "0,2"), ("7, 5,GPU-00,3", "7,GPU-00")])
def test_cards_of_the_first_ones_model_keep_the_names_that_they_were_chosen_by(
    cards, monkeypatch, visible, given
):
    names = [H100, "NVIDIA L4", H100, H100]
    devices = [{"uuid": uuid, "name": name} for uuid, name in zip(cards.uuids, names, strict=True)]
    monkeypatch.setattr(gpu, "_visible_devices", lambda _: devices)
    machine = Machine.detect({"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    assert (len(machine.gpus), machine.testbed.label) == (3, H100)
    assert machine.cards_for(2).variables["CUDA_VISIBLE_DEVICES"] == given


@pytest.mark.parametrize("gpus", [-1, "4", 2.0, True, 10**7])
def test_a_count_of_gpus_must_be_one(gpus):
    with pytest.raises(ValueError, match="gpus must be a whole number"):
        Needs(gpus=gpus)


def test_a_hidden_tenant_that_joins_is_noted_once_and_memory_being_freed_is_not(
    project, cards, mixed, monkeypatch, tmp_path
):
    freeing = iter([2 * 10**9])

    def memory(card, *_):
        has_joined = card == cards.ids[0] and (tmp_path / "log").exists()
        used = next(freeing, 0) if card == cards.ids[1] else 12 * 10**9 * has_joined
        return SimpleNamespace(used=used, free=10**10, total=8 * 10**10)

    monkeypatch.setattr("perfwatch.measure.hardware.machine.FREEING_SECONDS", 0.3)
    cards.answer(nvmlDeviceGetMemoryInfo=memory)
    notes = project.compare("HEAD", machine=cards.machine()).comparison.notes
    (note,) = (note for note in notes if "NVML does not list" in note)
    assert note.startswith(f"{cards.ids[0]} had 12.0 GB in use")


class TestPinning:
    def test_a_setting_that_is_neither_yes_nor_no_is_named(self, monkeypatch):
        monkeypatch.setenv("PERFWATCH_PIN_NUMA", "maybe")
        with pytest.raises(PerfwatchError, match="PERFWATCH_PIN_NUMA: Input should be a valid boolean"):
            Settings()

    @pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it takes two CPUs to tell two nodes apart")
    def test_a_case_runs_on_the_nodes_of_its_cards(self, project, cards, mixed):
        before = os.sched_getaffinity(0)
        near, far = min(before), max(before)

        def node_of(card, _):
            word, bit = divmod(near if card in cards.ids[:2] else far, 64)
            return [0] * word + [1 << bit]

        cards.answer(nvmlDeviceGetCpuAffinity=node_of)
        measured = project.compare("HEAD", machine=cards.machine(pins_to_node=True))
        assert {(name, cpus) for name, _, _, cpus in mixed()} == {("kernel", "1"), ("model", "2")}
        assert measured.head.environment["pinned_cpus"] == str(near)
        assert os.sched_getaffinity(0) == before

    @pytest.mark.parametrize(
        ("answer", "why"),
        [(unsupported, "NVML does not say"), (lambda *_: [0] * 63 + [0b1011], "has CPUs 4032-4033,4035")],
    )
    def test_where_it_cannot_be_done_a_note_says_why(self, cards, answer, why):
        cards.answer(nvmlDeviceGetCpuAffinity=answer)
        machine = cards.machine(pins_to_node=True)
        with machine.claim(Settings().lock_dir, silent):
            assert machine.cards_for(2).cpus is None
        assert why in machine.notes[0]
        assert "pinned_cpus" not in machine.environment(None)
