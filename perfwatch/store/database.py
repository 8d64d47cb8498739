"""Connections, transactions and migrations, the same on SQLite and Postgres."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from pydantic_core import from_json
from sqlalchemy import URL, Connection, Engine, QueuePool, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from perfwatch.bundled import bundled
from perfwatch.errors import SchemaChangedError, StorageError

# The layers above pass a connection on, and import no SQLAlchemy.
__all__ = ["Connection", "Database", "database_of", "plain_cause", "tally"]

LOCK_WAIT_SECONDS = 60
IDLE_WRITER_SECONDS = 45  # less, so that whoever waits behind a frozen replica still gets its turn
# One for each of a service's threads, so that none waits for another's.
KEPT_CONNECTIONS, MOST_CONNECTIONS = 10, 40
_ENGINE: dict[str, Any] = {
    "pool_size": KEPT_CONNECTIONS,
    "max_overflow": MOST_CONNECTIONS - KEPT_CONNECTIONS,
    "pool_use_lifo": True,  # the last one used has its statements prepared
    "hide_parameters": True,  # which errors would quote, secrets and all
    "json_deserializer": from_json,  # five times as fast as the standard library's on short values
}
# Either end gives up on the other after half a minute of silence. A URL may set libpq's otherwise.
_LIBPQ_DEFAULTS = {
    "application_name": "perfwatch",
    "connect_timeout": "10",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_SESSION = (
    "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; "
    "SET tcp_user_timeout = 30000"
)
MIGRATION_LOCK = 0x70657266  # any number that nothing else in the database locks
_URL_ADVICE = "PERFWATCH_DATABASE_URL must look like sqlite:///results.db or postgresql://user@host/name"


class Database:
    def __init__(self, url: str, *, serving: bool = False) -> None:
        """A service neither waits long for a lock nor holds one idly. A command, such as a copy, may."""
        self._url, self._serving = _parse(url), serving
        self._schema: str | None = None  # that it was opened with
        self._committed: Counter[str] = Counter()
        self._counting = threading.Lock()
        self._is_sqlite = self._url.get_backend_name() == "sqlite"
        self._engine = _sqlite_engine(self._url) if self._is_sqlite else _postgres_engine(self._url)
        self._engine.update_execution_options(database=self)

    @classmethod
    def open(cls, url: str, *, serving: bool = False) -> "Database":
        """Migrates a SQLite file or an empty database. A shared one is upgraded only on purpose."""
        database = cls(url, serving=serving)
        with database.reading() as connection:
            current = database._revision(connection)
        database._schema = _scripts().get_current_head()
        if current != database._schema:
            if current is not None and not database._is_sqlite:
                raise StorageError(f"{database} is from an older perfwatch; run `perfwatch migrate`")
            database.migrate()
        return database

    def __str__(self) -> str:
        # The query string may hold a password too.
        return str(self._url.database) if self._is_sqlite else self._url.set(query={}).render_as_string()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Each query sees what is committed when it starts."""
        with self._connected("AUTOCOMMIT") as connection:  # which spares two round trips
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """For reading with several queries that must agree. It holds up no writer."""
        with self._connected("REPEATABLE READ") as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction: all of it is stored, or none."""
        with self._explained(), self._engine.begin() as connection:
            if self._is_sqlite:
                # Upgrading a read lock later would fail at once instead of waiting its turn.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            self._require_same_schema(connection, limit_waits=self._serving and not self._is_sqlite)
            connection.info["tallies"] = tallies = Counter[str]()
            yield connection
        with self._counting:
            self._committed.update(tallies)

    def migrate(self) -> None:
        head = _scripts().get_current_head()
        with self._explained(), self._engine.begin() as connection:
            if self._is_sqlite:
                # SQLite alters a table by dropping it, which would cascade to every row that refers to it.
                connection.detach()  # so that no later query gets this connection
                connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": MIGRATION_LOCK})
            if (current := self._revision(connection)) != head:
                if current is not None and not self._is_sqlite:
                    # Every writer reads this table first, so none overlaps the change, or misses it.
                    connection.exec_driver_sql("LOCK TABLE alembic_version")
                config = _alembic_config()
                config.attributes["connection"] = connection
                command.upgrade(config, "head")

    def check(self) -> None:
        """Raises StorageError unless it answers, and has the tables that this release knows."""
        with self.reading() as connection:
            self._require_same_schema(connection)

    def committed(self, what: str) -> int:
        """The sum of this process's tallies."""
        return self._committed[what]

    def connections(self) -> dict[str, int]:
        pool = self._engine.pool
        assert isinstance(pool, QueuePool)
        return {"busy": pool.checkedout(), "idle": pool.checkedin()}

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _connected(self, postgres_isolation: str) -> Iterator[Connection]:
        with self._explained(), self._engine.connect() as connection:
            if not self._is_sqlite:
                connection.execution_options(isolation_level=postgres_isolation)
            yield connection

    def _require_same_schema(self, connection: Connection, *, limit_waits: bool = False) -> None:
        if self._schema is None:
            return
        limits = (
            f", set_config('lock_timeout', '{LOCK_WAIT_SECONDS}s', true)"
            f", set_config('idle_in_transaction_session_timeout', '{IDLE_WRITER_SECONDS}s', true)"
        )
        query = f"SELECT version_num{limits if limit_waits else ''} FROM alembic_version"
        if (current := connection.exec_driver_sql(query).scalar()) != self._schema:
            raise SchemaChangedError(
                f"{self} has been migrated by another perfwatch (schema {current}); run that release"
            )

    def _revision(self, connection: Connection) -> str | None:
        current = MigrationContext.configure(connection).get_current_revision()
        if current is not None and current not in {script.revision for script in _scripts().walk_revisions()}:
            raise StorageError(
                f"{self} is from a newer perfwatch, or from another program (schema {current}). "
                "Run that release, or restore a backup from before its upgrade"
            )
        return current

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise  # a bug in perfwatch, not a fault of the database
        except (DBAPIError, PoolTimeoutError, sqlite3.Error, psycopg.Error) as error:
            raise StorageError(f"cannot use the database {self}: {plain_cause(error)}") from error


