"""The lock and what `doctor` says of it, in real namespaces."""

import shutil
import subprocess
import sys

import pytest

from perfwatch.measure.hardware.locks import DeviceLock
from perfwatch.tracking.first_steps.doctor import strangers_finding

INSIDE = """
import sys
from pathlib import Path
from perfwatch.measure.hardware.locks import DeviceLock
from perfwatch.tracking.first_steps.doctor import lock_finding
for folder in map(Path, sys.argv[1:]):
    finding = lock_finding(folder)
    print(DeviceLock(folder, "card").take_if_free(), finding.state, finding.detail, sep="|")
"""


def test_doctor_says_that_the_lock_holds_exactly_where_it_does(tmp_path):
    container = ["bwrap", "--unshare-all", "--dev-bind", "/", "/", "--proc", "/proc"]
    if not shutil.which("bwrap") or subprocess.run([*container, "true"], capture_output=True).returncode:
        pytest.skip("bubblewrap cannot make namespaces here")
    hosts, pods = tmp_path / "host", tmp_path / "kubernetes.io~empty-dir/tmp"
    own, mounted, emptied = (tmp_path / name for name in ("own", "shared locks", "empty"))
    for folder in (hosts, pods, own, mounted, emptied):
        folder.mkdir(parents=True)
    held = DeviceLock(hosts, "card")
    assert held.take_if_free()
    mounts = ["--tmpfs", own, "--bind", hosts, mounted, "--bind", pods, emptied]
    command = [*container, *mounts, sys.executable, "-c", INSIDE, own, emptied, mounted]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    held.release()

    was_free, states, details = zip(*(line.split("|") for line in said.splitlines()), strict=True)
    assert (was_free, states) == (("True", "True", "False"), ("limited", "limited", "ok"))
    assert "PERFWATCH_LOCK_DIR" in details[0]
    assert "/host of a file system outside" in details[2]


@pytest.mark.parametrize(
    ("told_by", "has_own_pids", "said"),
    [("count", True, "only by their number"), ("id", True, "may leave out"), (None, False, "cannot be seen")],
)
def test_doctor_says_where_a_stranger_may_go_unseen(told_by, has_own_pids, said):
    finding = strangers_finding(told_by, has_own_pids)
    assert finding.state == "limited"
    assert said in finding.detail
