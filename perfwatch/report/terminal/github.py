"""A project's link to GitHub, as terminal text."""

from collections.abc import Iterator
from datetime import datetime

from rich.text import Text

from perfwatch.model.github import LinkState
from perfwatch.report.text import one_line


def link_lines(project: str, link: LinkState) -> Iterator[Text]:
    yield one_line(f"{project} is linked to {link.repository} (id {link.repository_id})", "bold")
    testbeds = " and ".join(link.testbeds) or "any one testbed"
    facts = {
        "default branch": link.default_branch or "unknown",
        "pull requests": f"measured by agents, on {testbeds}" if link.pull_requests else "left to the Action",
        "workflow": f"{link.workflow}, when jobs wait" if link.workflow else "none",
        "last webhook": _when(link.delivered_at),
        "last asked GitHub": _when(link.seen_at),
    }
    for name, fact in facts.items():
        yield one_line(f"  {name:17}  {fact}")
    for error in link.errors:
        yield one_line(f"  {error}", "red")


def _when(moment: datetime | None) -> str:
    return f"{moment:%F %T} UTC" if moment else "never"