def database_of(connection: Connection) -> Database:
    database: Database = connection.get_execution_options()["database"]
    return database


def tally(connection: Connection, **counts: int) -> None:
    """Counts what a writer has stored, if its transaction commits."""
    connection.info.setdefault("tallies", Counter()).update(counts)


def plain_cause(error: BaseException) -> str:
    """An error's message. A database's goes on to quote the row, which may hold a secret."""
    if isinstance(error, DBAPIError | PoolTimeoutError | sqlite3.Error | psycopg.Error):
        return str(getattr(error, "orig", error)).strip().partition("\n")[0]
    return str(error)


def _parse(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise StorageError(_URL_ADVICE) from None
    # The rest of a password, which messages would then show as the host or the database's name.
    if parsed.password and "@" in f"{parsed.host}{parsed.database}":
        raise StorageError("PERFWATCH_DATABASE_URL: write an @ in a password as %40")
    if parsed.get_backend_name() in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.get_backend_name() != "sqlite" or parsed.host or parsed.database in (None, "", ":memory:"):
        raise StorageError(_URL_ADVICE)
    return URL.create("sqlite", database=str(Path(str(parsed.database)).expanduser().absolute()))


def _postgres_engine(url: URL) -> Engine:
    defaults = {name: value for name, value in _LIBPQ_DEFAULTS.items() if name not in url.query}
    # Left to a cluster made in the C locale, the encoding would be none, and text would come back as bytes.
    arguments = defaults | {"client_encoding": "utf8"}
    try:
        engine = create_engine(url, pool_pre_ping=True, connect_args=arguments, **_ENGINE)
    except ArgumentError:
        raise StorageError(_URL_ADVICE) from None

    @event.listens_for(engine, "connect")
    def configure(connection: psycopg.Connection, _: object) -> None:
        connection.execute(_SESSION)
        connection.commit()

    return engine


def _sqlite_engine(url: URL) -> Engine:
    file = Path(str(url.database))
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"cannot use the database {file}: cannot make its folder: {error}") from None
    engine = create_engine(
        url, connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None}, **_ENGINE
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            with FileLock(f"{file}.lock"):  # this one statement ignores the busy timeout
                connection.execute("PRAGMA journal_mode = WAL")

    return engine


def _alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(bundled("migrations")).replace("%", "%%"))
    return config


def _scripts() -> ScriptDirectory:
    return ScriptDirectory.from_config(_alembic_config())
