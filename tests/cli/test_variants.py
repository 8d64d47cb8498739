"""Two sides of one commit."""

import json
import os
from dataclasses import replace

import pytest

from perfwatch.bench.arguments import ARGUMENTS_VARIABLE
from perfwatch.bench.failures import CaseError
from perfwatch.bench.workers.wrapping import with_arguments
from perfwatch.measure.builds.variants import Variant
from perfwatch.measure.config import ProjectConfig
from perfwatch.tracking.measuring.differences import blind_spots
from tests.fixtures.builds import checked_out, interpreter_with, metadata
from tests.fixtures.project import TRACK_COST
from tests.fixtures.wrapped import ONE_SERVER

pytestmark = pytest.mark.usefixtures("bare_python", "in_process")

SECRET = "correct-horse"


def values(printed):
    return {row["benchmark"]: pytest.approx((row["base"], row["head"])) for row in printed["results"]}


def test_interpreters_and_builds_are_compared_and_packages_listed(project, tmp_path):
    project.commit({"benchmarks/b.py": TRACK_COST, "perfwatch.toml": ONE_SERVER})
    for name, cost, more in (("old", 1, metadata("dropped", 5)), ("new", 2, {})):
        files = {"engine.py": f"COST = {cost}"} | metadata("triton", f"3.{cost}") | metadata("same", 1)
        interpreter_with(tmp_path / name, files | more)
    flags = "--base-python", "../old/bin/python", "--head-python", "../new/bin/python"
    flags += "--head-build", "echo 'COST = 3' > engine.py"
    lines = project.perfwatch("compare", *flags, exits=1).stdout.splitlines()
    assert lines[3].startswith("with  interpreter: ")
    assert lines[4] == "with  build: (none) → echo 'COST = 3' > engine.py"
    assert "+200%" in "".join(lines)
    assert "with  triton 3.1 → 3.2, dropped 5 → (absent)" in lines


def test_variables_and_arguments_reach_one_side_and_no_secret_or_history_is_stored(project, tmp_path):
    suite = """
        import os
        from perfwatch import bench
        from perfwatch.bench.arguments import arguments

        def track_variable(): return int(os.environ["BLOCK"])
        @bench.command(unit="s")
        def track_arguments(): return ["sh", "-c", 'echo name,value; echo gemm,$(($# + 1)); : "$@"']
        def track_leak(): raise RuntimeError(f"{os.environ.get('HF_TOKEN')} {arguments()}")
    """
    built = tmp_path / "built"
    settings = f'{ONE_SERVER}build = "echo $BLOCK >> {built}"\n[env]\nBLOCK = "16"'
    project.commit({"benchmarks/b.py": suite, "perfwatch.toml": settings})
    flags = (
        "--head-env",
        "BLOCK=32",
        "--head-env",
        f"HF_TOKEN={SECRET}",
        "--head-args",
        f"--api-key {SECRET}s 'a b'",
    )
    printed = project.json("compare", *flags, exits=1)

    found = values(printed)
    assert found["b.track_variable"] == (16, 32)
    assert (1, 4) in found.values()
    assert built.read_text() == "16\n"
    assert [(each["kind"], each["name"], each["base"], each["head"]) for each in printed["varied"]] == [
        ("env", "BLOCK", "16", "32"),
        ("env", "HF_TOKEN", None, "(hidden)"),
        ("args", None, None, "--api-key '(hidden)' '(hidden)'"),
    ]
    assert any("not the build" in note for note in printed["notes"])
    exported = project.perfwatch("export", "--project", "engine").stdout
    assert "RuntimeError: (hidden)" in exported
    assert SECRET not in exported + json.dumps(printed)
    runs = map(json.loads, exported.splitlines())
    assert {(run["purpose"], run["dirty"]) for run in runs} == {("pull_request", True)}


