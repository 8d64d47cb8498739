"""The workflows and action.yml pass their linters, and agree with the program and its manual."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from perfwatch.action.inputs import PREFIX, CommentInputs, Inputs
from tests.action.composite import ACTION, FOLDER
from tests.fixtures.database import missing

WORKFLOWS = sorted(path for path in FOLDER.glob("*.yml") if path.name != "action.yml")
MANUAL = FOLDER.parents[1] / "docs" / "github.md"


def lint(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


def test_actionlint_passes(project):
    actionlint = shutil.which("actionlint") or missing("actionlint")
    # It checks an action's metadata, and a workflow's use of its inputs, only if the action is local.
    files = {"perfwatch/action.yml": (FOLDER / "action.yml").read_text()}
    files[".github/actionlint.yaml"] = (FOLDER / "actionlint.yaml").read_text()
    for path in WORKFLOWS:
        text, count = re.subn(r"OWNER/perfwatch/runners/github@0+", "./perfwatch", path.read_text())
        assert count == 1
        files[f".github/workflows/{path.name}"] = text
    # And it reads steps only in a workflow.
    as_workflow = {
        "on": {"workflow_call": {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}},
        "jobs": {"steps": {"runs-on": "self-hosted", "steps": ACTION["runs"]["steps"]}},
    }
    project.write(files | {".github/workflows/steps.yml": yaml.safe_dump(as_workflow)})
    lint(actionlint, folder=project.root)


def test_zizmor_passes():
    zizmor = Path(sys.executable).with_name("zizmor")
    lint(zizmor, "--offline", "--strict-collection", "action.yml", *WORKFLOWS, folder=FOLDER)


def test_every_input_reaches_the_program():
    [step] = [step for step in ACTION["runs"]["steps"] if step["id"] == "measure"]
    passed = {name.removeprefix(PREFIX).lower(): text for name, text in step["env"].items() if PREFIX in name}
    assert passed.keys() == Inputs.model_fields.keys() | CommentInputs.model_fields.keys()
    for name in ACTION["inputs"].keys() - {"perfwatch"}:
        assert passed[name.replace("-", "_")] == f"${{{{ inputs.{name} }}}}"


def test_the_manual_has_the_ten_lines_and_every_input_and_output():
    manual, minimal = MANUAL.read_text(), (FOLDER / "minimal.yml").read_text()
    assert len(minimal.splitlines()) <= 10
    assert minimal in manual
    for kind in ("inputs", "outputs"):
        table = manual.partition(f"### {kind.title()}\n")[2].partition("\n#")[0]
        first_cells = "".join(re.findall(r"(?m)^\| (`[^|]+)\|", table))
        assert set(re.findall(r"`(.+?)`", first_cells)) == ACTION[kind].keys()
