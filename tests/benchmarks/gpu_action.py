"""The Action measures a push and compares two pull requests, one slow and one harmless.

python -m tests.benchmarks.gpu_action [--case NAME] [--keep FOLDER]

It is given GitHub's variables and events, but no token. So it prints each job's summary, which has the
comment's text.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from perfwatch.tracking.first_steps import scratch
from perfwatch.tracking.first_steps.demo_commits import reference_files
from tests.benchmarks.gpu_agent import PROJECT, SLOWDOWN
from tests.benchmarks.scratch import DECODING, SIX_KERNELS, name_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", default=name_of(DECODING), help="the decoding case")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for each job's summary and result")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="perfwatch-benchmark-") as name:
        folder = Path(name)
        repository, files = scratch.create_repository(folder / "engine"), reference_files()
        base = scratch.commit(repository, "Add the decoder", files).sha
        variables = {key: value for key, value in os.environ.items() if not key.startswith("PERFWATCH_")} | {
            "PERFWATCH_DATABASE_URL": f"sqlite:///{folder / 'results.db'}",
            "PERFWATCH_CACHE_DIR": str(folder / "cache"),
            "PERFWATCH_INPUT_PYTHON": sys.executable,
            "PERFWATCH_INPUT_BENCH": "\n".join(map(re.escape, [chosen.case, name_of(SIX_KERNELS[3])])),
            "GITHUB_REPOSITORY": PROJECT,
            "GITHUB_WORKSPACE": str(repository.root),
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
        }

        def perfwatch(*arguments, **more):
            command = [sys.executable, "-m", "perfwatch", *arguments]
            subprocess.run(command, env=variables | more, stdout=subprocess.DEVNULL, check=True)

        def act(job, event_name, ref, sha, **event):
            temp, started = folder / job, time.monotonic()
            temp.mkdir()
            (folder / "event.json").write_text(json.dumps({"repository": {"default_branch": "main"}} | event))
            told = {"GITHUB_EVENT_NAME": event_name, "GITHUB_REF": ref, "GITHUB_SHA": sha}
            perfwatch("action", **told, GITHUB_STEP_SUMMARY=str(temp / "summary.md"), RUNNER_TEMP=str(temp))
            print(
                f"{job}: {time.monotonic() - started:.0f} s\n\n{(temp / 'summary.md').read_text()}",
                flush=True,
            )
            if chosen.keep:
                for path in (temp / "summary.md", *temp.glob("*/result.json")):
                    shutil.copy(path, chosen.keep / f"{job}{path.suffix}")

        def pull_request(job, number, subject, changed):
            repository.git("checkout", "--quiet", "--detach", base)
            head = scratch.commit(repository, subject, changed).sha
            author = ("-c", "user.name=GitHub", "-c", "user.email=noreply@localhost")
            merge = repository.git(*author, "commit-tree", "-p", base, "-p", head, "-m", "Merge", f"{head}:")
            here = {"repo": {"id": 1}}
            pull = {
                "number": number,
                "head": here | {"sha": head},
                "base": here | {"sha": base, "ref": "main"},
            }
            act(job, "pull_request", f"refs/pull/{number}/merge", merge, pull_request=pull)

        act("push", "push", "refs/heads/main", base)
        print("At an assumed $2.50 an hour and 20B tokens a month:\n")
        perfwatch("price", "set", "--gpu-hour", "2.50")
        perfwatch("traffic", "set", "--output-tokens", "20B", "--output-case", chosen.case)
        pull_request("slow", 1, "Copy the output projection", SLOWDOWN.applied_to(files))
        pull_request("harmless", 2, "Write a note", {"NOTES": "1\n"})


if __name__ == "__main__":
    main()
