"""What passes between an agent and its measuring process, as files in the job's folder."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from perfwatch.errors import InvalidError, describe_invalid
from perfwatch.model.fields import storable
from perfwatch.model.job import LONGEST_LOG, Assignment, Ending, Harvest
from perfwatch.model.parsing import validated
from perfwatch.model.run import LARGEST_DOCUMENT

ORDER, HARVEST = "order.json", "harvest.json"
LARGEST_HARVEST = LARGEST_DOCUMENT - 8 * LONGEST_LOG  # the report also carries the log, escaped


class Order(BaseModel):
    assignment: Assignment
    repository: Path
    builds: Path


def ended(ending: Ending, reason: object) -> Harvest:
    return Harvest(ending=ending, reason=storable(str(reason)))


@contextmanager
def room_for_harvest(folder: Path) -> Iterator[Callable[[Harvest], None]]:
    """Gives what writes it, into room that was taken before the measuring: a disk may fill meanwhile."""
    partial = folder / f"{HARVEST}.partial"
    with partial.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, LARGEST_HARVEST)

        def write(harvest: Harvest) -> None:
            file.write(harvest.model_dump_json().encode())
            file.truncate()
            partial.replace(folder / HARVEST)

        yield write


def read_harvest(folder: Path) -> Harvest | None:
    """The measured code could write there too, so it may be a link to anything, or a pipe."""
    try:
        descriptor = os.open(folder / HARVEST, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    found = os.fstat(descriptor)
    if not stat.S_ISREG(found.st_mode):
        os.close(descriptor)
        return None
    with os.fdopen(descriptor, "rb") as file:
        if found.st_size > LARGEST_HARVEST:
            return ended("commit_fault", f"its results are larger than {LARGEST_HARVEST // 2**20} MiB")
        try:
            harvest = validated(Harvest, file.read(LARGEST_HARVEST))
        except ValidationError as error:
            return ended("commit_fault", f"its results are not valid: {describe_invalid(error)}")
        except InvalidError as error:
            return ended("commit_fault", f"its results are not valid: {error}")
    return None if harvest.ending == "given_back" else harvest  # which only the agent may say
