import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = {
    "perfwatch": "perfwatch",
    **{name: f"perfwatch/{name}" for name in ("migrations", "suites", "web")},
}


def test_a_wheel_from_the_sdist_carries_every_file_and_works_away_from_the_sources(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in (*FOLDERS, "docs", "runners"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    wanted = {
        f"{packaged}/{file.relative_to(source / folder)}"
        for folder, packaged in FOLDERS.items()
        for file in (source / folder).rglob("*")
        if file.is_file()
    }
    for name in ("pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    strays = {"tests/test_wheel.py", "runners/docker/.env"}
    for name in strays:
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).touch()

    # Without --wheel, this makes the sdist, and the wheel from that.
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"docs/commands.md", "runners/isolate.sh"} <= names
    assert not strays & names
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert wanted == {name for name in wheel.namelist() if ".dist-info/" not in name}
        assert any(name.endswith(".dist-info/licenses/LICENSE") for name in wheel.namelist())
        wheel.extractall(site)

    script = "from perfwatch.bundled import bundled; print(bundled('migrations'))"
    for arguments, expected in ((["-c", script], str(site)), (["-m", "perfwatch", "migrate"], "up to date")):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=site, capture_output=True, text=True, check=True
        )
        assert expected in done.stdout + done.stderr
