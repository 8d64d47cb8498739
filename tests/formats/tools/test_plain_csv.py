from datetime import UTC, datetime

import pytest

from perfwatch.errors import InvalidError
from perfwatch.formats.catalogue import UnknownFormatError
from perfwatch.model.run import Run
from perfwatch.report.exports import HISTORY_HEADER, history_rows
from tests.fixtures.formats import Imported

HEADER = "commit,benchmark,value,unit\n"


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "abc1234,decode,1234.5,ms\n",
        "\ufeffsep=;\r\nNightly;;\r\n\r\nSHA;Test;Time (ms)\r\nabc1234;decode;1.234,5\r\nTotal;;1.234,5\r\n",
        "Revision\tName\tResult\nabc1234\tdecode\t1234.5 ms\n".encode("utf-16"),
        'git_commit,benchmark,latency_ms,stddev_ms,notes\nabc1234,decode,"1,234.5",3,rerun\n',
        "commit_short,Benchmark,Time (in msecs; lower is better),success\nabc1234,decode,1234.5,TRUE\n",
        "commit,benchmark,time,unit,error\nabc1234,decode,1234500000,ns,1e-07\n",
        "commit,benchmark,Metric,value,unit,gpu\nabc1234,decode,Time,1.2345,S,N/A\n",
        "commit,benchmark,mean,median,units,owner\nabc1234,decode,9,1234.5,MS,Ada\n",
    ],
)
def test_the_same_result_however_it_was_saved(content):
    imported = Imported(content)
    (result,) = imported.results
    assert (imported.format, imported.drafts[0].commit, imported.cases) == (
        "plain-csv",
        "abc1234",
        ["decode"],
    )
    assert (result.metric, result.median, result.better, result.gating) == (
        "time",
        pytest.approx(1.2345),
        "lower",
        True,
    )


def test_a_draft_for_each_commit_and_testbed_and_a_trial_for_each_row():
    imported = Imported(
        "commit,testbed,time,branch,subject,benchmark,value,unit\n"
        "fff1234,H100,02/01/2024,main,Fuse it,a,1,s\naaa1234,H100,13/01/2024,,,a,2,s\n"
        "fff1234,L4,,,,a,3,s\nfff1234,H100,,,,a,500,ms\n"
    )
    first = imported.drafts[0]
    assert [(each.commit, each.testbed_name) for each in imported.drafts] == [
        ("fff1234", "H100"),
        ("aaa1234", "H100"),
        ("fff1234", "L4"),
    ]
    assert (first.commit_time, first.branch, first.subject) == (
        datetime(2024, 1, 2, tzinfo=UTC),
        "main",
        "Fuse it",
    )
    assert imported.results[0].trials == [[1], [0.5]]


def test_metrics_are_named_for_their_unit_or_their_column():
    by_unit = Imported("benchmark,value,unit\na,1,tok/s\na,1,GB/s\na,1,MiB\na,1,points\n")
    assert [each.metric for each in by_unit.results] == ["throughput", "bandwidth", "memory", "value"]
    by_column = Imported("benchmark,ttft (ms),tpot (ms),ttft std (ms)\na,1,2,3\n")
    assert [each.metric for each in by_column.results] == ["ttft", "tpot"]


def test_missing_columns_are_left_to_the_flags():
    assert Imported("benchmark,time\na,1.5\n", unit="ms").results[0].median == 0.0015
    assert Imported("commit,value\nabc1234,1.5\n", name="decode").cases == ["decode"]
    assert Imported("benchmark,value\na,1.5\n").drafts[0].commit is None


def test_failures_and_gaps_are_no_zeros():
    imported = Imported(
        "benchmark,value,unit,status\na,,ms,\nb,0,ms,\nc,OOM,ms,\nd,7,ms,skipped\ne,0,errors,\nf,0,s,ok\n"
    )
    assert [(each.benchmark, each.status, each.trials) for each in imported.results] == [
        ("e", "ok", [[0]]),
        ("b", "failed", []),
        ("c", "failed", []),
        ("d", "skipped", []),
        ("f", "failed", []),
    ]
    assert imported.left_out == {"empty values": 1}


