"""An explanation: where the time of some cases went on two revisions, and why it changed."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from perfwatch.model.comparison import ID_PATTERN, ComparedRevision
from perfwatch.model.fields import Count, Document, Moment, Name, Params, Text, case_name
from perfwatch.model.run import Role, Testbed
from perfwatch.model.series import CaseName
from perfwatch.model.verdict import Verdict

MOST_CASES = 100
MOST_PARTS = 40  # of a case; smaller ones are added up in `other_seconds`
MOST_RANGES = 20
MOST_KERNELS = 3  # of a case that are looked into
MOST_TRACE_BYTES = 16 * 2**20  # compressed, of one explanation; as base64 they still fit an upload
LATENCY_PATTERN = r"^(ttft|tpot|itl|latency)_(mean|p50|p95|p99)$"

Amount = Annotated[float, Field(ge=0, le=1e30)]
Signed = Annotated[float, Field(ge=-1e30, le=1e30)]
Precision = Literal["fp32", "tf32", "fp16", "bf16", "fp8", "int8"]
PartKind = Literal[
    "kernel",
    "operator",  # on a CPU
    "copy",
    "collective",
    # The rest are the GPU's idle time, by what it waited for.
    "launch",
    "synchronisation",
    "transfer",
    "gap",
    "host",
]
Cause = Literal[
    "compute_bound",
    "memory_bound",
    "launch_bound",
    "host_synchronisation",
    "transfer",
    "batching",
    "kv_cache",
    "collectives",
    "register_spills",
    "tensor_cores_unused",
    "power_cap",
    "unfused",
    "host_work",
    "slower_kernel",
]
Counter = Literal[
    "occupancy",
    "dram_throughput",
    "sm_throughput",
    "l2_hit_rate",
    "tensor_core_use",
    "bank_conflicts",
    "divergence",
]


class Pair(Document):
    base: Amount
    head: Amount

    @property
    def difference(self) -> float:
        return self.head - self.base


class Part(Document):
    """Something that a call spends time on. Figures are for one call."""

    kind: PartKind
    name: Name
    seconds: Pair
    count: Pair | None = Field(default=None, description="Launches, copies or waits.")
    moved: bool = Field(default=False, description="Whether its change stands out from the noise.")

    @property
    def appeared(self) -> bool:
        return self.count is not None and self.count.base == 0 < self.count.head

    @property
    def vanished(self) -> bool:
        return self.count is not None and self.count.head == 0 < self.count.base


class Range(Document):
    """An NVTX or record_function range. Ranges overlap the parts, and each other."""

    name: Name
    seconds: Pair = Field(description="Of the GPU work that was launched in it; on a CPU, its own.")
    count: Pair


class Stall(Document):
    reason: Name
    share: Amount = Field(description="Of the cycles in which a warp issued nothing.")


class KernelFacts(Document):
    """Of the variant and launch shape whose time differs most. What is not known is null."""

    full_name: Text
    grid: Name | None = None
    block: Name | None = None
    registers: Count | None = Field(default=None, description="For each thread.")
    spills: Count | None = Field(default=None, description="Words of local memory for each thread.")
    shared_bytes: Count | None = None
    uses_tensor_cores: bool | None = None
    counters: dict[Counter, Amount] = Field(default={}, description="Nsight Compute's. All are shares.")
    stalls: list[Stall] = Field(default=[], max_length=5)


class Kernel(Document):
    name: Name = Field(description="That of its part.")
    base: KernelFacts | None = None
    head: KernelFacts | None = None


class Diagnosis(Document):
    cause: Cause
    summary: Text
    share: Signed | None = Field(default=None, description="Of the change in a call's time.")
    evidence: list[Text] = Field(min_length=1, max_length=20)
    try_first: Text
    answer: Literal["optimise", "add_gpus"] = Field(description="The better of the two.")
    why_that_answer: Text


class Latency(Document):
    metric: str = Field(pattern=LATENCY_PATTERN)
    seconds: Pair


class CaseExplanation(Document):
    """`seconds` changes by the sum of the parts' changes, `other_seconds` and `unexplained_seconds`."""

    benchmark: Name
    params: Params = Field(default={})
    unavailable: Text | None = Field(default=None, description="Why it has no profile.")
    on_gpu: bool = False
    verdict: Verdict | None = Field(
        default=None, description="On a call's time. Files from Nsight give none."
    )
    change: Signed | None = None
    interval: tuple[Signed, Signed] | None = None
    seconds: Pair | None = Field(default=None, description="Of a call, timed without the profiler.")
    latency: Latency | None = Field(
        default=None, description="Of a serving case, the one that regressed most."
    )
    parts: list[Part] = Field(default=[], max_length=MOST_PARTS, description="The largest change first.")
    other_seconds: Signed = Field(default=0, description="The change of the parts that are not listed.")
    unexplained_seconds: Signed = 0
    ranges: list[Range] = Field(default=[], max_length=MOST_RANGES)
    kernels: list[Kernel] = Field(default=[], max_length=MOST_KERNELS)
    findings: list[Diagnosis] = Field(default=[], max_length=20, description="The weightiest first.")
    commands: list[Text] = Field(default=[], max_length=10, description="For going deeper.")
    notes: list[Text] = Field(default=[], max_length=20)

    @property
    def case(self) -> str:
        return case_name(self.benchmark, self.params)


