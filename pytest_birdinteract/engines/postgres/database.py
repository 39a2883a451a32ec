"""Episodes on PostgreSQL. An episode has no database of its own until SQL really changes its state."""

import re
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

from psycopg2 import errorcodes

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.recent import Recent
from pytest_birdinteract.engines.interface import Access, Relation, Row, SqlResult
from pytest_birdinteract.engines.postgres import leftovers
from pytest_birdinteract.engines.postgres.access import TIME_ZONE, server_of
from pytest_birdinteract.engines.postgres.connections import AdminPool
from pytest_birdinteract.engines.postgres.copies import RESTARTED, Copies, Copy
from pytest_birdinteract.engines.postgres.graded_copy import GradedCopy
from pytest_birdinteract.engines.postgres.logins import Logins
from pytest_birdinteract.engines.postgres.pinned_templates import PinnedTemplates
from pytest_birdinteract.engines.postgres.plain_queries import Readers
from pytest_birdinteract.engines.postgres.published import PublishedCopy
from pytest_birdinteract.engines.postgres.recipe import STORED_CODE, Recipe, may_differ, reads_counters
from pytest_birdinteract.engines.postgres.schema import RunQuery, describe, list_relations
from pytest_birdinteract.engines.postgres.session import PostgresSession
from pytest_birdinteract.engines.postgres.statement_kinds import Sees, as_reading
from pytest_birdinteract.engines.postgres.trial_copies import TrialCopies
from pytest_birdinteract.engines.running import TimeLimit, not_blank
from pytest_birdinteract.sql.tokens import quote_name

_ONLY_ON_A_SHARED_CONNECTION = (errorcodes.READ_ONLY_SQL_TRANSACTION, errorcodes.INSUFFICIENT_PRIVILEGE)
_ANSWERS_KEPT = 256
_TEMPORARY_SCHEMA = re.compile(r"\b(pg_(?:toast_)?temp)_\d+")

T = TypeVar("T")


class PostgresOpener:
    """The `Opener` for PostgreSQL."""

    def __init__(self, access: Access) -> None:
        self.access, self.postgres = access, server_of(access)
        self.admin = AdminPool(self.postgres.dsn)
        self.logins = Logins(self.admin, access, self.postgres)
        self.copies = Copies(self.admin, self.logins, self.postgres)
        self.readers = Readers(self.admin, self.logins, self.copies)
        self.trial_copies = TrialCopies(self.admin, self.copies)
        self.answers: Recent[Any] = Recent(_ANSWERS_KEPT)
        prefix, owner = map(re.escape, (self.postgres.prefix, self.postgres.owner_role))
        self.generated_names = re.compile(rf"(?!{owner}){prefix}\w*")
        self._repeatable: dict[str, bool] = {}
        self._pinned = access.clock and PinnedTemplates(self.admin, self.copies, self.postgres, access.clock)

    def open(self, name: str, time_left: Callable[[], float] | None = None) -> "PostgresDatabase":
        if name not in self.postgres.templates:
            raise DatabaseError(f"This run has no database named {name}.")
        template, shared = self.postgres.templates[name], self.postgres.shared_copies[name]
        if self._pinned:
            settings = self.postgres.settings[name]
            template, shared = self._pinned.names(template, settings[TIME_ZONE])
            self.logins.own_settings |= {template: settings, shared: settings}
        return PostgresDatabase(self, name, template, shared, TimeLimit(self.access.sql_timeout, time_left))

    def has_repeatable_code(self, shared: str) -> bool:
        """Whether a database's defaults, views, triggers and routines give the same values every time."""
        if shared not in self._repeatable:
            with self.readers.borrow(shared) as connection:
                session = PostgresSession(connection, self.admin, TimeLimit(60), str)
                rows = session.run([STORED_CODE], every_row=True).rows
            self._repeatable[shared] = rows is not None and not any(may_differ(code) for (code,) in rows)
        return self._repeatable[shared]

    def close(self) -> None:
        with suppress(DatabaseError):
            self.trial_copies.close()
            self.copies.close()
            self.readers.close()
        self.admin.idle.close_all()


