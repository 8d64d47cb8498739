"""Turns files into results, which needs neither the repository nor the store."""

import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from perfwatch.errors import InvalidError, PerfwatchError
from perfwatch.formats import run_documents
from perfwatch.formats.catalogue import UnknownFormatError, drafts_of, format_of
from perfwatch.formats.draft import MOST_SAMPLES, Draft, Format, Given
from perfwatch.formats.files import LOOSE_SUFFIXES, File
from perfwatch.formats.source import Source
from perfwatch.model.run import Result
from perfwatch.model.units import has_clear_direction

RUN_DOCUMENTS = "perfwatch"
FEWEST_TO_READ_AHEAD = 50
FILES_AHEAD = 2

_assignment: tuple[Sequence[File], Given]  # of the process that reads ahead


class Contents(NamedTuple):
    format: str
    runs: list[tuple[Draft, list[Result]]]  # none for run documents, which are read as they are stored
    left_out: Counter[str]
    notes: dict[str, None]


Reading = Contents | PerfwatchError | OSError


def read(file: File, given: Given) -> Reading:
    try:
        return _contents(file, given)
    except (PerfwatchError, OSError) as error:
        return error


@contextmanager
def reading_ahead(files: Sequence[File], given: Given) -> Iterator[Iterator[Reading]]:
    """In their order. A second process reads while this one stores; enter before starting any thread."""
    if len(files) < FEWEST_TO_READ_AHEAD:
        yield (read(file, given) for file in files)
        return
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, fork, initializer=_assign, initargs=(files, given)) as reader:
        ahead: deque[Future[Reading]] = deque(reader.submit(_read_at, index) for index in range(FILES_AHEAD))

        def readings() -> Iterator[Reading]:
            for index in range(FILES_AHEAD, len(files) + FILES_AHEAD):
                if index < len(files):
                    ahead.append(reader.submit(_read_at, index))
                yield ahead.popleft().result()

        yield readings()


def _assign(files: Sequence[File], given: Given) -> None:
    global _assignment
    _assignment = files, given
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports it, and ends this process
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's worker would wait for ever on a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _read_at(index: int) -> Reading:
    files, given = _assignment
    return read(files[index], given)


def _contents(file: File, given: Given) -> Contents:
    source = None if run_documents.begins_as_one(file.path) else file.folder.source(file.path)
    if source is None or run_documents.recognises(source):
        return Contents(RUN_DOCUMENTS, [], Counter(), {})
    source.fallback_unit = given.unit
    its_format, runs, count = _format_of(source, file), [], 0
    for draft in drafts_of(source, its_format):
        source.refuse_beyond(count := count + len(draft))
        if dropped := draft.thin():
            source.left_out[f"samples beyond {MOST_SAMPLES:,} a run"] += dropped
        runs.append((draft.without_results(), draft.results(its_format.name, given)))
    if not (runs or source.left_out):
        raise InvalidError(f"as {its_format.name}: it holds no results")
    source.notes |= dict.fromkeys(_notes_on_directions((each for _, own in runs for each in own), given))
    return Contents(its_format.name, runs, source.left_out, source.notes)


def _notes_on_directions(results: Iterable[Result], given: Given) -> Iterator[str]:
    directions = {(each.unit, each.better) for each in results if each.gating and each.unit and each.better}
    for unit, better in sorted(directions):
        if given.better and better != given.better:
            yield f"In the unit {unit!r}, {better} stays better; --better is for units that do not tell."
        elif not given.better and better == "lower" and not has_clear_direction(unit):
            yield f"In the unit {unit!r}, lower counts as better; --better says otherwise."


def _format_of(source: Source, file: File) -> Format:
    try:
        return format_of(source)
    except InvalidError as error:
        # Among results lie logs and notes, which may be empty, or hold what looks like broken JSON.
        if not file.was_named and file.path.suffix.lower() in LOOSE_SUFFIXES:
            raise UnknownFormatError(str(error)) from None
        raise
