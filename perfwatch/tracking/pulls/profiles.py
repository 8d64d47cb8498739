"""Has agents profile a pull request's worst cases, and adds what they find to its report."""

from collections.abc import Iterator
from dataclasses import dataclass

from perfwatch.caching import cached_property
from perfwatch.model.fields import case_key
from perfwatch.model.github import Round
from perfwatch.model.job import MOST_PROFILED
from perfwatch.model.pull import Part, Profile, PullReport
from perfwatch.model.series import CaseName
from perfwatch.report.pull.cases import Case, Outcome, cases_of, slowed
from perfwatch.store import explanations
from perfwatch.store.jobs import UNFINISHED, StoredJob
from perfwatch.tracking.pulls.rounds import Rounds


@dataclass
class Profiles:
    """Of one round. They are for its comment alone, so that no check waits for them or changes with them."""

    rounds: Rounds
    round_: Round
    verdicts: PullReport
    public_url: str | None

    def queue_missing(self) -> None:
        """A case that has had a job gets no other, however that one ended."""
        for testbed, cases in self._cases.items():
            jobs = self._jobs_on(testbed)
            tried = {case_key(each.benchmark, each.params) for job in jobs for each in job.work.explain}
            wanted = {case.key: case.decisive for case in (*self._named(cases), *self._worst(cases))}
            missing = [
                CaseName(benchmark=row.benchmark, params=row.params)
                for key, row in wanted.items()
                if key not in tried
            ]
            if missing:
                self.rounds.profile(self.round_, testbed, missing)

    def report(self) -> PullReport:
        parts = [each.model_copy(update={"profiles": list(self._of(each))}) for each in self.verdicts.parts]
        # Only whoever asked is told why there is none.
        answers = self._answers(parts) if self.verdicts.explained and not self.round_.ended else ()
        return self.verdicts.model_copy(
            update={"parts": parts, "notices": [*answers, *self.verdicts.notices]}
        )

    @cached_property
    def _cases(self) -> dict[str, list[Case]]:
        """By testbed, the worst first."""
        return {
            part.comparison.testbed.label: cases_of(part.comparison.results, self.verdicts.acceptances)
            for part in self.verdicts.parts
            if part.comparison
        }

    def _worst(self, cases: list[Case]) -> list[Case]:
        if self.verdicts.explained:
            return slowed(cases, Outcome.REGRESSED, Outcome.ACCEPTED)[:MOST_PROFILED]
        is_automatic = self.rounds.project.settings.explain
        return slowed(cases, Outcome.REGRESSED)[:MOST_PROFILED] if is_automatic else []

    def _named(self, cases: list[Case]) -> list[Case]:
        return [case for text in self.round_.named for case in _containing(text, cases)]

    def _jobs_on(self, testbed: str) -> list[StoredJob]:
        return [job for job in self.rounds.profiles_of(self.round_) if job.testbed == testbed]

    def _of(self, part: Part) -> Iterator[Profile]:
        if part.comparison is None:
            return
        testbed = part.comparison.testbed.label
        named = {case.key for case in self._named(self._cases[testbed])}
        for job in self._jobs_on(testbed):
            if explanation := explanations.of_job(self.rounds.connection, job.id):
                for profile in Profile.all_of(explanation, self.public_url):
                    yield profile.model_copy(update={"was_named": profile.key in named})

    def _answers(self, parts: list[Part]) -> Iterator[str]:
        for case in (each.case for part in parts for each in part.profiles if each.case.unavailable):
            yield f"{case.case} has no profile: {case.unavailable}"
        for job in self.rounds.profiles_of(self.round_):
            if job.state in UNFINISHED:
                yield "A profile is on its way, and will be added to this comment."
            elif job.state != "done":
                yield f"A profile gave no result: {job.reason}"
        for text in self.round_.named[-1:]:
            if self._cases and not any(_containing(text, cases) for cases in self._cases.values()):
                yield f"No case that was timed on both sides has this in its name: {text}"


def _containing(text: str, cases: list[Case]) -> list[Case]:
    """Not a regular expression: one could run for hours, here in the service with the project locked."""
    return [case for case in cases if case.timer and text in case.name][:MOST_PROFILED]
