"""A service and an agent take pushed commits to a confirmed, bisected decode regression.

python -m tests.benchmarks.gpu_agent [--commits 32] [--slow 20] [--case NAME] [--isolate WRAPPER]

Then `perfwatch bisect` finds it again among two commits and, given a wrapper, an agent runs it as a fork.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from perfwatch.tracking.first_steps import scratch
from perfwatch.tracking.first_steps.demo_commits import Edit, reference_files
from tests.benchmarks.scratch import DECODING, SIX_KERNELS, name_of
from tests.fixtures.server import serving

PROJECT = "acme/engine"
SLOWDOWN = Edit("decoder", "self._linear(x, layer.out)", "self._linear(x, layer.out.clone())")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=32)
    parser.add_argument("--slow", type=int, default=20, help="which of them is slow")
    parser.add_argument("--case", default=name_of(DECODING), help="the decoding case")
    parser.add_argument("--isolate", metavar="WRAPPER")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="perfwatch-benchmark-") as name:
        folder = Path(name)
        database = f"sqlite:///{folder / 'results.db'}"
        variables = {key: value for key, value in os.environ.items() if not key.startswith("PERFWATCH_")}
        variables |= {"PERFWATCH_DATABASE_URL": database, "PERFWATCH_CACHE_DIR": str(folder / "agent")}

        def perfwatch(*arguments, quiet=False, **more):
            started = time.monotonic()
            if not quiet:
                print("\n$ perfwatch", *arguments, flush=True)
            command, output = (
                [sys.executable, "-m", "perfwatch", *arguments],
                subprocess.PIPE if quiet else None,
            )
            done = subprocess.run(
                command, env=variables | more, cwd=folder / "remote", stdout=output, text=True, check=True
            )
            if arguments[0] == "agent":
                print(f"({time.monotonic() - started:.0f} s)")
            return done.stdout

        remote, files = scratch.create_repository(folder / "remote"), reference_files()
        scratch.commit(remote, "Add the decoder", files)
        token = perfwatch("token", "create", "--project", PROJECT, "--scope", "agent", quiet=True).strip()
        cases = [
            word for case in (chosen.case, name_of(SIX_KERNELS[3])) for word in ("--bench", re.escape(case))
        ]
        perfwatch("project", "set", "--repository", str(remote.root), "--backfill", "0", *cases, quiet=True)
        with serving(database, folder) as server:
            agent = ("agent", "--server", server.url, "--until-idle")
            perfwatch(*agent, PERFWATCH_TOKEN=token)
            perfwatch("price", "set", "--gpu-hour", "2.50", quiet=True)
            perfwatch("traffic", "set", "--output-tokens", "20B", "--output-case", chosen.case, quiet=True)
            for number in range(1, chosen.commits + 1):
                if number == chosen.slow:
                    slow = scratch.commit(remote, "Copy the output projection", SLOWDOWN.applied_to(files))
                else:
                    scratch.commit(remote, f"Write note {number}", {"NOTES": f"{number}\n"})
            print(f"\nPushed {chosen.commits} commits. The slow one is {slow.short}.")
            perfwatch(*agent, PERFWATCH_TOKEN=token)
            print("\nAt an assumed $2.50 an hour and 20B tokens a month:")
            for command in (
                "jobs",
                "agents",
                "alerts investigations",
                "jobs usage",
                "cost",
                "alerts",
                "alerts show 1",
            ):
                perfwatch(*command.split())
            perfwatch(
                "bisect",
                f"{slow.sha}~2",
                slow.sha,
                *cases[:2],
                "--project",
                PROJECT,
                "--gpu-hour-price",
                "2.50",
            )
            if chosen.isolate:
                job = json.loads(
                    perfwatch("jobs", "compare", f"{slow.sha}~", slow.sha, "--fork", "--json", quiet=True)
                )
                perfwatch(*agent, "--isolate", chosen.isolate, PERFWATCH_TOKEN=token)
                perfwatch("jobs", "show", str(job["id"]))
            print(server.log.read_text())


if __name__ == "__main__":
    main()
