"""`perfwatch once`: one warm call of one case, for whichever profiler perfwatch runs under."""

from contextlib import ExitStack, closing
from pathlib import Path

from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.interpreter import inherited_variables
from perfwatch.measure.builds.sides import Side, check_out, check_out_suite, with_suite
from perfwatch.measure.cases import Case, Selection, Suite, discover
from perfwatch.measure.hardware.cards import Cards
from perfwatch.measure.hardware.machine import Machine
from perfwatch.measure.profilers.one_call import OneCall, is_callable_once
from perfwatch.measure.progress import Progress, Step, silent
from perfwatch.measure.repository import Revision
from perfwatch.measure.session import open_launcher
from perfwatch.settings import Settings
from perfwatch.tracking.measuring.caveats import CASES_LISTED, no_cases_error, no_suite_error
from perfwatch.tracking.measuring.choices import Choices


def call_once(
    revision: Revision,
    suite: Revision,
    choices: Choices,
    selection: Selection,
    settings: Settings,
    progress: Progress = silent,
    machine: Machine | None = None,
) -> Case:
    """Returns the case that was called: one of `suite`'s, on `revision`'s code."""
    config, suite_config = choices.for_revision(revision), choices.for_revision(suite)
    if not suite_config.suite_folder(suite):
        raise no_suite_error(suite, suite_config)
    machine = machine or Machine.detect(inherited_variables() | config.env)
    with ExitStack() as stack:
        progress(Step(f"{'Building' if config.build else 'Checking out'} {revision.short}"))
        checkout = stack.enter_context(check_out(revision, config, settings.cache_dir, progress=progress))
        source = stack.enter_context(check_out_suite(suite, suite_config, [checkout], settings.cache_dir))
        side = stack.enter_context(with_suite("head", checkout, source, [checkout, source]))
        launcher = stack.enter_context(open_launcher([side], machine, settings.lock_dir, progress))
        progress(Step("Importing the suite"))
        case = _only_case(discover(launcher, side), selection)
        launcher.close()  # the call needs no fork server, and the card stays held
        if cards := machine.cards_for(case.gpus):
            machine.hold(cards)
        progress(Step(f"Setting up {case.name}"))
        _call(side, case, cards, launcher.new_folder())
    return case


def _only_case(suite: Suite, selection: Selection) -> Case:
    cases = list(filter(selection.includes, suite.cases))
    if not cases:
        raise no_cases_error(suite, selection)
    if len(cases) > 1:
        listed = [case.name for case in cases[:CASES_LISTED]] + ["…"] * (len(cases) > CASES_LISTED)
        raise PerfwatchError(
            "\n  ".join([f"--bench must match one case, and matches {len(cases)}:", *listed])
        )
    if not is_callable_once(cases[0]):
        raise PerfwatchError(f"{cases[0].name} is not a timed function, so it has no call to profile")
    return cases[0]


def _call(side: Side, case: Case, cards: Cards | None, scratch: Path) -> None:
    with closing(OneCall(side, case, cards, scratch)) as call:
        call.let_go()
        call.wait()
        if call.problem or call.crash:
            raise PerfwatchError(f"{case.name} {call.problem or f'crashed ({call.crash})'}")
