"""What a step says to GitHub's runner: its log, its outputs and its summary."""

import os
import re
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from rich.text import Text

from perfwatch.measure.progress import Step
from perfwatch.report.text import plain


class Runner:
    """All of the log passes through here, so that no name or error in it acts as a workflow command."""

    def __init__(self) -> None:
        self._outputs, self._summary = os.environ.get("GITHUB_OUTPUT"), os.environ.get("GITHUB_STEP_SUMMARY")

    def say(self, text: str) -> None:
        # A command is `::name::` at the start of a line, or the older `##[name]` anywhere in it.
        harmless = re.sub(r"(?m)^([^\w\n:]*):(?=:)", r"\1: ", plain(text).plain).replace("##[", "## [")
        print(harmless, flush=True)

    def show(self, lines: Iterable[Text]) -> None:
        self.say("\n".join(line.plain for line in lines))

    def progress(self, step: Step) -> None:
        self.say(f"[{step.done + 1}/{step.total}] {step.doing}" if step.total else step.doing)

    def annotate(self, level: Literal["notice", "warning", "error"], message: str) -> None:
        _command(f"{level} title=perfwatch", plain(message).plain)

    def mask(self, secret: str) -> None:
        _command("add-mask", secret)

    def summarise(self, markdown: str) -> None:
        """In place of any earlier summary of this step."""
        _write(self._summary, "w", f"{markdown}\n")

    def set_outputs(self, outputs: Mapping[str, str]) -> None:
        end = uuid.uuid4().hex  # which no value can guess
        _write(
            self._outputs, "a", "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items())
        )


def _command(name: str, data: str) -> None:
    escaped = data.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{name}::{escaped}", flush=True)


def _write(path: str | None, mode: Literal["a", "w"], text: str) -> None:
    if path:
        with Path(path).open(mode, encoding="utf-8", errors="replace") as file:
            file.write(text)
