"""Tells a file's format from its content, and reads it."""

from collections.abc import Iterator

from pydantic import ValidationError

from perfwatch.errors import InvalidError, describe_invalid
from perfwatch.formats.draft import Draft, Format
from perfwatch.formats.source import Source
from perfwatch.formats.tools import (
    aiperf,
    asv,
    bencher,
    github_action_benchmark,
    github_action_custom,
    google_benchmark,
    guidellm,
    llama_bench,
    ncu,
    nsys,
    nvbench,
    plain_csv,
    pytest_benchmark,
    sglang,
    triton,
    vllm_latency,
    vllm_serve,
    vllm_throughput,
)

FORMATS = [
    aiperf.FORMAT,
    asv.FORMAT,
    github_action_benchmark.FORMAT,
    github_action_custom.FORMAT,
    google_benchmark.FORMAT,
    guidellm.FORMAT,
    llama_bench.FORMAT,
    ncu.FORMAT,
    nsys.FORMAT,
    nvbench.FORMAT,
    pytest_benchmark.FORMAT,
    sglang.FORMAT,
    vllm_latency.FORMAT,
    vllm_serve.FORMAT,
    vllm_throughput.FORMAT,
    # These accept so much that every other is asked first.
    bencher.FORMAT,
    plain_csv.FORMAT,
    triton.FORMAT,
]


class UnknownFormatError(InvalidError):
    pass


def format_of(source: Source) -> Format:
    if not source.text.strip():
        raise InvalidError("it is empty")
    damage = None
    for each in FORMATS:
        try:
            if each.recognises(source):
                return each
        except InvalidError as error:  # broken JSON may only be a program's output above a table
            damage = damage or error
    raise damage or UnknownFormatError("it is in no format that perfwatch reads")


def drafts_of(source: Source, its_format: Format) -> Iterator[Draft]:
    """Those that hold a result."""
    try:
        yield from filter(len, its_format.read(source))
    except ValidationError as error:
        raise InvalidError(f"as {its_format.name}: {describe_invalid(error)}") from None
