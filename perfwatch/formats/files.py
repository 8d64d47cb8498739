"""Finds the files to import in folders and ZIP archives."""

import math
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from perfwatch.errors import InvalidError
from perfwatch.formats.source import LARGEST_FILE, Source

LOOSE_SUFFIXES = (".js", ".txt", ".log")  # most such files hold no results
SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", *LOOSE_SUFFIXES)
MOST_ARCHIVED_FILES = 20_000
UNPACKED_PER_LARGEST_FILE = 16
MOST_COMPRESSION = 200  # results shrink some 5 to 30 times, and one repeated byte 1,000 times
SMALL_WHEN_UNPACKED = 2**23
_ZIP_START = b"PK\x03\x04"


@dataclass
class Folder:
    """Where files were found. Nothing outside it is read on a file's word."""

    root: Path
    largest_file: int = LARGEST_FILE
    most_results: float = math.inf  # of one file
    # Each of a thousand asv files asks for the same description and the same listing.
    _neighbour: Callable[[Path], Source | None] = field(init=False)
    _names: Callable[[Path], frozenset[str]] = field(init=False)

    def __post_init__(self) -> None:
        self._neighbour = lru_cache(4)(self._read_inside)
        self._names = lru_cache(1)(lambda folder: frozenset(each.name for each in folder.iterdir()))

    def source(self, path: Path) -> Source:
        folder = path.absolute().parent
        return Source(
            self._read(path),
            neighbour=lambda relative: self._neighbour(folder / relative),
            name=path.name,
            most_results=self.most_results,
            names_beside=lambda: self._names(folder),
        )

    def _read(self, path: Path) -> bytes:
        if path.stat().st_size > self.largest_file:
            raise InvalidError(f"a file may hold {self.largest_file // 2**20} MiB at most")
        return path.read_bytes()

    def _read_inside(self, path: Path) -> Source | None:
        try:
            path = path.resolve()
            is_inside = path.is_relative_to(self.root.resolve()) and path.is_file()
        except (OSError, ValueError):  # no name that a file can have
            return None
        return Source(self._read(path)) if is_inside else None


@dataclass(frozen=True)
class File:
    label: str
    path: Path
    folder: Folder
    was_named: bool  # and not just found in a folder, among files of other kinds


@contextmanager
def files_at(
    path: Path, label: str, root: Path, largest_file: int = LARGEST_FILE, most_results: float = math.inf
) -> Iterator[list[File]]:
    """Itself, or what it holds. They may refer to other files under `root`."""
    if path.is_dir():
        yield _searched(path, label, Folder(root, largest_file, most_results))
        return
    with path.open("rb") as start:
        is_archive = start.read(len(_ZIP_START)) == _ZIP_START
    if not is_archive:
        yield [File(label, path, Folder(root, largest_file, most_results), was_named=True)]
        return
    with tempfile.TemporaryDirectory() as unpacked:
        _unpack(path, Path(unpacked), largest_file * UNPACKED_PER_LARGEST_FILE)
        yield _searched(Path(unpacked), label, Folder(Path(unpacked), largest_file, most_results))


def _searched(start: Path, label: str, folder: Folder) -> list[File]:
    found = [
        File(str(Path(label, inner)), path, folder, was_named=False)
        for path in sorted(start.rglob("*"))
        if path.suffix.lower() in SUFFIXES and path.is_file()
        # Such as .git, and the "._" twin that macOS puts beside each file in an archive.
        if not (inner := path.relative_to(start)).name.startswith(".") and ".git" not in inner.parts
    ]
    if not found:
        raise InvalidError(f"it holds no file that ends in {', '.join(SUFFIXES)}")
    return found


def _unpack(path: Path, into: Path, most_bytes: int) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if "[Content_Types].xml" in archive.namelist() or "META-INF/manifest.xml" in archive.namelist():
                raise InvalidError("it is a spreadsheet's own file; save it as CSV")
            if len(members) > MOST_ARCHIVED_FILES:
                raise InvalidError(f"an archive may hold {MOST_ARCHIVED_FILES:,} files at most")
            if (size := sum(member.file_size for member in members)) > most_bytes:
                raise InvalidError(f"an archive may unpack to {most_bytes // 2**20:,} MiB at most")
            if size > max(MOST_COMPRESSION * path.stat().st_size, SMALL_WHEN_UNPACKED):
                raise InvalidError(f"an archive may unpack to {MOST_COMPRESSION} times its size at most")
            # zipfile holds only these two to a member's declared size while it unpacks.
            if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members):
                raise InvalidError("an archive must be compressed with Deflate, or not at all")
            archive.extractall(into)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError) as error:
        raise InvalidError(f"the archive cannot be unpacked: {getattr(error, 'strerror', error)}") from None
