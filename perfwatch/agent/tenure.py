"""A job's hold on its devices, which it lets go of while it builds."""

import time
from collections.abc import Callable, Sequence

from perfwatch.agent.devices import Held, Rack

POLL_SECONDS = 0.1


class Tenure:
    """Counts time and energy only while the devices are held."""

    def __init__(self, rack: Rack, held: Held, devices: Sequence[str], limit_seconds: float) -> None:
        self._rack, self._held, self._devices = rack, held, devices
        self._deadline = time.monotonic() + limit_seconds
        self.seconds = 0.0
        self.joules: float | None = 0.0
        self._began: tuple[float, int | None] | None = self._now()

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() > self._deadline

    def let_go(self) -> None:
        self.count()
        self._held.keep([])

    def take_back(self, should_stop: Callable[[], bool]) -> bool:
        """All at once or none, so that two jobs cannot each hold what the other waits for."""
        asked = time.monotonic()
        while not should_stop():
            with self._rack.hold_free() as free:
                if set(self._devices) <= set(free.ids):
                    self._held.locks = {device: free.locks.pop(device) for device in self._devices}
                    self._began = self._now()
                    self._deadline += time.monotonic() - asked  # the wait is not the commit's fault
                    return True
            time.sleep(POLL_SECONDS)
        return False

    def count(self) -> None:
        """Ends the stretch that is being counted, if any is."""
        if self._began is None:
            return
        (started, before), (ended, after), self._began = self._began, self._now(), None
        self.seconds += ended - started
        if self.joules is None or before is None or after is None or after < before:
            self.joules = None
        else:
            self.joules += (after - before) / 1000

    def _now(self) -> tuple[float, int | None]:
        return time.monotonic(), self._rack.millijoules(self._devices)