class Ceiling(Document):
    """What a card can do. One of the two may be unknown."""

    datasheet: Annotated[float, Field(gt=0, le=1e30)] | None = None
    measured: Annotated[float, Field(gt=0, le=1e30)] | None = None


class Position(Document):
    """Of one side of a kernel case."""

    seconds: float = Field(gt=0, le=1e30)
    flops: Amount = Field(description="As the benchmark declares; 0 if it does not.")
    moved_bytes: Amount = Field(description="Likewise.")
    precision: Precision
    share_of_roof: Amount | None = Field(default=None, description="The datasheet's, or else the measured.")
    bound: Literal["compute", "memory"] | None = None
    is_impossible: bool = Field(default=False, description="Above the roof: a measuring error.")


class RooflinePoint(Document):
    benchmark: Name
    params: Params = Field(default={})
    base: Position
    head: Position

    @property
    def case(self) -> str:
        return case_name(self.benchmark, self.params)


class Roofline(Document):
    bytes_per_second: Ceiling
    flops_per_second: dict[Precision, Ceiling]
    points: list[RooflinePoint] = Field(max_length=MOST_CASES)


class Explanation(Document):
    id: str = Field(pattern=ID_PATTERN)
    project: Name
    created_at: Moment
    base: ComparedRevision
    head: ComparedRevision
    testbed: Testbed
    seconds: float = Field(ge=0, le=1e9)
    cases: list[CaseExplanation] = Field(max_length=MOST_CASES, fail_fast=True)
    roofline: Roofline | None = None
    notes: list[Text] = Field(default=[], max_length=100)


class Trace(Document):
    """One profiled process of one side, for Perfetto."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    case: int = Field(ge=0, lt=MOST_CASES, description="Its position among the explanation's cases.")
    side: Role
    gzip: bytes = Field(max_length=MOST_TRACE_BYTES, description="Chrome's trace format, compressed.")


class ExplanationWithTraces(Document):
    """What is stored, all or nothing."""

    explanation: Explanation
    traces: list[Trace] = Field(default=[], max_length=2 * MOST_CASES, fail_fast=True)

    @model_validator(mode="after")
    def _traces_fit(self) -> Self:
        if sum(len(trace.gzip) for trace in self.traces) > MOST_TRACE_BYTES:
            raise ValueError(f"traces: together they may hold {MOST_TRACE_BYTES // 2**20} MiB at most")
        if len({(trace.case, trace.side) for trace in self.traces}) < len(self.traces):
            raise ValueError("traces: a case has one for each side at most")
        if any(trace.case >= len(self.explanation.cases) for trace in self.traces):
            raise ValueError("traces: one is of a case that the explanation does not have")
        return self


class ExplanationSummary(BaseModel):
    id: str
    project: str
    created_at: datetime
    base: ComparedRevision
    head: ComparedRevision
    testbed: Testbed
    cases: list[CaseName]


class HeldTrace(BaseModel):
    case: int = Field(description="Its position among the explanation's cases.")
    side: Role
    size: int = Field(description="In bytes.")
