"""The machine that measures: its testbed, its environment, and the cards that a session holds."""

import os
import platform
import re
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from perfwatch import __version__
from perfwatch.analysis.energy import UnusableWindowError
from perfwatch.measure.builds.interpreter import Interpreter
from perfwatch.measure.hardware.cards import Cards
from perfwatch.measure.hardware.gpu import Gpu, NoCounterError, NoGpuError
from perfwatch.measure.hardware.locks import Holding
from perfwatch.measure.hardware.pinning import NoPinningError, cpu_list, nearby_cpus, pinned
from perfwatch.measure.hardware.power import idle_watts
from perfwatch.measure.hardware.tenancy import Tenancy
from perfwatch.measure.progress import Progress
from perfwatch.measure.workers.reuse import Reuse
from perfwatch.model.run import Testbed
from perfwatch.settings import Settings

CUDA_DEFAULT_ORDER = "FASTEST_FIRST"
FREEING_SECONDS = 1.0  # for the memory of a process that has just ended


@dataclass
class Machine:
    gpu: Gpu | None  # the first card, which every case is given
    why_no_gpu: str = ""
    idle_watts: float | None = None  # of the first card
    reuse: Reuse | None = None  # without it, each session starts from nothing
    others: Sequence[Gpu] = ()  # of the same model, for the cases that need several
    device_order: str = CUDA_DEFAULT_ORDER
    pins_to_node: bool = False
    tenancy: Tenancy = field(default_factory=Tenancy)
    notes: list[str] = field(default_factory=list)  # on what the last session found on the machine
    _holding: Holding | None = None
    _used: list[Gpu] = field(default_factory=list)  # by the last session
    _with_hidden_tenants: set[Gpu] = field(default_factory=set)
    _others_idle_watts: dict[Gpu, float] = field(default_factory=dict)
    _nearby_cpus: dict[Gpu, frozenset[int]] = field(default_factory=dict)  # empty unless it is pinned

    @classmethod
    def detect(cls, variables: Mapping[str, str]) -> "Machine":
        try:
            first, *others = Gpu.all_visible(variables)
        except NoGpuError as absence:
            return cls(None, str(absence))
        return cls(
            first,
            others=[gpu for gpu in others if gpu.name == first.name],
            device_order=variables.get("CUDA_DEVICE_ORDER", CUDA_DEFAULT_ORDER),
            pins_to_node=Settings().pin_numa,
        )

    @property
    def gpus(self) -> list[Gpu]:
        return [self.gpu, *self.others] if self.gpu else []

    @property
    def testbed(self) -> Testbed:
        """That of a case on one card. A result says how many its own used."""
        return Testbed(accelerator=self.gpu.name) if self.gpu else Testbed(cpu=cpu_model())

    def count_for(self, gpus: int) -> int | None:
        """The cards that a case which needs so many is given. If there are too few, it is skipped on one."""
        return (gpus if 0 < gpus <= len(self.gpus) else 1) if self.gpu else None

    def cards_for(self, gpus: int) -> Cards | None:
        """What a case that needs so many runs on: always the first so many, so both sides get the same."""
        if (count := self.count_for(gpus)) is None:
            return None
        chosen = self.gpus[:count]
        cpus = frozenset[int]().union(*(self._nearby_cpus.get(gpu, ()) for gpu in chosen))
        return Cards(chosen, self.tenancy, self.device_order, cpus or None)

    def idle_watts_of(self, cards: Cards) -> float | None:
        """Their sum, if that of each is known."""
        each = [self._others_idle_watts.get(gpu) for gpu in cards.gpus[1:]] + [self.idle_watts]
        return None if None in each else sum(filter(None, each))

    def environment(self, interpreter: Interpreter | None) -> dict[str, str]:
        facts = {
            "host": socket.gethostname(),
            "os": f"{platform.system()} {platform.release()}",
            "cpu": cpu_model(),
            "cpu_count": str(os.cpu_count()),
            "perfwatch": __version__,
        }
        if self.gpu:
            facts |= self.gpu.facts()
        if others := [gpu.facts() for gpu in self._used[1:]]:
            facts["other_gpus"] = ", ".join(each["gpu"] for each in others)
            limits = [each["power_limit"] for each in (facts, *others) if "power_limit" in each]
            if len(set(limits)) > 1:
                facts["power_limit"] = ", ".join(limits)
        if self.gpu in self._nearby_cpus:
            facts["pinned_cpus"] = cpu_list(self._nearby_cpus[self.gpus[0]])
        if interpreter:  # a commit that does not build has none
            facts["python"] = interpreter.version
            facts |= {f"package:{name}": version for name, version in sorted(interpreter.packages.items())}
        return facts

    @contextmanager
    def claim(self, lock_dir: Path, progress: Progress) -> Iterator[None]:
        """Waits until no other perfwatch is measuring on the first card. `hold` adds the others."""
        if self.gpu is None:
            yield
            return
        self._used, self._with_hidden_tenants, self.notes = [], set(), []
        self.tenancy.begin()
        with ExitStack() as stack:
            self._holding = stack.enter_context(closing(Holding(lock_dir, progress)))
            stack.callback(setattr, self, "_holding", None)
            self._take([self.gpu])
            if self.pins_to_node:
                try:
                    self._nearby_cpus = nearby_cpus(self.gpus)
                    stack.enter_context(pinned(self._nearby_cpus[self.gpu]))
                except NoPinningError as error:
                    self.notes.append(f"Not pinned to the GPU's NUMA node: {error}.")
            yield

    def holds(self, cards: Cards) -> bool:
        return self._holding is not None and all(gpu.uuid in self._holding for gpu in cards.gpus)

    def hold(self, cards: Cards) -> None:
        """Until the claim ends. No worker may be on a card meanwhile."""
        self._take(cards.gpus)

    def note_hidden_tenants(self, cards: Cards) -> None:
        """While no worker is alive. They void nothing, since one may be a desktop, which only draws."""
        for gpu in cards.gpus:
            self._has_hidden_tenant(gpu)

    def _take(self, gpus: Sequence[Gpu]) -> None:
        assert self._holding is not None, "the machine must be claimed"
        self._holding.add([gpu.uuid for gpu in gpus])
        new = [gpu for gpu in gpus if gpu not in self._used]
        self._used += new
        idle = [gpu for gpu in new if self._is_vacant(gpu)]
        unread = [gpu for gpu in idle if gpu not in self._others_idle_watts and gpu is not self.gpu]
        with suppress(NoCounterError, UnusableWindowError):
            if self.gpu in idle and self.idle_watts is None:
                (self.idle_watts,) = idle_watts(idle[:1])
            if unread:
                self._others_idle_watts.update(zip(unread, idle_watts(unread), strict=True))

    def _is_vacant(self, gpu: Gpu) -> bool:
        """Nothing of ours has been on it yet, so whatever is there is a stranger."""
        if pids := gpu.pids():
            self.tenancy.note_earlier(set(pids))
            return False
        return not self._has_hidden_tenant(gpu)

    def _has_hidden_tenant(self, gpu: Gpu) -> bool:
        deadline = time.monotonic() + FREEING_SECONDS
        while gpu not in self._with_hidden_tenants and (unlisted := gpu.unlisted_bytes()):
            if time.monotonic() >= deadline:
                self._with_hidden_tenants.add(gpu)
                self.notes.append(
                    f"{gpu.uuid} had {unlisted / 1e9:.1f} GB in use by a process that NVML does not list, "
                    "such as one in another container. It may have disturbed the trials."
                )
            time.sleep(FREEING_SECONDS / 10)
        return gpu in self._with_hidden_tenants


def cpu_model() -> str:
    described = Path("/proc/cpuinfo")
    model = described.exists() and re.search(r"^model name\s*: (.+)$", described.read_text(), re.MULTILINE)
    return model[1].strip() if model else platform.processor() or platform.machine()
