"""Runs first inside a wrapper: `python enter.py ORDER` restores what a container leaves behind."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path


def main(file: Path) -> None:
    try:
        order = json.loads(file.read_text())
        file.unlink()
    except OSError as error:
        sys.exit(f"{file}: {error.strerror}. The wrapper must share {{tmp}}, writable, and run as your user")
    os.chdir(order["folder"])
    variables = {**os.environ, **order["variables"]}
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{variables.get('PATH', os.defpath)}"
    try:
        os.execvpe(order["command"][0], order["command"], variables)
    except OSError as error:
        sys.exit(f"{order['command'][0]} cannot be started inside the wrapper: {error.strerror}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
