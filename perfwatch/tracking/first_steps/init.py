"""`perfwatch init`: the files that a repository needs to be measured."""

from pathlib import Path

from perfwatch.measure.config import ProjectConfig, config_of_folder
from perfwatch.tracking.first_steps.scratch import template, write_files


def start_suite(root: Path) -> list[str]:
    """Writes what is missing, and returns a line about each thing."""
    config = config_of_folder(root)
    folders = config.suite_candidates
    existing = [folder for folder in folders if any((root / folder).rglob("*.py"))]
    lines, wanted = [], {}
    if existing:
        lines.append(f"Kept the suite in {existing[0]}/")
    else:
        wanted = {f"{folders[0]}/__init__.py": "", f"{folders[0]}/example.py": template("example.py")}
    if (root / "perfwatch.toml").exists() or config != ProjectConfig():
        lines.append("Kept the settings")
    else:
        wanted["perfwatch.toml"] = template("perfwatch.toml")
    write_files(root, wanted)
    return [*lines, *(f"Wrote {name}" for name in wanted)]