class PostgresDatabase:
    """The `TaskDatabase` for PostgreSQL: the shared template, until SQL changes the state."""

    engine = dialect = "postgresql"

    def __init__(
        self, opener: PostgresOpener, name: str, template: str, shared: str, limit: TimeLimit
    ) -> None:
        self.name = name
        self._settings = opener.postgres.settings[name]
        self.time_zone = self._settings[TIME_ZONE]
        self._opener = opener
        self._template = template
        self._shared = shared
        self._limit = limit
        self._own_state: Copy | None = None
        self._recipe = Recipe()
        self._keeps_copies = opener.access.fast_paths and not opener.access.superuser
        self._graded: GradedCopy | None = None
        self._history: list[str] = []
        self._published: PublishedCopy | None = None
        self._published_after: list[str] | None = None
        self._changed_nothing: set[str] = set()
        self._has_advanced = False
        self._roles = leftovers.CreatedRoles(opener.admin, limit)

    @property
    def reads_in_pairs(self) -> bool:
        return self._opener.access.lone_worker and not self._recipe.steps

    def advance(self, sqls: Sequence[str]) -> SqlResult:
        sqls, self._has_advanced = not_blank(sqls), True
        if self._changed_nothing.issuperset(sqls) or self._adopt_graded(sqls):
            return SqlResult()
        result = self.read(sqls) or self._change_state(sqls)
        return replace(result, rows=None, columns=(), cut=False)

    @contextmanager
    def fresh_copy(self, *, for_tests: Sequence[str] = ()) -> Iterator[PostgresSession]:
        self._forget_graded()
        copy = (self._give_state_to_tests(for_tests) if for_tests else None) or self._copy_state()
        history, worth_keeping = list(self._history), False
        try:
            with self._session(copy, history) as session:
                graded = GradedCopy(copy, for_tests, self._opener.admin, self._opener.readers)
                # Watching tests takes time, and later ones are most often phase 2's, which nothing follows.
                if self._keeps_copies and not (for_tests and self._has_advanced):
                    session.after_first_run = graded.after_submission
                yield session
            worth_keeping = graded.after_closing(history[len(self._history) :], session.guarded)
        finally:
            if worth_keeping:
                self._forget_graded()
                self._graded = graded
            else:
                self._throw_away(copy)

    @contextmanager
    def trial_copy(self, sqls: Sequence[str]) -> Iterator[PostgresSession]:
        """Like `fresh_copy`, for a workspace. Plain queries get a copy that others have used before."""
        opener = self._opener
        if self._recipe.steps or not self._keeps_copies or not all(map(self._is_plain, sqls)):
            with self.fresh_copy() as session:
                yield session
            return
        with opener.trial_copies.borrow(self._template) as connection:
            session = PostgresSession(connection, opener.admin, self._limit, self.without_generated_names)
            session.connection.use_real_name(self.name, opener.generated_names, self._history)
            yield session

    def remembered(self, question: Hashable, ask: Callable[[], T]) -> T:
        """The answer to one of our own questions about this state. A template is asked once."""
        return ask() if self._recipe.steps else self._alike_in_every_copy(question, ask)

    def _alike_in_every_copy(self, question: Hashable, ask: Callable[[], T]) -> T:
        return self._opener.answers.get((self._template, question), ask) if self._keeps_copies else ask()

    def _is_plain(self, sql: str) -> bool:
        reading = as_reading(sql, self._opener.admin.facts.version)
        if reading is None or reading.sees > Sees.DATA:
            return False
        return not self._opener.readers.code_of(self._shared).hazards_on_a_shared_copy.touch(reading.names)

    def read(
        self, sqls: Sequence[str], *, every_row: bool = False, to_show: bool = False
    ) -> SqlResult | None:
        sqls, readers = not_blank(sqls), self._opener.readers
        if not self._opener.access.fast_paths or len(sqls) != 1:
            return None
        reading = as_reading(sqls[0], self._opener.admin.facts.version)
        if reading is None or reading.sees > (Sees.CONNECTION if to_show else Sees.DATA):
            return None
        with readers.borrow(self._state() or self._shared, unused=reading.sees > Sees.DATA) as connection:
            if readers.code(connection).hazards_on_a_shared_copy.touch(reading.names):
                return None
            session = PostgresSession(
                connection, self._opener.admin, self._limit, self.without_generated_names
            )
            session.connection.use_real_name(self.name, self._opener.generated_names, self._history)
            result = session.run(sqls, every_row=every_row)
        if result.error is None:
            self._changed_nothing.update(sqls)
        return None if session.sqlstate in _ONLY_ON_A_SHARED_CONNECTION else result

    def schema_text(self, *, sample_rows: bool = True) -> str:
        with self._reading_the_catalog() as query:
            return describe(query, sample_rows=sample_rows)

    def relations(self) -> list[Relation]:
        with self._reading_the_catalog() as query:
            return list_relations(query)

    @contextmanager
    def _reading_the_catalog(self) -> Iterator[RunQuery]:
        with self._opener.readers.borrow(self._state() or self._shared) as connection:
            session = PostgresSession(
                connection, self._opener.admin, TimeLimit(60), self.without_generated_names
            )

            def query(sql: str) -> list[Row]:
                result = session.run([f"SET LOCAL jit = off; {sql}"], every_row=True)
                if result.rows is None:
                    raise DatabaseError(f"Cannot read the schema of {self.name}: {result.error}")
                return result.rows

            yield query

    def publish(self) -> str:
        opener = self._opener
        self._published = self._published or PublishedCopy(
            opener.admin, opener.copies, opener.postgres.dsn, self._settings
        )
        if self._published_after != self._history:
            self._published.show(self._copy_state())
            self._published_after = list(self._history)
        return self._published.url

    def without_generated_names(self, text: str) -> str:
        postgres = self._opener.postgres
        text = _TEMPORARY_SCHEMA.sub(r"\1", text.replace(postgres.owner_role, "owner"))
        return self._opener.generated_names.sub(lambda _: self.name, text)

    def close(self) -> None:
        with suppress(DatabaseError):
            if self._published:
                self._published.close()
            self._forget_graded()
            self._recipe = Recipe()
            self._replace_state(None)
        self._roles.close()

    def _replace_state(self, copy: Copy | None) -> None:
        old, self._own_state = self._own_state, copy
        self._changed_nothing.clear()
        if old:
            self._throw_away(old)

    def _forget_graded(self) -> None:
        graded, self._graded = self._graded, None
        if graded:
            self._throw_away(graded.copy)

    def _adopt_graded(self, sqls: list[str]) -> bool:
        """Make the copy on which `sqls` were graded the next state, unless grading may have changed it."""
        graded = self._graded
        if not (graded and graded.holds_only(sqls)):
            return False
        self._graded = None
        self._history += sqls
        self._recipe.add(sqls, graded.seconds)
        self._replace_state(graded.copy)
        return True

    def _give_state_to_tests(self, code: Sequence[str]) -> Copy | None:
        """The episode's own state in place of a copy, if the recipe can make it again."""
        state = self._own_state
        if not (state and self._keeps_copies and self._recipe.repeatable):
            return None
        if any(map(reads_counters, code)) or not self._opener.has_repeatable_code(self._shared):
            return None
        self._opener.readers.leave(state)
        self._own_state = None
        return state

    def _state(self, *, will_be_read: bool = True) -> Copy | None:
        """The episode's own state, if it has one. One that tests have used up is made again."""
        if self._recipe.steps and not self._own_state:
            self._own_state = self._follow_recipe()
        if will_be_read:
            self._recipe.keep_state()
        return self._own_state

    def _follow_recipe(self) -> Copy:
        """Make the state again. The episode's deadline does not apply, since the agent did not ask for it."""
        copy = self._copy_template()
        try:
            for sqls in self._recipe.steps:
                with self._session(copy, [], limit=TimeLimit(60)) as session:
                    if session.run(sqls).error is not None:
                        raise DatabaseError(
                            "The SQL that made this episode's state failed when it ran again."
                        )
        except BaseException:
            self._throw_away(copy)
            raise
        return copy

    def _copy_template(self) -> Copy:
        copies = self._opener.copies
        return copies.take(self._template) if self._opener.access.fast_paths else copies.make(self._template)

    def _copy_state(self) -> Copy:
        copies, state = self._opener.copies, self._state()
        if not state:
            return self._copy_template()
        self._opener.readers.leave(state)
        copy = copies.make(state.name)
        if copy.epoch != state.epoch:
            copies.discard(copy.name)
            raise DatabaseError(RESTARTED)
        return copy

    def _change_state(self, sqls: Sequence[str]) -> SqlResult:
        opener = self._opener
        self._forget_graded()
        state = self._own_state = self._state(will_be_read=False) or self._copy_template()
        opener.readers.leave(state)
        self._changed_nothing.clear()
        started, failed = time.monotonic(), True
        try:
            with self._session(state, self._history) as session:
                result = session.run(sqls)
            failed = result.error is not None
        finally:
            self._recipe.add(sqls, time.monotonic() - started, failed=failed)
        if leftovers.may_change_roles(self._history):
            opener.logins.reset(state.name, state.name)
            if not opener.access.superuser:
                # After SET ROLE NONE things belong to this login, and later ones could not touch them.
                login, owner = quote_name(state.name), quote_name(opener.postgres.owner_role)
                with opener.admin.inside(state.name) as connection:
                    opener.admin.run_on(connection, f"REASSIGN OWNED BY {login} TO {owner}")
        return result

    @contextmanager
    def _session(
        self, copy: Copy, history: list[str], *, limit: TimeLimit | None = None
    ) -> Iterator[PostgresSession]:
        opener = self._opener

        def on_sql(sql: str) -> None:
            history.append(sql)
            if opener.access.superuser:
                self._roles.claim(sql, copy.name)

        connection = opener.copies.connect(copy)
        session = PostgresSession(
            connection, opener.admin, limit or self._limit, self.without_generated_names, history
        )
        session.connection.on_sql = on_sql
        if self._keeps_copies:
            # After a crash the server can give a transaction's number out again.
            session.remembered = lambda question, ask: self._alike_in_every_copy((copy.epoch, question), ask)
        session.connection.use_real_name(self.name, opener.generated_names, history)
        try:
            yield session
        finally:
            session.close()
            leftovers.roll_back_prepared(opener.admin, copy.name)
            if leftovers.may_change_roles(history):
                leftovers.restore_owner(opener.admin, opener.postgres.owner_role)

    def _throw_away(self, copy: Copy) -> None:
        self._opener.readers.leave(copy)
        # A role cannot be dropped while any copy still grants it something.
        if self._roles.held:
            self._opener.copies.drop(copy.name)
        else:
            self._opener.copies.discard(copy.name)
        self._roles.release(copy.name)
