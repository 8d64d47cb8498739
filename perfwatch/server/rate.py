"""Bounds each caller's requests, so that one team's runaway job does not starve the others."""

import math
import time

from fastapi import HTTPException
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter


class RateLimit:
    def __init__(self, requests_per_minute: int) -> None:
        self._allowed = RateLimitItemPerMinute(requests_per_minute)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def count(self, caller: str) -> None:
        if not self._limiter.hit(self._allowed, caller):
            wait = self._limiter.get_window_stats(self._allowed, caller).reset_time - time.time()
            detail = f"at most {self._allowed.amount:,} requests a minute are answered"
            raise HTTPException(429, detail, headers={"Retry-After": str(max(1, math.ceil(wait)))})