def test_a_failure_without_a_unit_joins_its_series():
    imported = Imported(HEADER + "aaa1234,a,failed,\nbbb1234,a,1,ms\nbbb1234,a,failed,\n")
    assert [(each.metric, each.status) for each in imported.results] == [("time", "failed"), ("time", "ok")]


def test_parameters():
    imported = Imported('benchmark,params,Batch size,param:tile,run,value\na,"n=1, kind=x y",8,64,1,1\n')
    assert imported.cases == ["a(n=1, kind=x y, batch_size=8, tile=64)"]
    assert imported.left_out == {"columns headed 'run'": 1}


def test_total_beside_a_commit_is_a_benchmark():
    imported = Imported(HEADER + "abc1234,total,1,s\nabc1234 Total,,1,\n,Average,1,s\n")
    assert (imported.cases, imported.left_out) == (["total"], {"rows of totals": 2})
    assert Imported("benchmark,value\nsum,1\nTotal,1\n").cases == ["sum"]


def test_an_export_reads_back():
    measured = {"params": {"shape": '=1;-2,"é"'}, "trials": [[1.234]], "method": "plain-csv", "gating": True}
    run = Run(
        format="perfwatch.run/1",
        project="engine",
        commit={"sha": "1" * 40, "branch": "-fix", "time": "2024-01-31T09:30:00Z"},
        testbed={"accelerator": "H100", "count": 2},
        results=[
            measured | {"benchmark": "=a;+b", "metric": "offset", "unit": "dB", "better": "higher"},
            measured
            | {"benchmark": "Total", "metric": "waste", "unit": "share", "better": None, "gating": False},
            {"benchmark": "c", "metric": "time", "status": "failed", "reason": "@ step 3", "gating": True},
        ],
    )
    imported = Imported(HISTORY_HEADER + history_rows(run))
    (draft,) = imported.drafts
    assert imported.results == run.results
    assert (draft.commit, draft.branch, draft.commit_time) == (run.commit.sha, "-fix", run.commit.time)
    assert (draft.testbed_name, draft.accelerator, draft.count, imported.left_out) == (None, "H100", 2, {})


def exported(*results, testbed=None):
    whole = {"format": "perfwatch.run/1", "project": "engine", "commit": {"sha": "a" * 40}}
    usual = {"benchmark": "a", "metric": "time", "unit": "s", "trials": [[1]]}
    runs = [Run(**whole, testbed=testbed or {"cpu": "M2"}, results=[usual | each]) for each in results]
    return Imported(HISTORY_HEADER + "".join(map(history_rows, runs)))


def test_an_export_keeps_versions_and_methods_apart():
    ways = [{}, {"version": "2"}, {"method": "wall"}, {"method": "wall", "version": "2"}]
    assert [each.version for each in exported(*ways).results] == [None, "2", "wall", "wall 2"]
    assert Imported("benchmark,value,unit,version\na,1,s,0.11\n").results[0].version is None


def test_an_export_keeps_a_named_testbed_and_what_only_describes():
    imported = exported(
        {"trials": [[0]], "gating": False},
        {"metric": "stddev"},
        testbed={"name": "lab", "accelerator": "H100", "count": 8},
    )
    assert [(each.testbed_name, each.count) for each in imported.drafts] == [("lab", 8)]
    assert [(each.metric, each.trials) for each in imported.results] == [("time", [[0]]), ("stddev", [[1]])]


def test_gpus_are_counted_and_their_indexes_are_no_testbeds():
    imported = Imported("benchmark,value,gpu,num_gpus\na,1,H100,8\na,1,4090,1\na,1,0,\na,1,cuda:1,\n")
    assert [(each.accelerator, each.count) for each in imported.drafts] == [
        ("H100", 8),
        ("4090", 1),
        (None, None),
    ]


@pytest.mark.parametrize("heading", ["+/- (ms)", "± (ms)", "err (ms)", "jitter_ms", "timeout (s)"])
def test_a_column_of_spreads_or_settings_is_no_measurement(heading):
    (result,) = Imported(f"benchmark,time (ms),{heading}\na,5,0.1\n").results
    assert (result.metric, result.trials) == ("time", [[0.005]])


