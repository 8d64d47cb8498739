"""Patterns for paths in a repository, read as git reads a .gitignore."""

from collections.abc import Sequence
from fnmatch import fnmatchcase


def check_glob(pattern: str) -> str:
    if not pattern.strip("/ ") or pattern.startswith("!"):
        raise ValueError(f'write a path such as "docs/**", with no "!" before it, not {pattern!r}')
    return pattern


def glob_matches(pattern: str, path: str) -> bool:
    """One with no slash inside holds at any depth, and one that names a folder covers all that is in it."""
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    is_anchored = "/" in pattern.rstrip("/")
    names = path.split("/")[: -1 if pattern.endswith("/") else None]
    return _leads(parts if is_anchored else ["**", *parts], names)


def _leads(parts: Sequence[str], names: Sequence[str]) -> bool:
    depths = [0]  # to which the parts so far can lead. Trying each in turn would take exponential time.
    for part in parts:
        if part == "**" and depths:
            depths = list(range(depths[0], len(names) + 1))
        else:
            depths = [at + 1 for at in depths if at < len(names) and fnmatchcase(names[at], part)]
    return bool(depths)
