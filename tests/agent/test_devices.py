"""Real processes and lock files, with NVML replayed."""

import json
import os
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from perfwatch.agent.devices import Rack
from perfwatch.errors import PerfwatchError
from perfwatch.measure.hardware import gpu
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.progress import silent
from tests.fixtures.recordings import ReplayedCards, unsupported

H100 = "NVIDIA H100 80GB HBM3"
# Locks a file, says so, and waits for its input to end.
HOLDER = """
import fcntl, sys
file = open(sys.argv[1], "w")
fcntl.flock(file, fcntl.LOCK_EX)
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def cards(monkeypatch):
    return ReplayedCards(monkeypatch, 3)


@pytest.fixture
def rack(cards, tmp_path):
    return Rack(cards.gpus(), tmp_path)


@pytest.fixture
def cuda_answers(monkeypatch, tmp_path):
    def answer(**fields):
        monkeypatch.setattr(gpu, "PROBE", tmp_path / "probe.py")
        gpu.PROBE.write_text(f"print({json.dumps(fields)!r})" if fields else "raise SystemExit(1)")

    return answer


def free_ids(rack):
    with rack.hold_free() as held:
        return held.ids


class TestDetect:
    def test_every_visible_card(self, cards, cuda_answers, tmp_path):
        cuda_answers(devices=[{"uuid": uuid, "name": H100} for uuid in cards.uuids])
        rack = Rack.detect({}, tmp_path)
        assert (rack.ids, rack.testbed.label) == (cards.ids, H100)
        assert Machine.detect({}).gpu.uuid == cards.ids[0]

    def test_hidden_cards_leave_the_cpu(self, tmp_path):
        rack = Rack.detect({"CUDA_VISIBLE_DEVICES": ""}, tmp_path)
        assert rack.ids == [f"cpu-{socket.gethostname()}"]
        assert rack.testbed == Machine(None).testbed
        assert rack.variables(rack.ids) == {"CUDA_VISIBLE_DEVICES": ""}
        assert (rack.millijoules(rack.ids), rack.check(rack.ids[0], with_canary=True)) == (None, None)

    @pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this host has a driver")
    def test_no_driver_leaves_the_cpu(self, tmp_path):
        assert Rack.detect({}, tmp_path).testbed.accelerator is None

    @pytest.mark.parametrize(
        ("answer", "reason"), [({"failure": "CUDA says: unknown error"}, "unknown error"), ({}, "crashed")]
    )
    def test_a_broken_gpu_host_is_no_cpu_testbed(self, cuda_answers, tmp_path, answer, reason):
        cuda_answers(**answer)
        with pytest.raises(PerfwatchError, match=f"no usable card .*{reason}"):
            Rack.detect({}, tmp_path)

    def test_different_models_need_an_agent_each(self, cards, tmp_path):
        with pytest.raises(PerfwatchError, match=r"NVIDIA L4.*an agent for each model.*CUDA_VISIBLE_DEVICES"):
            Rack([gpu.Gpu(cards.uuids[0], H100), gpu.Gpu(cards.uuids[1], "NVIDIA L4")], tmp_path)


class TestHoldFree:
    def test_what_is_not_kept_is_free_at_once_and_the_rest_afterwards(self, rack):
        with rack.hold_free() as held:
            assert (held.ids, held.busy, free_ids(rack)) == (rack.ids, {}, [])
            held.keep(rack.ids[:1])
            assert (held.ids, free_ids(rack)) == (rack.ids[:1], rack.ids[1:])
        assert free_ids(rack) == rack.ids

    def test_an_error_lets_go_of_everything(self, rack):
        with pytest.raises(KeyboardInterrupt), rack.hold_free():
            raise KeyboardInterrupt
        assert free_ids(rack) == rack.ids

    def test_a_card_with_a_process_on_it_is_left_unlocked(self, rack, cards):
        cards.pids[rack.ids[1]] = [4242]
        with rack.hold_free() as held:
            assert held.busy == {rack.ids[1]: "another process is using it (pid 4242)"}
            cards.pids.clear()
            assert free_ids(rack) == [rack.ids[1]]

    def test_a_card_that_a_command_has_claimed_is_busy(self, rack, cards, tmp_path):
        with Machine(cards.gpus()[0], idle_watts=76).claim(tmp_path, silent), rack.hold_free() as held:
            assert (held.ids, held.busy) == (rack.ids[1:], {rack.ids[0]: "another perfwatch holds it"})

    def test_the_cpu_is_free_once_its_holder_is_killed(self, tmp_path):
        rack = Rack([], tmp_path)
        command = [sys.executable, "-S", "-c", HOLDER, tmp_path / f"perfwatch-{rack.ids[0]}.lock"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            holder.stdout.readline()
            assert free_ids(rack) == []
            holder.kill()
        assert free_ids(rack) == rack.ids

    def test_a_child_inherits_no_lock(self, rack, tmp_path):
        with rack.hold_free():
            files = subprocess.check_output(["ls", "-l", "/proc/self/fd"], close_fds=False, text=True)
        assert ".lock" not in files

    def test_every_user_may_open_a_lock_whatever_the_umask(self, rack, tmp_path):
        previous = os.umask(0o077)
        try:
            free_ids(rack)
        finally:
            os.umask(previous)
        assert [stat.S_IMODE(lock.stat().st_mode) for lock in tmp_path.glob("*.lock")] == [0o666] * 3

    @pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")
    def test_users_share_a_lock_in_a_folder_like_tmp(self):
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            Path(folder).chmod(0o1777)
            rack = Rack([], Path(folder))
            for user in (60001, 60002):
                os.seteuid(user)
                try:
                    assert free_ids(rack) == rack.ids
                finally:
                    os.seteuid(0)

    def test_an_unusable_folder_is_explained(self, tmp_path):
        (tmp_path / "file").touch()
        with pytest.raises(PerfwatchError, match=r"cannot lock .*PERFWATCH_LOCK_DIR"):
            free_ids(Rack([], tmp_path / "file"))


def test_a_job_sees_its_cards_by_uuid(rack):
    assert rack.variables(rack.ids[1:]) == {"CUDA_VISIBLE_DEVICES": f"{rack.ids[1]},{rack.ids[2]}"}


def test_energy_is_summed_only_if_every_card_counts_it(rack, cards):
    counters = {rack.ids[0]: 1000, rack.ids[1]: 234}
    cards.answer(nvmlDeviceGetTotalEnergyConsumption=lambda card: counters.get(card) or unsupported())
    assert (rack.millijoules(rack.ids[:2]), rack.millijoules(rack.ids)) == (1234, None)


@pytest.mark.gpu
def test_the_real_canary_repeats(tmp_path):
    rack = Rack.detect(os.environ, tmp_path)
    first, second = (rack.check(rack.ids[0], with_canary=True) for _ in range(2))
    assert (first.faults, second.faults) == ([], [])
    assert 2e10 < first.canary.bandwidth < 2e13
    assert 2e11 < first.canary.flop_rate < 3e14
    assert second.canary.model_dump() == pytest.approx(first.canary.model_dump(), rel=0.01)
