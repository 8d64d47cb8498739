"""The service's way into GitHub."""

import threading

from perfwatch.caching import cached_property
from perfwatch.errors import PerfwatchError
from perfwatch.github.api import Api
from perfwatch.github.client import Connection
from perfwatch.github.credentials import App, Identity, Installation, Token
from perfwatch.settings import Settings

NO_CREDENTIALS = "set PERFWATCH_GITHUB_APP_ID and PERFWATCH_GITHUB_APP_KEY_FILE, or PERFWATCH_GITHUB_TOKEN"


class GitHub:
    """It keeps each repository's client, and so its token and what is known of its rate limit."""

    def __init__(self, settings: Settings, connection: Connection | None = None) -> None:
        self._settings = settings
        self._connection = connection or Connection(settings.github_api_url)
        self._apis: dict[str, Api] = {}
        self._lock = threading.Lock()
        if bool(settings.github_app_id) != bool(settings.github_app_key_file):
            raise PerfwatchError("set both PERFWATCH_GITHUB_APP_ID and PERFWATCH_GITHUB_APP_KEY_FILE")
        if self._app:
            self._app.token()  # so that a wrong key shows at the start

    @cached_property
    def _app(self) -> App | None:
        issuer, key_file = self._settings.github_app_id, self._settings.github_app_key_file
        return App(self._connection, issuer.strip(), key_file) if issuer and key_file else None

    @property
    def has_credentials(self) -> bool:
        return bool(self._app or self._settings.github_token)

    def api(self, repository: str) -> Api:
        with self._lock:
            if repository not in self._apis:
                self._apis[repository] = Api(self._connection, self._identity(repository), repository)
            return self._apis[repository]

    def _identity(self, repository: str) -> Identity:
        if self._app:
            return Installation(self._app, repository)
        if self._settings.github_token is None:
            raise PerfwatchError(NO_CREDENTIALS)
        return Token(self._connection, self._settings.github_token.get_secret_value())
