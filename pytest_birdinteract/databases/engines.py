"""The way in to a run's databases. To ask whether SQL reads the clock, see `clock.reads_clock`."""

from pytest_birdinteract.databases.interface import Access, Engine


def connect(access: Access) -> Engine:
    """Opens no connection yet, and imports only the driver that the run needs."""
    if access.dialect == "sqlite":
        from pytest_birdinteract.databases.sqlite.engine import SqliteEngine

        return SqliteEngine(access)

    from pytest_birdinteract.databases.postgres.engine import PostgresEngine

    return PostgresEngine(access)