def test_a_row_of_spreads_or_settings_is_no_measurement():
    imported = Imported(
        "benchmark,metric,value,unit\na,mean,5,ms\na,stddev,1,ms\na,err,1,ms\na,timeout,9,s\na,error,2,%\n"
    )
    assert [each.metric for each in imported.results] == ["mean", "error"]
    assert [*imported.left_out] == [
        f"rows of the spread or setting '{name}'" for name in ("stddev", "err", "timeout")
    ]


def test_sizes_and_limits_beside_a_measurement_are_parameters():
    imported = Imported("benchmark,size (MB),power_limit (W),time (ms)\na,1,300,0.1\na,1024,300,100\n")
    assert imported.cases == ["a(size_mb=1, power_limit_w=300)", "a(size_mb=1024, power_limit_w=300)"]
    assert Imported("benchmark,size_bytes,time_ms\na,1,2\n").cases == ["a(size_bytes=1)"]


@pytest.mark.parametrize(
    ("headings", "metrics"),
    [
        (
            "latency_ms,tokens_per_sec,total_time_s,max_memory_mb,max_latency_ms",
            ["time", "throughput", "total_time", "max_memory"],
        ),
        ("total throughput (tokens/s)", ["total_throughput"]),
        ("total_tokens_per_sec,tokens/s", ["total_throughput", "throughput"]),
        ("total time (ms),mean (ms)", ["time"]),
        ("mean_ms,std_ms,memory_mb", ["time", "memory"]),
        ("median_ms,mean_ms,p95_ms", ["time", "p95"]),
        ("latency_ms,duration_s", ["latency", "duration"]),
        ("latency_ms,timestamp_ms,start_time_s,sleep_ms,warmup_time_ms", ["time"]),
        ("Latency (p99)", ["latency_p99"]),
        ("size (MB)", ["size"]),
        ("binary size (MB),time (s)", ["binary_size", "time"]),
    ],
)
def test_which_columns_are_metrics(headings, metrics):
    imported = Imported(f"benchmark,{headings}\na{',1' * len(headings.split(','))}\n")
    assert [each.metric for each in imported.results] == metrics


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [
        ("result", "PASS", "FAIL"),
        ("Success", "true", "false"),
        ("error", "", "CUDA out of memory"),
        ("oom", "0", "1"),
        ("exit_code", "0", "-9"),
    ],
)
def test_a_failure_that_another_column_tells_is_no_fast_result(heading, good, bad):
    imported = Imported(f"benchmark,{heading},duration (s)\na,{good},5\nb,{bad},0.01\n")
    assert [(each.status, each.reason) for each in imported.results] == [
        ("ok", None),
        ("failed", f"{heading}: {bad}"),
    ]


def test_an_average_whose_unit_has_a_column_is_kept_beside_other_metrics():
    imported = Imported("git_rev,benchmark,median,p99_ms,unit\nabc1234,a,1000,2000,ms\n")
    assert imported.drafts[0].commit == "abc1234"
    assert [(each.metric, each.trials) for each in imported.results] == [("median", [[1]]), ("p99", [[2]])]


def test_warm_ups_and_statistics_are_no_trials():
    imported = Imported("benchmark,run,value\na,Warm-up,9\na,1,2\na,2,4\na,mean,3\na,stddev,1\n")
    assert imported.results[0].trials == [[2], [4]]


def test_a_count_names_one_case_however_it_is_written():
    imported = Imported("benchmark;seq_len;model;value\na;1024;3.0;1\na;1.024;3.0;1\na;1024,0;3.0;1\n")
    assert imported.cases == ["a(seq_len=1024, model=3.0)"]


def test_directions_come_from_a_heading_and_then_a_unit_and_last_from_the_flag():
    assert Imported("benchmark,Score (higher is better)\na,1\n", unit="points").results[0].better == "higher"
    mixed = HEADER + "abc1234,a,1,ms\nabc1234,b,1,%\nabc1234,c,1,REQ/S\n"
    assert [each.better for each in Imported(mixed, better="higher").results] == ["lower", "higher", "higher"]
    assert [each.better for each in Imported(mixed, better="lower").results] == ["lower", "lower", "higher"]


def test_a_sheet_with_its_newest_on_top_arrives_oldest_first():
    rows = ["ccc1234,2024-01-02,08:00", "bbb1234,2024-01-01,", "aaa1234,2024-01-01,"]
    drafts = Imported("commit,Run date,Time,value\n" + "".join(f"{row},1\n" for row in rows)).drafts
    assert [each.commit for each in drafts] == ["aaa1234", "bbb1234", "ccc1234"]
    assert drafts[-1].commit_time == datetime(2024, 1, 2, 8, tzinfo=UTC)