def test_differences_that_may_not_have_been_measured_are_pointed_out(project):
    project.commit({"benchmarks/b.py": TRACK_COST, "ops/new.cu": "", "ops/old.cu": ""})
    project.commit({"ops/new.cu": "// faster", "csrc/built.cu": ""})
    flags = {"build": "true", "build_inputs": ["csrc/"]}
    with checked_out(project, "HEAD~", **flags) as base, checked_out(project, **flags) as head:
        varied = replace(head, variant=Variant(arguments=["-O3"]))
        assert list(blind_spots({"base": base, "head": varied}, [])) == [
            "Changed, but not among build_inputs, so not built: ops/new.cu.",
            "No case seems to take the arguments: only commands, servers and bench.arguments() do.",
            "The sides differ in their code too, so a change may come from either.",
        ]
        prebuilt = replace(head, config=ProjectConfig(wheel="{sha}.whl"))
        (note,) = blind_spots({"base": head, "head": prebuilt}, [])
        assert note.startswith("Only one side is prebuilt")


def test_a_shell_that_would_drop_the_arguments_fails(monkeypatch):
    assert with_arguments(["bash", "-c", "tool"]) == ["bash", "-c", "tool"]
    monkeypatch.setenv(ARGUMENTS_VARIABLE, '["--fast"]')
    assert with_arguments(["tool", "-c", "file"]) == ["tool", "-c", "file", "--fast"]
    assert with_arguments(["env", "sh", "-c", 'tool "$@"'])[-2:] == ["sh", "--fast"]
    assert with_arguments(["bash", "run.sh", "-c", "8"]) == ["bash", "run.sh", "-c", "8", "--fast"]
    for words in (
        ["/bin/bash", "-ec", "tool"],
        ["bash", "-o", "pipefail", "-c", "tool | awk '{print $2}'"],
        ["taskset", "-c", "0", "sh", "-c", "tool"],
    ):
        with pytest.raises(CaseError, match="would ignore"):
            with_arguments(words)


def test_a_program_of_another_environment_does_not_pass_for_the_sides_interpreter(
    project, tmp_path, monkeypatch
):
    old, new = (interpreter_with(tmp_path / name, {}) for name in ("old", "new"))
    script = tmp_path / "old/bin/engine"
    script.write_text(f"#!{old}\nprint('name,value\\ngemm,1')")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}:{os.environ['PATH']}")
    suite = "from perfwatch import bench\n@bench.command(unit='s')\ndef track_engine(): return ['engine']"
    project.commit({"benchmarks/b.py": suite, "perfwatch.toml": ONE_SERVER})
    printed = project.json("compare", "--base-python", old, "--head-python", new, exits=1)
    assert f"engine would run in {old}, not in this side's interpreter" in printed["results"][0]["reason"]


def test_a_flag_that_changes_nothing_is_pointed_out(project, monkeypatch):
    monkeypatch.setenv("BACKEND", "flashinfer")
    monkeypatch.setenv("HF_TOKEN", "one")
    project.commit({"benchmarks/b.py": TRACK_COST, "engine.py": "COST = 1", "perfwatch.toml": ONE_SERVER})
    notes = project.json("compare", "--head-env", "BACKEND=flashinfer", "--head-env", "HF_TOKEN=two")["notes"]
    assert "The same on both sides, so not varied: BACKEND." in notes


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ([], "give BASE"),
        (["--head-env", SECRET], "--head-env: write it as NAME=VALUE"),
        (["--base-env", "CUDA_VISIBLE_DEVICES=1"], "both sides run on the same GPUs"),
        (["--head-env", "TRITON_CACHE_DIR=/x"], "perfwatch sets TRITON_CACHE_DIR itself"),
        (["--head-args", "'open"], "--head-args: no closing quotation"),
        (["--head-wrapper", "run {image}"], "--head-wrapper: {image} stands for nothing"),
        (["--base-python", "/no/python"], "the interpreter /no/python does not exist"),
        (["--base-python", "/usr"], "/usr is a folder; name its interpreter, as in /usr/bin/python"),
    ],
)
def test_wrong_flags_are_named(project, flags, told):
    project.commit({"benchmarks/b.py": TRACK_COST})
    assert told in project.json("compare", *flags, exits=2)["error"]
