from perfwatch.cli import output


def migrate() -> None:
    """Create the database's tables, or bring them up to this release."""
    with output.reporting_errors():
        from perfwatch.settings import Settings
        from perfwatch.store.database import Database

        database = Database(Settings().database_url)
        database.migrate()
        output.tell(f"{database} is up to date.")
