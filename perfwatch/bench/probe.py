"""Describes an interpreter. Run as `python probe.py OUTPUT [MODULES]`, in that interpreter."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import platform
import sys
import sysconfig
from contextlib import suppress
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path
from urllib.parse import unquote, urlparse


def _editable_roots(distribution: importlib.metadata.Distribution) -> list[str]:
    """The folders that an editable install's packages are imported from, found without importing them."""
    roots = []
    for name in (distribution.read_text("top_level.txt") or "").split():
        with suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(name)
            if spec and spec.origin and spec.has_location:
                module = Path(spec.origin)
                roots.append(str(module.parent.parent if spec.submodule_search_locations else module.parent))
    return roots


def _headers(distribution: importlib.metadata.Distribution) -> Message:
    """`distribution.metadata` would also parse the README that follows them."""
    text = next(filter(None, map(distribution.read_text, ("METADATA", "PKG-INFO", ""))), "")
    return HeaderParser().parsestr(text.partition("\n\n")[0])


def describe() -> dict[str, object]:
    packages: dict[str, str] = {}
    import_roots, editable_projects = list(sys.path), []
    for distribution in importlib.metadata.distributions():
        metadata = _headers(distribution)
        if "Name" not in metadata:
            continue
        packages.setdefault(metadata["Name"].lower().replace("_", "-"), str(metadata["Version"]))
        source = json.loads(distribution.read_text("direct_url.json") or "{}")
        if source.get("dir_info", {}).get("editable"):
            editable_projects.append(unquote(urlparse(source["url"]).path))
            import_roots += _editable_roots(distribution)
    records = (file for folder in sys.path if folder for file in Path(folder).glob("*.dist-info/METADATA"))
    return {
        "executable": sys.executable,
        "version": platform.python_version(),
        "packages": packages,
        "last_install": max((file.stat().st_ctime for file in records), default=0),
        "import_roots": import_roots,
        "editable_projects": editable_projects,
    }


def installed(modules: list[str]) -> list[str]:
    """A bare folder is not evidence of a package, and the standard library is no build of the project."""
    library = Path(sysconfig.get_path("stdlib"))
    specs = {name: importlib.util.find_spec(name) for name in modules if name not in sys.modules}
    files = {
        name: Path(spec.origin) for name, spec in specs.items() if spec and spec.origin and spec.has_location
    }
    return [name for name, file in files.items() if library not in (file.parent, file.parent.parent)]


if __name__ == "__main__":
    if sys.path[0] == str(Path(__file__).resolve().parent):
        del sys.path[0]
    unfinished = Path(f"{sys.argv[1]}.unfinished")  # or a full disk would leave half an answer
    unfinished.write_text(json.dumps(installed(json.loads(sys.argv[2])) if sys.argv[2:] else describe()))
    unfinished.rename(sys.argv[1])
