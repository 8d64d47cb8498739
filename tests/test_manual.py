"""The manual's links lead somewhere, and its commands are the program's."""

import re
import shlex
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt

from perfwatch.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@cache
def blocks(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = (text.content for start, text in pairwise(blocks(page)) if start.type == "heading_open")
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def relative_links(page):
    spans = (span for block in blocks(page) for span in block.children or [])
    targets = (span.attrs.get("href") or span.attrs.get("src") for span in spans)
    return [target for target in targets if target and "://" not in target]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = (page.parent / path).resolve() if path else page
    return target.exists() and (not anchor or anchors(target).count(anchor) == 1)


def command_lines(page):
    """The words after each `perfwatch` in a shell block."""
    for block in blocks(page):
        if block.type == "fence" and block.info == "sh":
            for line in block.content.replace("\\\n", " ").splitlines():
                # Elsewhere the word names a user, a database or a namespace.
                start = r"(?:^\s*|(?:=\S+|--|exec service) +)(?:\S*/bin/)?perfwatch (?=[a-z-])"
                if found := re.search(rf"{start}([^|>]*)", line):
                    yield shlex.split(found[1], comments=True)


def unknown_words(words):
    command, words = typer.main.get_command(app), list(words)
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        if (name := words.pop(0)) not in command.commands:
            return [name]
        command = command.commands[name]
    known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)} | {"--help"}
    return [word for word in words if re.match("--?[a-z]", word) and word.partition("=")[0] not in known]


@each_page
def test_every_link_leads_to_one_place(page):
    assert [link for link in relative_links(page) if not resolves(page, link)] == []


def test_the_readme_links_to_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(relative_links(PAGES[0]))


def test_every_page_that_the_source_names_exists():
    folders = ("perfwatch", "migrations", "runners", "suites", "web")
    files = (file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file())
    sources = (file.read_text(errors="replace") for file in files if file.suffix != ".pyc")
    named = {link for source in sources for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", source)}
    assert named
    assert [link for link in named if not resolves(PAGES[0], link)] == []


def test_the_architecture_names_every_package_and_only_modules_that_exist():
    text, source = (ROOT / "docs/architecture.md").read_text(), ROOT / "perfwatch"
    rows = re.findall(r"^\| `(\w+)/` \|(.*)", text, re.MULTILINE)
    named = {f"{top}/{name}" for top, row in rows for name in ["", *re.findall(r"`(\w+/)`", row)]}
    packages = [*source.glob("*/__init__.py"), *source.glob("*/*/__init__.py")]
    assert named == {f"{each.parent.relative_to(source)}/" for each in packages}
    folder = source
    for name in re.findall(r"`([\w/]+\.py)`", text):  # a bare one lies beside the one before
        module = source / name if "/" in name else folder / name
        assert module.exists(), name
        folder = module.parent


def test_every_benchmark_that_the_manual_names_exists():
    named = {name for page in PAGES for name in re.findall(r"python -m (tests\.[\w.]+\w)", page.read_text())}
    assert len(named) > 20
    assert [name for name in named if not find_spec(name)] == []


def test_every_command_and_flag_exists():
    lines = [words for page in PAGES for words in command_lines(page)]
    assert len(lines) > 50
    assert {shlex.join(words): unknown for words in lines if (unknown := unknown_words(words))} == {}


def test_a_wrong_command_flag_or_link_is_noticed():
    assert unknown_words(["alerts", "shew", "4"]) == ["shew"]
    assert unknown_words(["compare", "HEAD", "--bench=x", "--banch", "y"]) == ["--banch"]
    assert not resolves(PAGES[0], "docs/cost.md#nowhere")
    assert not resolves(PAGES[0], "docs/nowhere.md")
