"""Requests to GitHub's REST API, with its paging and its two kinds of rate limit."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import httpx2
from pydantic import TypeAdapter, ValidationError

from perfwatch import __version__
from perfwatch.errors import PerfwatchError, describe_problems
from perfwatch.model.fields import storable

API_VERSION = "2022-11-28"  # which Enterprise Server has too
REQUEST_SECONDS = 20
ATTEMPTS = 4
PAGE_SIZE = 100
MOST_PAGES = 100
UNTOLD_WAIT_SECONDS = 60  # for a secondary limit that names no time
WRITE_SPACING_SECONDS = 1.0
FIRST_RETRY_SECONDS = 1.0

Answer = TypeVar("Answer")


class GitHubError(PerfwatchError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(storable(message, 500))
        self.status = status


class UnsureError(GitHubError):
    """GitHub failed, or its answer was lost. What was asked may have been done."""


class RateLimitError(GitHubError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"GitHub's rate limit holds for another {math.ceil(seconds)} s")
        self.seconds = seconds


class Credentials(Protocol):
    def token(self) -> str: ...

    def renew(self) -> bool:
        """After a 401. False if there is no other token to try."""


@dataclass
class Connection:
    """Shared by every client of one GitHub, so that their writes are spaced together."""

    api_url: str
    patience: float = 0  # seconds that a request may wait for a rate limit, before it raises
    sleep: Callable[[float], None] = time.sleep
    http: httpx2.Client = field(
        default_factory=lambda: httpx2.Client(timeout=REQUEST_SECONDS, follow_redirects=False)
    )
    _writing: threading.Lock = field(default_factory=threading.Lock)
    _wrote_at: float = -math.inf

    def space_write(self) -> None:
        with self._writing:
            self.sleep(max(0, self._wrote_at + WRITE_SPACING_SECONDS - time.monotonic()))
            self._wrote_at = time.monotonic()


class Client:
    def __init__(self, connection: Connection, credentials: Credentials) -> None:
        self._connection, self._credentials = connection, credentials
        self._root = connection.api_url.rstrip("/")
        self._limited_until = 0.0
        self.unsure_creations = 0

    def get(self, path: str, answer: type[Answer], **query: Any) -> Answer:
        return _parsed(self._request("GET", self._root + path, query), answer)

    def pages(self, path: str, item: type[Answer], **query: Any) -> Iterator[Answer]:
        """It asks for a page only when the one before is used up."""
        response = self._request("GET", self._root + path, query | {"per_page": PAGE_SIZE})
        for _ in range(MOST_PAGES):
            yield from _parsed(response, list[item])  # type: ignore[valid-type]
            if "next" not in response.links:
                return
            response = self._request("GET", response.links["next"]["url"])
        raise GitHubError(f"GitHub lists more than {MOST_PAGES * PAGE_SIZE:,} items at {path}")

    def send(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None,
        answer: type[Answer],
        *,
        once: bool = False,
    ) -> Answer:
        """With `once`, a request that may have been carried out raises UnsureError, and is not repeated."""
        return _parsed(self._request(method, self._root + path, body=body, once=once), answer)

    def create(self, post: Callable[[], Answer], find: Callable[[], Answer | None]) -> Answer:
        """GitHub has no idempotency key, so after a doubtful attempt this looks before it tries again."""
        for attempt in range(ATTEMPTS - 1):
            try:
                return post()
            except UnsureError:
                self.unsure_creations += 1
                self._connection.sleep(FIRST_RETRY_SECONDS * 2**attempt)
                if (found := find()) is not None:
                    return found
        return post()

    def _request(
        self,
        method: str,
        url: str,
        query: Mapping[str, Any] | None = None,
        body: Mapping[str, Any] | None = None,
        once: bool = False,
    ) -> httpx2.Response:
        renewed, patience = False, self._connection.patience
        for attempt in range(ATTEMPTS):
            patience -= self._await_limit(patience)
            token = self._credentials.token()  # outside the `try`, since getting one has its own attempts
            try:
                response = self._attempt(method, url, query, body, token)
            except UnsureError as error:
                if once:
                    raise
                failure: GitHubError = error
                self._connection.sleep(FIRST_RETRY_SECONDS * 2**attempt * (attempt < ATTEMPTS - 1))
                continue
            if response.is_success:
                return response
            failure = _refusal(response)
            if response.has_redirect_location:  # a repository was renamed
                url, query = str(response.url.join(response.headers["location"])), None
            elif (wait := _limit_seconds(response, attempt)) is not None:
                self._limited_until, failure = time.monotonic() + wait, RateLimitError(wait)
            elif response.status_code == 401 and not renewed and self._credentials.renew():
                renewed = True
            else:
                break
        raise failure

    def _await_limit(self, patience: float) -> float:
        """Returns the seconds that it waited."""
        wait = max(self._limited_until - time.monotonic(), 0)
        if wait > patience:
            raise RateLimitError(wait)
        if wait > 0:
            self._connection.sleep(wait)
            self._limited_until = 0
        return wait

    def _attempt(
        self,
        method: str,
        url: str,
        query: Mapping[str, Any] | None,
        body: Mapping[str, Any] | None,
        token: str,
    ) -> httpx2.Response:
        if not url.startswith(f"{self._root}/") or "/../" in url:  # which must not be sent the token
            raise GitHubError(f"GitHub points to {url}, which is outside {self._root}")
        headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {token}",
            "User-Agent": f"perfwatch/{__version__}",
            "X-GitHub-Api-Version": API_VERSION,
        }
        if method != "GET":
            self._connection.space_write()
        try:
            response = self._connection.http.request(
                method, url, params=query or None, json=body, headers=headers
            )
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol) as error:
            raise GitHubError(f"{self._root} is not the URL of GitHub's API: {error}") from None
        except httpx2.HTTPError as error:
            raise UnsureError(f"cannot reach {self._root}: {error}") from None
        if response.is_server_error:
            raise UnsureError(str(_refusal(response)), response.status_code)
        return response


def _limit_seconds(response: httpx2.Response, attempt: int) -> float | None:
    """None unless a rate limit is the reason. A 403 may also mean a missing permission."""
    if response.status_code not in (403, 429):
        return None
    told, reset = response.headers.get("retry-after", ""), response.headers.get("x-ratelimit-reset", "")
    if told.isdecimal():
        return int(told)
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    if response.status_code == 429 or "rate limit" in response.text.lower():
        return float(UNTOLD_WAIT_SECONDS * 2**attempt)
    return None


def _refusal(response: httpx2.Response) -> GitHubError:
    try:
        problem = response.json()
        said = problem["message"]
        if problem.get("errors"):  # of a 422, whose message says only that it failed
            said = f"{said}: {problem['errors']}"
    except (ValueError, KeyError, TypeError):  # a proxy's own page
        said = response.reason_phrase
    asked = f"{response.request.method} {response.url.path}"
    return GitHubError(f"GitHub answered {response.status_code} to {asked}: {said}", response.status_code)


def _parsed(response: httpx2.Response, answer: type[Answer]) -> Answer:
    try:
        return TypeAdapter(answer).validate_json(response.content or "null")
    except ValidationError as error:
        problems = describe_problems(error.errors())
        raise GitHubError(f"the answer from {response.url.path} is not GitHub's: {problems}") from None
