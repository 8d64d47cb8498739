"""Installs the last commit as a wheel, an sdist and a git URL, and runs the demo and the dashboard from each.

python -m tests.benchmarks.installing python3.11 python3.12

Each install gets a new environment, outside the checkout. torch is large, so the environments of one
interpreter share a copy of it: the interpreter's own, if it has one.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import closing
from pathlib import Path
from shutil import rmtree, which

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
SOURCES = ("wheel", "sdist", "git", "lowest")


def run(*command, status=0, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    if done.returncode != status:
        sys.exit(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stdout}")
    return done.stdout.strip()


def build(folder):
    """What pip is given for each source. `lowest` is the wheel, with each dependency at its stated floor."""
    clone = folder / "clone"
    run("git", "clone", "--quiet", ROOT, clone)
    run(sys.executable, "-m", "build", "--outdir", folder, clone)
    stated = tomllib.loads((clone / "pyproject.toml").read_text())["project"]["dependencies"]
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    return {
        "wheel": [wheel],
        "sdist": [sdist],
        "git": [f"git+{clone.as_uri()}"],
        "lowest": [wheel, *(each.replace(">=", "==") for each in stated)],
    }


def install(python, folder, *requirements):
    """Into a new environment, whose site-packages is returned."""
    run(python, "-m", "venv", "--clear", folder)
    run(folder / "bin/pip", "install", "--no-compile", *requirements)
    (packages,) = folder.glob("lib/python*/site-packages")
    return packages


def folder_with_torch(python, folder, requirement):
    where = "import importlib.util as u; print((s := u.find_spec('torch')) and s.origin or '')"
    if own := run(python, "-I", "-c", where):
        return Path(own).parents[1]
    return install(python, folder, requirement)


def look_at_dashboard(address, screenshot):
    """Follows the overview to its alert, whose charts need every script, plotly.js included."""
    faults = []
    with sync_playwright() as driver:
        with closing(driver.chromium.launch(executable_path=which("chromium"))) as browser:
            tab = browser.new_page()
            tab.on("response", lambda reply: reply.status < 400 or faults.append(reply.url))
            tab.on("pageerror", faults.append)
            tab.goto(address)
            tab.click("a[href^='/alerts/']")
            tab.wait_for_selector("[data-drawn]")
            if screenshot:
                tab.screenshot(path=screenshot)
        if faults:
            sys.exit(f"The dashboard had faults: {faults}")


def try_demo(folder, packages, torch, screenshot):
    outer = {name: value for name, value in os.environ.items() if not re.match("PERFWATCH_|PYTHON", name)}
    own = {"XDG_DATA_HOME": str(folder / "data"), "XDG_CACHE_HOME": str(folder / "cache")}
    command, away = [folder / "bin/perfwatch", "demo", "--port", "0"], {"cwd": folder, "env": outer | own}
    advice = run(*command, status=2, **away)
    if "pip install" not in advice:
        sys.exit(f"Without torch, the demo did not say what to install:\n{advice}")

    (packages / "torch.pth").write_text(f"{torch}\n")
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **away
    ) as demo:
        try:
            printed = ""
            for line in demo.stdout:
                printed += line
                if found := re.search(r"The dashboard is at\s+(\S+)", printed):
                    return look_at_dashboard(found[1], screenshot)
            sys.exit(f"The demo ended without its dashboard:\n{printed}")
        finally:
            demo.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("interpreters", nargs="+")
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=SOURCES[:3])
    parser.add_argument("--torch", default="torch==2.13.0", help="the requirement that gives torch")
    parser.add_argument("--screenshots", type=Path, metavar="FOLDER")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="perfwatch-installing-") as name:
        folder = Path(name)
        requirements = build(folder)
        for python in chosen.interpreters:
            version = run(python, "--version")
            torch = folder_with_torch(python, folder / "torch", chosen.torch)
            for source in chosen.sources:
                started = time.monotonic()
                packages = install(python, folder / source, *requirements[source])
                installed = time.monotonic()
                screenshot = chosen.screenshots and chosen.screenshots / f"{version} {source}.png"
                try_demo(folder / source, packages, torch, screenshot)
                print(
                    f"{version}, {source}: installed in {installed - started:.0f} s;",
                    f"the demo and its dashboard worked in {time.monotonic() - installed:.0f} s",
                    flush=True,
                )
                rmtree(folder / source)


if __name__ == "__main__":
    main()
