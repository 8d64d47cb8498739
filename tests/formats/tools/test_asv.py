import json
import math

import pytest

from perfwatch.errors import InvalidError
from perfwatch.formats.catalogue import drafts_of, format_of
from perfwatch.formats.draft import Given
from perfwatch.formats.files import files_at
from perfwatch.model.fields import case_name
from tests.fixtures.asv_results import FIRST_DATE, described, results_file, timed, write_folder
from tests.fixtures.documents import sha
from tests.fixtures.formats import Imported

AXES = [["1", "2"], ["'fast'", "<function step at 0x7f00>"]]
SUITE = (
    described("a.time_grid", size=AXES[0], mode=AXES[1])
    | described("a.track_rate", "track", "tok/s")
    | described("a.peakmem_load", "peakmemory", "bytes")
)


@pytest.fixture
def read(tmp_path):
    def read(*files):
        with files_at(write_folder(tmp_path, SUITE, files), "results", tmp_path) as found:
            sources = [file.folder.source(file.path) for file in found]
            drafts = [draft for source in sources for draft in drafts_of(source, format_of(source))]
        return drafts, {what for source in sources for what in source.left_out}

    return read


def outcomes(draft):
    return {
        (case_name(each.benchmark, each.params), each.metric, each.unit): each.trials or each.status
        for each in draft.results("asv", Given())
    }


@pytest.mark.parametrize("version", [1, 2])
def test_both_versions_give_each_combination_its_value_or_its_state(read, version):
    grid = [[0.5, None, math.nan, 2], AXES]
    results = {"a.time_grid": grid, "a.track_rate": [[90], []], "a.peakmem_load": [None, []]}
    if version == 1:
        grid = {"result": grid[0], "params": AXES, "stats": [{"ci_99": [0.1, 0.9]}]}
        results = {"a.time_grid": grid, "a.track_rate": 90, "a.peakmem_load": None}
    (draft,), _ = read(results_file(sha(1), results, version=version))
    assert outcomes(draft) == {
        ("a.time_grid(size=1, mode=fast)", "time", "s"): [[0.5]],
        ("a.time_grid(size=1, mode=<function step>)", "time", None): "failed",
        ("a.time_grid(size=2, mode=fast)", "time", None): "skipped",
        ("a.time_grid(size=2, mode=<function step>)", "time", "s"): [[2]],
        ("a.track_rate", "value", "tokens/s"): [[90]],
        ("a.peakmem_load", "peak_memory", None): "failed",
    }
    assert (draft.commit, draft.commit_time.timestamp(), draft.cpu) == (
        sha(1),
        FIRST_DATE / 1000,
        "Example CPU",
    )


def test_a_whole_failure_fails_every_combination(read):
    (draft,), _ = read(results_file(sha(1), {"a.time_grid": None}, version=1))
    assert list(outcomes(draft).values()) == ["failed"] * 4


def test_samples_and_the_version_are_kept():
    (result,) = Imported(results_file(sha(1), {"time_a": [*timed(2.0), [[1.0, 2.0, 4.0]]]})).results
    assert (result.trials, result.version, result.gating) == ([[1, 2, 4]], "1", True)


def test_what_the_suite_no_longer_describes_is_told_by_its_name_or_left_out(read):
    results = {"old.mem_list": [[64], [["7"]]], "old.track_loss": [[3], []]}
    (draft,), left_out = read(results_file(sha(1), results))
    assert outcomes(draft) == {("old.mem_list(param1=7)", "memory", "B"): [[64]]}
    assert "values whose unit benchmarks.json no longer has" in left_out


def test_environments_are_kept_apart_only_where_they_share_a_commit(read):
    def variants(*files):
        drafts, _ = read(*(results_file(sha(n), {"time_a": timed(1)}, environment=env) for n, env in files))
        return {draft.variant for draft in drafts}

    assert variants((1, "py3.11"), (2, "py3.12")) == {None}
    assert variants((2, "py3.11")) == {"py3.11", "py3.12"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"results": {"time_a": [[1, 2], [["1"]]]}}, "time_a has 2 results for 1 combinations"),
        ({"results": {"time_a": [["fast"], []]}}, "time_a.result"),
        ({"results": {"time_a": [[-1], []]}}, "cannot be negative"),
        ({"results": {"time_a": [None, [["1"] * 100] * 9]}}, "more than 50,000 combinations"),
        ({"results": {"track_a": [[1], []]}}, "give --unit"),
        ({"version": 3}, "version"),
        ({"date": 1e30}, "date"),
    ],
    ids=range(7),
)
def test_damage_is_named(change, cause):
    with pytest.raises(InvalidError, match=cause):
        Imported(json.dumps(results_file(sha(1), {}) | change), is_dry_run=False)


def test_a_time_of_zero_is_no_measurement_but_a_count_of_zero_is(read):
    (draft,), _ = read(results_file(sha(1), {"a.time_coarse": [[0.0], []], "a.track_rate": [[0.0], []]}))
    assert list(outcomes(draft).values()) == ["unavailable", [[0]]]
