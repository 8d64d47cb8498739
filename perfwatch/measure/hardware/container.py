"""Whether perfwatch runs in a container, and who else can see its locks."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

HOSTS_PID_NAMESPACE = "pid:[4026531836]"  # the kernel gives the first one this number
MARKER_FILES = ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
MARKER_VARIABLES = ("container", "KUBERNETES_SERVICE_HOST")
# Folders of the host that are made for one pod or service, and mounted into it.
_MADE_FOR_ONE = re.compile("kubernetes.io~empty-dir|systemd-private-")


class Mount(NamedTuple):
    point: Path
    root: Path  # the part of its file system that it shows
    kind: str

    def outside(self, folder: Path) -> Path:
        """Where a folder under it lies in its file system."""
        return self.root / folder.relative_to(self.point)


def has_own_pids() -> bool:
    with suppress(OSError):
        return str(Path("/proc/self/ns/pid").readlink()) != HOSTS_PID_NAMESPACE
    return False


def is_contained() -> bool:
    is_marked = any(Path(name).exists() for name in MARKER_FILES)
    return is_marked or has_own_pids() or any(name in os.environ for name in MARKER_VARIABLES)


def mount_of(folder: Path) -> Mount | None:
    """Given a resolved path. None where there is no /proc."""
    found = None
    with suppress(OSError):
        for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
            fields, _, rest = line.partition(" - ")
            root, point = map(_unescaped, fields.split()[3:5])
            # Of two at one point, the later hides the earlier.
            if folder.is_relative_to(point) and (not found or point.is_relative_to(found.point)):
                found = Mount(point, root, rest.split()[0])
    return found


def is_private(mount: Mount) -> bool:
    """Whether nothing shows that the host, or another container, has it too."""
    if _MADE_FOR_ONE.search(str(mount.root)):
        return True
    # The host's own /tmp may be a tmpfs too, and mounted whole. Only a folder within one is surely shared.
    is_whole_tmpfs = mount.kind == "tmpfs" and mount.root == Path("/")
    return is_contained() and (mount.point == Path("/") or is_whole_tmpfs)


def _unescaped(field: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field))
