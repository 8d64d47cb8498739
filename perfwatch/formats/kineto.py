"""The Chrome trace that torch.profiler writes, cut into the calls that the worker marked."""

import json
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from perfwatch.analysis.explaining.events import Call, Shape, Span, Work
from perfwatch.errors import InvalidError
from perfwatch.formats.kernels import kernel_case

_HOST_LISTS = {
    "cpu_op": "operators",
    "user_annotation": "ranges",
    "cuda_runtime": "api",
    "cuda_driver": "api",
}
_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")
LONGEST_SECONDS = 1e12
_START = attrgetter("start")


def _events_in(trace: bytes) -> tuple[dict[str, list[Span]], list[Work]]:
    """The host's lists, each in order of starting, and the GPU's work."""
    host: dict[str, list[Span]] = defaultdict(list)
    work: list[Work] = []
    origin: float | None = None  # timestamps are so large that seconds would lose their nanoseconds

    def take(event: dict[str, Any]) -> dict[str, Any] | None:
        """Each event is dropped as it is parsed, since a trace can hold a million."""
        nonlocal origin
        if "ph" not in event:
            return event
        category = event.get("cat")
        if event["ph"] == "X" and (category in _HOST_LISTS or category in _ON_DEVICE):
            origin = event["ts"] if origin is None else origin
            start, facts = (event["ts"] - origin) / 1e6, event.get("args", {})
            timed = str(event["name"]), start, start + max(0, event["dur"]) / 1e6
            if not abs(start) + abs(timed[2]) < LONGEST_SECONDS:
                raise ValueError("an event's time is out of range")
            correlation = _whole(facts.get("correlation"))
            if category in _HOST_LISTS:
                host[_HOST_LISTS[category]].append(Span(*timed, str(event["tid"]), correlation))
            else:
                shape = _shape(facts) if category == "kernel" else None
                work.append(Work(*timed, correlation, shape, float(_whole(facts.get("bytes")) or 0)))
        return None

    try:
        json.loads(trace.decode(errors="replace"), object_hook=take, strict=False)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InvalidError(f"the profiler's trace cannot be read: {error!r}") from None
    for spans in host.values():
        spans.sort(key=lambda span: (span.start, -span.end))  # a parent before its children
    return host, work


def read_whole(trace: bytes) -> Call | None:
    """A trace in which nothing is marked, such as a server's, as one call. None if nothing ran in it."""
    host, work = _events_in(trace)
    queued_by: dict[int | None, Span] = {
        span.correlation: span for span in host["api"] if span.correlation is not None
    }
    work = _on_the_hosts_clock(sorted(work, key=_START), queued_by, ())
    ran: list[Span | Work] = [*host["operators"], *work]
    if not ran:
        return None
    busy: defaultdict[object, float] = defaultdict(float)
    for span in host["operators"]:
        busy[span.thread] += span.end - span.start
    start, end = min(each.start for each in ran), max(each.end for each in ran)
    thread = max(busy, key=busy.__getitem__, default=None)
    return Call(start, end, thread, host["operators"], host["ranges"], host["api"], work)


def read_calls(trace: bytes, sample_range: str, call_range: str, device_time_only: bool) -> list[Call]:
    """The last call in each sample. `device_time_only` takes it from its first kernel to its last."""
    host, work = _events_in(trace)
    queued_by = {span.correlation: span for span in host["api"]}
    queued_by.pop(None, None)
    # Work belongs to the call that queued it, whatever the GPU's clock says.
    launched = sorted(
        (queued_by[each.correlation].start if each.correlation in queued_by else each.start, at)
        for at, each in enumerate(work)
    )

    calls = []
    for sample in (span for span in host["ranges"] if span.name == sample_range):
        marked = [span for span in _within(host["ranges"], sample) if span.name == call_range][-1:]
        for span in marked:
            first, last = (bisect_left(launched, (moment, 0)) for moment in (span.start, span.end))
            own = sorted((work[at] for _, at in launched[first:last]), key=_START)
            own = _on_the_hosts_clock(own, queued_by, _within(host["api"], sample))
            start, end = span.start, span.end
            if own:
                start = own[0].start if device_time_only else min(start, own[0].start)
                end = max(*(each.end for each in own), start if device_time_only else end)
            ranges = [each for each in _within(host["ranges"], span) if each is not span]
            operators, api_calls = _within(host["operators"], span), _within(host["api"], span)
            calls.append(Call(start, end, span.thread, operators, ranges, api_calls, own))
    if not calls:
        raise InvalidError("the profiler's trace holds no call; does the benchmark start a profiler itself?")
    return calls


def _on_the_hosts_clock(
    work: list[Work], queued_by: Mapping[int | None, Span], api_calls: Sequence[Span]
) -> list[Work]:
    """The GPU's can be off by more than a launch takes. This moves the work as little as makes it possible.

    None starts before its launch, and none ends after the timer's last wait.
    """
    too_early = [
        queued_by[each.correlation].start - each.start for each in work if each.correlation in queued_by
    ]
    waited_until = max((span.end for span in api_calls if "Synchronize" in span.name), default=math.inf)
    too_late = max((each.end for each in work), default=-math.inf) - waited_until
    shift = max([min(0, -too_late), *too_early])
    return [each._replace(start=each.start + shift, end=each.end + shift) for each in work] if shift else work


def _within(spans: Sequence[Span], outer: Span) -> Sequence[Span]:
    return spans[bisect_left(spans, outer.start, key=_START) : bisect_left(spans, outer.end, key=_START)]


def _shape(facts: dict[str, Any]) -> Shape:
    extents = kernel_case("", str(facts.get("grid", "")), str(facts.get("block", ""))).params
    return Shape(
        extents.get("grid"),
        extents.get("block"),
        _whole(facts.get("registers per thread")),
        _whole(facts.get("shared memory")),
    )


def _whole(number: Any) -> int | None:
    return None if number is None else int(number)
