"""What measuring an event takes, and what comes of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from perfwatch.action.checkout import Checkout
from perfwatch.action.inputs import Inputs
from perfwatch.action.keeping import Keeper
from perfwatch.action.runner import Runner
from perfwatch.action.workflow import Event, Workflow
from perfwatch.measure.repository import Revision
from perfwatch.model.pull import Profile, PullReport, Standing
from perfwatch.settings import Settings
from perfwatch.tracking.measuring.choices import Choices


@dataclass(frozen=True)
class Sides:
    base: Revision
    head: Revision
    choices: Choices


@dataclass
class Outcome:
    standing: Standing | Literal["measured"]
    report: PullReport | None = None  # of a comparison, or of why there is none
    outputs: dict[str, str] = field(default_factory=dict)
    error: str | None = None  # of perfwatch's own, which fails the step whatever the standing
    profile: Callable[[], list[Profile]] | None = None  # for after the verdict is out


@dataclass(frozen=True)
class Job:
    workflow: Workflow
    event: Event
    inputs: Inputs
    settings: Settings
    checkout: Checkout
    keeper: Keeper
    runner: Runner

    def choices(self, trusted: Revision) -> Choices:
        """The first to name the project wins: the input, the credentials, the trusted commit, GitHub."""
        choices = Choices(self.checkout.repository, self.inputs.flags(), is_users_checkout=False)
        named = self.inputs.project or self.keeper.project or choices.committed(trusted).project
        choices.flags.project = named or self.workflow.repository
        return choices

    def project_or(self, assumed: str) -> str:
        """A server that was away at the start says only later which project the credentials are for."""
        return self.inputs.project or self.keeper.project or assumed
