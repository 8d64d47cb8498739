"""Each of perfwatch's own parsers: how to call it, sound inputs, and the errors by which it refuses."""

import json
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from pydantic import TypeAdapter

from perfwatch.analysis.explaining.names import folded, uses_tensor_cores
from perfwatch.analysis.explaining.timeline import profile_of
from perfwatch.bench.servers.streams import Stream
from perfwatch.bench.servers.traces import read_trace
from perfwatch.cli import cost_flags
from perfwatch.errors import InvalidError, PerfwatchError
from perfwatch.formats.draft import Given
from perfwatch.formats.files import files_at
from perfwatch.formats.kineto import read_calls, read_whole
from perfwatch.measure.config import config_of_folder
from perfwatch.measure.globs import check_glob, glob_matches
from perfwatch.measure.profilers.mangling import demangled, mangled_pattern
from perfwatch.model.cost import Slo, objectives_in
from perfwatch.model.fields import LONGEST_NAME
from perfwatch.model.redacting import Redactor
from perfwatch.model.run import Run
from perfwatch.model.units import to_base
from perfwatch.report.pull.markers import sections_in
from perfwatch.report.pull.sections import compose, sections_of
from perfwatch.tracking.explanations.files import explain_files
from perfwatch.tracking.importing.importer import Importer
from perfwatch.tracking.importing.placing import Placer
from perfwatch.tracking.importing.reading import read
from perfwatch.tracking.pulls import commands
from tests.fixtures import pull_reports
from tests.fixtures.simulated_gpu import CALL_RANGE, SAMPLE_RANGE
from tests.fuzzing import seeds
from tests.fuzzing.mutating import mutated

DRY_RUN = Given(is_dry_run=True)


@dataclass(frozen=True)
class Parser:
    call: Callable  # with the input's bytes, and a folder for its files
    seeds: list
    refusals: tuple = (PerfwatchError,)


@dataclass
class Outcome:
    accepted: int = 0
    refused: int = 0
    slowest: tuple = (0.0, b"")  # seconds, and the input


def fuzz(parser, attempts, seed, folder, crashed):
    """`crashed` is given each input that raises anything but a refusal, and that error."""
    chance, outcome = random.Random(seed), Outcome()
    for _ in range(attempts):
        data, started = mutated(chance.choice(parser.seeds), chance), time.process_time()
        try:
            parser.call(data, folder)
            outcome.accepted += 1
        except parser.refusals:
            outcome.refused += 1
        except Exception as error:
            crashed(data, error)
        outcome.slowest = max(outcome.slowest, (time.process_time() - started, data))
    return outcome


def _saved(data, file):
    file.write_bytes(data)
    return file


def import_file(data, folder):
    def keep(runs):
        for run in runs:  # what is let in must also come out again
            Run.model_validate_json(run.model_dump_json())
        return 0

    importer = Importer(DRY_RUN, Placer, keep)
    with files_at(_saved(data, folder / "results.txt"), "results.txt", folder) as files:
        for file in files:
            importer.take(file, read(file, DRY_RUN))
    if importer.summary.errors:
        raise InvalidError(str(importer.summary.errors))


def _explain(data, folder):
    sound = seeds.NSYS_KERNELS if b"Instances" in data else seeds.NCU_COUNTERS
    explain_files(
        _saved(sound.encode(), folder / "base.csv"), _saved(data, folder / "head.csv")
    ).model_dump_json()


def _settings(name, data, folder):
    (folder := folder / name).mkdir(exist_ok=True)
    config_of_folder(_saved(data, folder / name).parent)


def _profile(data, _):
    profile_of(read_calls(data, SAMPLE_RANGE, CALL_RANGE, device_time_only=False), on_gpu=True)
    if whole := read_whole(data):
        profile_of([whole], on_gpu=True)


def _stream(data, _):
    stream = Stream()
    for moment, piece in enumerate([data[: len(data) // 2], data[len(data) // 2 :], b""]):
        stream.feed(moment, piece)


def _kernel_name(name):
    return folded(demangled(name)).encode(), uses_tensor_cores(name), mangled_pattern([name])


def _amount(text):
    flags = cost_flags
    for parse in (flags.dollars, flags.count, flags.share, flags.years, flags.day, flags.weighted):
        with suppress(PerfwatchError):
            parse("--flag", text)


def _text(parse, *sound, refusals=()):
    return Parser(lambda data, _: parse(data.decode(errors="replace")), list(sound), refusals)


def _comment():
    report = pull_reports.report(pull_reports.part([pull_reports.slower(), pull_reports.failing()], "H100"))
    return compose(sections_of(report))


PARSERS = {
    **{name: Parser(import_file, sound) for name, sound in seeds.FILES.items()},
    "nsight-comparison": Parser(_explain, [seeds.NSYS_KERNELS, seeds.NCU_COUNTERS]),
    **{name: Parser(partial(_settings, name), [sound]) for name, sound in seeds.SETTINGS.items()},
    "profiler-trace": Parser(_profile, [seeds.profiler_trace()]),
    "request-trace": Parser(
        lambda data, folder: read_trace(_saved(data, folder / "trace.txt")), seeds.REQUESTS, (ValueError,)
    ),
    "completion-stream": Parser(_stream, seeds.STREAMS, ()),
    "comment": _text(lambda text: compose(sections_in(text)), _comment()),
    "command": _text(
        commands.parse, "Thanks.\n/perfwatch accept it is `exact` now\n", "/perfwatch run 673696ab"
    ),
    "kernel-name": _text(_kernel_name, *seeds.KERNEL_NAMES),
    "secrets": _text(lambda text: Redactor().log(Redactor().command(text)), seeds.COMMAND),
    "unit": _text(to_base, "ms", "GiB/s", "tokens per second", "ns/op", refusals=(ValueError,)),
    "glob": _text(
        lambda text: glob_matches(check_glob(text[:LONGEST_NAME]), "csrc/" + "a/" * 30 + "kernel.cu"),
        *("csrc/**/*.cu", "**/[a-z]?rnel.*", "**/" * 12 + "x"),
        refusals=(ValueError,),
    ),
    "slo": _text(
        lambda text: objectives_in(TypeAdapter(Slo).validate_python(text)),
        "ttft_p99=200ms,throughput>=1500.5 tokens/s",
        refusals=(ValueError, PerfwatchError),
    ),
    "amount": _text(_amount, "1,234.5k", "75%", "decode(batch=8)=3", "2026-04-01"),
}


def as_bytes(seed):
    return seed if isinstance(seed, bytes) else (seed if isinstance(seed, str) else json.dumps(seed)).encode()
