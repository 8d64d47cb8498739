"""Settings of this machine, from PERFWATCH_* variables. A repository's own are in measure/config.py."""

from pathlib import Path

import platformdirs
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


def _default_database_url() -> str:
    return f"sqlite:///{platformdirs.user_data_path('perfwatch') / 'perfwatch.db'}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PERFWATCH_", env_ignore_empty=True)

    database_url: str = Field(default_factory=_default_database_url)
    server: str | None = None
    token: SecretStr | None = None
    requests_per_minute: int = Field(default=6000, ge=1)
    cache_dir: Path = Field(default_factory=lambda: platformdirs.user_cache_path("perfwatch"))
    # Not TMPDIR, which schedulers set for each job: every user of a card must meet at one lock.
    lock_dir: Path = Path("/tmp")
