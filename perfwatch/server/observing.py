"""What is done around every request: its id, its common headers, its line in the log and its metrics."""

import logging
import re
import secrets
import time
from http import HTTPMethod

from prometheus_client import Histogram
from starlette.datastructures import Headers, QueryParams
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from perfwatch.server.dashboard.assets import CONTENT_SECURITY_POLICY
from perfwatch.tracking.logs.lines import noting
from perfwatch.tracking.yielding import RightOfWay

_HEADERS = [
    (b"content-security-policy", CONTENT_SECURITY_POLICY.encode()),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]
_PROXYS_ID = re.compile(r"[0-9A-Za-z-]{8,64}")
_ROUTINE = ("/healthz", "/readyz", "/metrics", "/static/")  # logged only as debugging, while they succeed
_logger = logging.getLogger(__name__)


class Observing:
    def __init__(self, app: ASGIApp, seconds: Histogram, requests: RightOfWay) -> None:
        self._app, self._seconds, self._requests = app, seconds, requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), None
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if _PROXYS_ID.fullmatch(given) else secrets.token_hex(8)
        scope.setdefault("state", {})

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_HEADERS, (b"x-request-id", request_id.encode())]
            await send(message)

        with noting(request=request_id), self._requests.taken():
            try:
                await self._app(scope, receive, sending)
            except Exception:
                _logger.exception("this is a bug in perfwatch")
                if status is None:
                    detail = f"the service failed; its log says why, under the request {request_id}"
                    await JSONResponse({"detail": detail}, 500)(scope, receive, sending)
            finally:
                self._record(scope, status or 500, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """By route and not by address, which may hold anything, a secret too."""
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        self._seconds.labels(method, route, status).observe(seconds)
        is_routine = status < 400 and scope["path"].startswith(_ROUTINE)
        level = logging.WARNING if status >= 500 else logging.DEBUG if is_routine else logging.INFO
        if _logger.isEnabledFor(level):
            facts = {"method": method, "route": route, "status": status, "ms": round(1000 * seconds, 1)}
            facts["project"] = QueryParams(scope["query_string"]).get("project")
            if grant := scope["state"].get("grant"):
                facts |= {"project": facts["project"] or grant.project}
                facts |= {"token_id": grant.token_id, "token_name": grant.name}
            _logger.log(level, "request", extra=facts | {"client": (scope["client"] or [None])[0]})