def test_ten_digits_under_time_are_a_date_unless_a_unit_is_left_over():
    text = "benchmark,time,memory_mb\na,1706724000,1\n"
    assert Imported(text).drafts[0].commit_time.year == 2024
    with pytest.raises(InvalidError, match="could hold dates or durations"):
        Imported(text, unit="ns")


def test_what_may_set_commits_apart_is_a_testbed_or_is_noted():
    imported = Imported("commit,GPU name,tile,owner,value\naaa1234,H100,1,Ada,1\nbbb1234,A100,8,Ada,2\n")
    assert [each.accelerator for each in imported.drafts] == ["H100", "A100"]
    (note,) = imported.notes
    assert "'tile' is left out, but changes" in note


def test_a_table_with_commits_is_not_tritons():
    text = "batch,latency (ms),throughput (tokens/s),commit_short\n8.0,1,2,abc1234\n"
    assert Imported(text).drafts[0].commit == "abc1234"


def test_failures_beside_a_value_are_counted():
    imported = Imported("benchmark,value,unit\na,OOM,ms\na,5,ms\na,0,ms\nb,OOM,ms\n")
    assert imported.left_out == {"failed rows beside measured ones": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            HEADER + "1.23E+39,a,1,s\n",
            r"line 2: '1.23E\+39' is a number, not a commit; format the column as text",
        ),
        (HEADER + "123456,a,1,s\n", "is a number, not a commit"),
        (HEADER + 'abc1234,a,"1,234",s\n', "line 2: '1,234' could be 1234 or 1.234"),
        (HEADER + "abc1234,a,12k,s\n", "'12k' is not a number"),
        (HEADER + "abc1234,a,1 ms,s\n", "is in ms and in s"),
        (HEADER + "abc1234,a,1,s\n,b,1,s\n", "line 3: it has no commit, though line 2 has"),
        (HEADER + "abc1234,a,1,\nabc1234,b,1,s\n", "line 2: it has no unit"),
        ("benchmark,tile,value\na,1,1\na,8,2\n", "line 3: '8' under 'tile' sets it apart .* 'param:tile'"),
        ("benchmark,metric,value,unit\na,m,1,s\na,m,1,B\n", "line 3: m of a comes in both s and B"),
        ("benchmark,value,status\na,1,flaky\n", "'flaky' is not understood as status"),
        ("benchmark,value,params\na,1,{8\n", "is no list of parameters"),
        ("benchmark,time (ms),* (ms)\na,1,2\n", "gives the same metric as 'time"),
        ("benchmark,value,seq_len_max\na,1,128\na,9,8192\n", "under 'seq_len_max' sets it apart"),
        ("benchmark,value,iterations\na,1,10\na,9,1000\n", "under 'iterations' sets it apart"),
        ("benchmark,value,gpus\na,1,all\n", "'all' is no number of GPUs"),
        ("benchmark,value,testbed,gpus\na,1,lab,1\na,8,lab,8\n", "'lab' has another number of GPUs"),
        pytest.param("benchmark" + ",a (s)" * 1000 + "\n", "may have 1,000 at most", id="wide"),
        ("benchmark,latency,throughput,unit\na,11,80,ms\n", "'throughput' cannot be in ms"),
        ("benchmark,Duration (min)\na,5\n", "could be minutes or a minimum"),
        ("benchmark,model,batch,value\na,8b,1,1\na,,16,2\n", "line 3: it has no model, though line 2 has"),
        ("benchmark,id,value\na,small,1\na,large,100\n", "under 'id' sets it apart"),
        ("benchmark,value,Value\na,1,2\n", "heads two columns"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InvalidError, match=message):
        Imported(text)


@pytest.mark.parametrize(
    "text",
    [
        "name,duration,artist\nSo What,545,Davis\n",
        "timestamp, name, power.draw [W]\n2024/01/01 10:00:00.000, NVIDIA H100, 70.5 W\n",
    ],
)
def test_a_name_and_a_quantity_among_other_things_are_not_enough(text):
    with pytest.raises(UnknownFormatError):
        Imported(text)
