"""Feeds each of perfwatch's parsers damaged inputs. It exits with 1 if any raises more than a refusal.

    python -m tests.benchmarks.fuzzing [--attempts 5000] [--seed 1] [--only REGEX] [--files FOLDER]

--files adds real results from a folder's subfolders. An input that crashes or takes a second is kept.
"""

import argparse
import re
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

from tests.fuzzing.parsers import PARSERS, Parser, fuzz, import_file

LARGEST_SEED = 30_000
SLOW_SECONDS = 1


def kept(data):
    with tempfile.NamedTemporaryFile(prefix="perfwatch-fuzz-", delete=False) as file:
        file.write(data)
    return file.name


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--attempts", type=int, default=5000)
    flags.add_argument("--seed", type=int, default=1)
    flags.add_argument("--only", default="")
    flags.add_argument("--files", type=Path)
    chosen, parsers, places = flags.parse_args(), dict(PARSERS), set()
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's overflow
    for folder in sorted(chosen.files.glob("*/")) if chosen.files else ():
        files = [file for file in folder.rglob("*") if file.is_file() and file.stat().st_size < LARGEST_SEED]
        if files:
            parsers[f"files/{folder.name}"] = Parser(
                import_file, [file.read_bytes() for file in sorted(files)]
            )

    def crashed(data, error):
        own = [each for each in traceback.extract_tb(error.__traceback__) if "perfwatch/" in each.filename]
        if (place := (type(error), *(f"{each.filename}:{each.lineno}" for each in own[-1:]))) not in places:
            places.add(place)
            print(f"CRASH at {place[-1]}, on {kept(data)}: {error!r:.300}", flush=True)

    for name in filter(re.compile(chosen.only).search, parsers):
        with tempfile.TemporaryDirectory() as folder:
            outcome = fuzz(parsers[name], chosen.attempts, chosen.seed, Path(folder), crashed)
        seconds, data = outcome.slowest
        slowest = f"{seconds * 1e3:.0f} ms at most" + (f", on {kept(data)}" if seconds > SLOW_SECONDS else "")
        print(f"{name}: {outcome.accepted} read, {outcome.refused} refused, {slowest}", flush=True)
    sys.exit(bool(places))


if __name__ == "__main__":
    main()
