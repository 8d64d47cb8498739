"""Settings of this machine, from PERFWATCH_* variables. A repository's own are in measure/config.py."""

from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from perfwatch.errors import PerfwatchError, describe_problems


def _default_database_url() -> str:
    return f"sqlite:///{platformdirs.user_data_path('perfwatch') / 'perfwatch.db'}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PERFWATCH_", env_ignore_empty=True)

    database_url: str = Field(default_factory=_default_database_url)
    server: str | None = None
    token: SecretStr | None = None
    requests_per_minute: int = Field(default=6000, ge=1)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    log_format: Literal["json", "text"] | None = None  # by default, text on a terminal
    git_credentials: SecretStr | None = None
    poll_seconds: float = Field(default=30, ge=0.1, le=86_400)
    lease_seconds: float = Field(default=120, ge=1, le=86_400)
    cache_dir: Path = Field(default_factory=lambda: platformdirs.user_cache_path("perfwatch"))
    # Not TMPDIR, which schedulers set for each job: every user of a card must meet at one lock.
    lock_dir: Path = Path("/tmp")
    pin_numa: bool = False  # keeps measuring on the CPUs of the cards' NUMA nodes
    public_url: str | None = None
    github_api_url: str = "https://api.github.com"
    github_app_id: str | None = None
    github_app_key_file: Path | None = None
    github_token: SecretStr | None = None
    github_webhook_secret: SecretStr | None = None
    github_oidc_issuer: str | None = None
    github_poll_seconds: float = Field(default=300, ge=0.1, le=86_400)

    def __init__(self, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            named = ({**each, "loc": [f"PERFWATCH_{each['loc'][0]}".upper()]} for each in error.errors())
            raise PerfwatchError(describe_problems(named)) from None
