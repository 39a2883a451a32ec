"""A live database as an episode uses it. Nothing can change it, so every state and every copy is itself."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, Self, TypeVar

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.threads import in_daemon_thread
from pytest_birdinteract.engines.interface import Access, Relation, SqlResult
from pytest_birdinteract.engines.live.access import DEFAULT_CONNECTIONS, databases_of, most_connections
from pytest_birdinteract.engines.live.guard import Refused, cleared
from pytest_birdinteract.engines.live.link import TOO_MANY_ROWS, Link, connection_type
from pytest_birdinteract.engines.live.pool import Pool
from pytest_birdinteract.engines.live.servers.base import CATALOG_SECONDS
from pytest_birdinteract.engines.live.tables import Table, create_statement, narrowed, shortened_text
from pytest_birdinteract.engines.running import (
    SAMPLE_SIZE,
    TimeLimit,
    failure,
    not_blank,
    row_limit,
    run_each,
    with_sample,
)

T = TypeVar("T")


class LiveOpener:
    """One process's connections, and the tables that it has listed."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self.databases = databases_of(access)
        self.pool = Pool(max((most_connections(access) or DEFAULT_CONNECTIONS) // access.workers, 1))
        self.tables: dict[str, list[Table]] = {}

    def open(self, name: str, time_left: Callable[[], float] | None = None) -> "LiveDatabase":
        return LiveDatabase(self, name, TimeLimit(self.access.sql_timeout, time_left))

    def close(self) -> None:
        self.pool.close()


class LiveDatabase:
    """Both an episode's database and a session on it. It holds a connection only while it needs one."""

    reads_in_pairs = False

    def __init__(self, opener: LiveOpener, name: str, limit: TimeLimit) -> None:
        self.engine, self.dialect, self.name = opener.access.engine, opener.access.dialect, name
        self._opener, self._limit = opener, limit
        self._live = opener.databases[name]
        self.urls = [each.url for each in opener.databases.values()]
        self._server = connection_type(self.dialect)
        self._functions = frozenset(self._live.functions)
        self.time_zone, self.has_snapshots = self._live.time_zone, self._live.has_snapshots
        self._link: Link | None = None

    @contextmanager
    def transaction(self) -> Iterator[Link]:
        """Everything inside runs in one read-only transaction, which is then rolled back."""
        if self._link:
            yield self._link
            return
        self._link = self._opener.pool.take(self._live.url, self._limit.for_episode)
        try:
            yield self._link
        finally:
            link, self._link = self._link, None
            self._opener.pool.give_back(link)

    def as_of_now(self, read: Callable[["LiveDatabase"], T]) -> Callable[[], T]:
        """Once a snapshot is taken, the caller need not wait: `read` goes on in it, on another connection."""
        twin = LiveDatabase(self._opener, self.name, self._limit)
        with ExitStack() as stack:
            if self.has_snapshots:
                stack.enter_context(twin.transaction())
                if twin._run(self._server.first_read, self._limit.per_string, every_row=True).error is None:
                    return in_daemon_thread(_read_and_close, read, twin, stack.pop_all()).result
        result = read(self)
        return lambda: result

    def read(self, sqls: Sequence[str], *, every_row: bool = False, to_show: bool = False) -> SqlResult:
        try:
            if len(not_blank(sqls)) > 1:
                raise Refused("The database is read-only: it takes one query at a time.")
            texts = [
                cleared(sql, self.dialect, self._server.rules, self._functions) for sql in not_blank(sqls)
            ]
        except Refused as refusal:
            return failure(str(refusal))
        with self.transaction():
            return run_each(texts, self._limit, lambda sql, seconds: self._run(sql, seconds, every_row))

    def _run(self, sql: str, seconds: float, every_row: bool) -> SqlResult:
        assert self._link
        result = self._link.run(sql, seconds, row_limit(sql, every_row))
        if not self._link.is_lost:
            return result
        self._link = self._opener.pool.renewed(self._link, self._live.url)
        # The snapshot went with the connection, so these rows must not be compared with later ones.
        return result if result.error else TOO_MANY_ROWS

    def run(self, sqls: Sequence[str], *, every_row: bool = False) -> SqlResult:
        return self.read(sqls, every_row=every_row)

    def advance(self, sqls: Sequence[str]) -> SqlResult:
        """What a phase accepted was a query, so there is nothing to carry over."""
        return SqlResult()

    def fresh_copy(self, *, for_tests: Sequence[str] = ()) -> nullcontext[Self]:
        return nullcontext(self)

    @property
    def connection(self) -> Any:
        raise UsageError("A live database gives out no connection, since SQL on it would not be checked.")

    def raise_if_fault(self, error: BaseException) -> None:
        return

    def publish(self) -> str:
        raise UsageError(
            "A live database has no copy to connect to, and its own login is never given to an agent. "
            "Run SQL through `execute_sql`, or give the agent a login of its own."
        )

    def tables(self) -> list[Table]:
        if self.name not in self._opener.tables:
            schemas, names = self._live.schemas, self._live.tables
            with self.transaction() as link:
                every_schema = bool(schemas) or any("." in name for name in names)
                found = link.call(lambda: link.server.tables(every_schema), 10 * CATALOG_SECONDS)
            self._opener.tables[self.name] = narrowed(found, schemas, names)
        return self._opener.tables[self.name]

    def first_rows(self, table: Table, count: int) -> SqlResult:
        with self.transaction() as link:
            quote = link.server.quote
            columns = ", ".join(quote(column.name) for column in table.columns)
            sql = link.server.first_rows.format(columns=columns, table=table.spelled(quote), count=count)
            return self._run(sql, self._limit.per_string, every_row=True)

    def schema_text(self, *, sample_rows: bool = True) -> str:
        tables = self.tables()
        with self.transaction() as link:
            quote = link.server.quote
            if shortened := shortened_text(tables, quote, self._server.columns_query):
                return shortened
            texts = []
            for table in tables:
                sample = (
                    self.first_rows(table, SAMPLE_SIZE) if sample_rows and not table.is_view else SqlResult()
                )
                texts.append(with_sample(create_statement(table, quote), sample.columns, sample.rows or ()))
        return "\n\n".join(texts)

    def relations(self) -> list[Relation]:
        return [
            Relation(
                table.schema,
                table.name,
                table.is_near,
                {c.name: c.comment for c in table.columns if c.comment},
            )
            for table in self.tables()
        ]

    def without_generated_names(self, text: str) -> str:
        return text

    def close(self) -> None:
        return


def _read_and_close(read: Callable[[LiveDatabase], T], database: LiveDatabase, transaction: ExitStack) -> T:
    with transaction:
        return read(database)
