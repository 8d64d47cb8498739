"""The end of what a child process printed."""

from pathlib import Path

LONGEST_TAIL = 2000


def tail(log: Path, lines: int) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LONGEST_TAIL))
        return "\n".join(file.read().decode(errors="replace").strip().splitlines()[-lines:])
