"""A CUDA program with declared inputs: what is rebuilt, what is flagged, and an agent that builds it.

python -m tests.benchmarks.gpu_builds [WRAPPER]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.gpu_commands import files
from tests.benchmarks.scratch import show_comparison, workspace
from tests.fixtures.server import serving

if __name__ == "__main__":
    with workspace() as space, tempfile.TemporaryDirectory(prefix="perfwatch-benchmark-") as name:
        tally = Path(name, "builds")
        settings = {
            "build": f"echo >> {tally}; nvcc -O2 -arch=native -o mix mix.cu",
            "build_inputs": ["*.cu"],
        }
        settings |= {"wrapper": sys.argv[1]} if sys.argv[1:] else {}
        written = {
            "perfwatch.toml": "".join(f"{key} = {json.dumps(each)}\n" for key, each in settings.items())
        }
        space.commit("Start", files(4000) | written)
        for subject, edit in (("Docs alone", {"NOTES": "1"}), ("3% more steps", files(4120) | written)):
            space.commit(subject, edit)
            show_comparison(subject, *space.perfwatch("compare", "HEAD~", "HEAD", "--tag", "alone"))
            print("Builds so far:", len(tally.read_text()))

        with serving(space.variables["PERFWATCH_DATABASE_URL"], Path(name)) as server:
            space.perfwatch(
                "project", "set", "--repository", space.repository.root, "--backfill", "0", "--tag", "alone"
            )
            token = server.token(space.repository.project_name, "agent")
            agent = [sys.executable, "-m", "perfwatch", "agent", "--server", server.url, "--until-idle"]
            subprocess.run(agent, env=space.variables | {"PERFWATCH_TOKEN": token}, check=True)
            print(json.dumps(space.perfwatch("jobs", "usage")[0]))
