"""What an engine provides. Its folder's `__init__.py` has an instance called `ENGINE`.

Every run imports that file and `dialect.py` of every engine. So both import their driver, and all else that
is slow to import, inside the methods that need it.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import DatabaseError, UsageError
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Database, TaskSet
from pytest_birdinteract.engines.host_request import HostRequest, ShowProgress
from pytest_birdinteract.engines.interface import Access, Catalog, Host, Opener, SqlSession, TaskDatabase

if TYPE_CHECKING:
    from pytest_birdinteract.engines.parts import Part
    from pytest_birdinteract.engines.snapshot import Source
    from pytest_birdinteract.engines.survey import Survey
    from pytest_birdinteract.engines.workspace import Workspace

Feature = Literal["changes", "clock", "recheck"]

_FEATURES: Mapping[Feature, str] = {
    "changes": "Management tasks and set-up SQL",
    "clock": "a pinned clock",
    "recheck": "the recheck",
}

T = TypeVar("T")


class Engine(ABC):
    """One kind of database. Its methods raise `UsageError` for what the user can put right."""

    name: str
    """A set that names only a dialect gets the engine of the same name."""
    title: str
    yaml_keys: tuple[str, ...] = ()
    """Those of `file`, `sql`, `load` and `timezone` that its databases may have."""
    default_for: tuple[str, ...] = ()
    """The keys that mean this engine when neither a dialect nor a file's type says otherwise."""
    own_keys: Mapping[str, Mapping[str, Any]] = MappingProxyType({})
    """More YAML keys, each with its JSON Schema. They select this engine, and become `Database.options`."""
    file_header = b""
    """A pattern that the start of its files matches."""
    file_suffixes: tuple[str, ...] = ()
    journals: tuple[str, ...] = ()
    """The endings that, added to a file's name, name the files that may hold a part of its database."""
    journal_indexes: tuple[str, ...] = ()
    """Like `journals`, for the files that it can make again. A copy needs none."""
    url_schemes: tuple[str, ...] = ()
    """Without a driver's name. `*` takes every URL that no other engine knows."""
    source_forms: str
    """What `birdi init --db` takes for it, as in "a SQLite file"."""
    has_server = False
    """Whether a run needs a server: a private one, or the one that `--birdi-db` names."""
    reads_in_place = False
    """Whether it reads the user's own database, and not a copy. It then takes only queries, shows sample rows
    only if the set asks, and serves `birdi init --live`."""
    one_core_a_query = False
    """Whether a query never uses a second core, which a gold may then take while the submission runs."""
    lacks: Mapping[Feature, str] = MappingProxyType({})
    """What it cannot do, each with a sentence that says why. A run that needs one of these is refused."""

    @abstractmethod
    def host(self, request: HostRequest) -> Host:
        """Make the databases ready. If one is unusable, nothing is left behind."""

    @abstractmethod
    def connect(self, access: Access) -> Opener:
        """Called once in each worker. It opens no connection yet."""

    @abstractmethod
    def read_catalog(self, access: Access) -> Catalog:
        """List the hosted tables, without making a copy."""

    @abstractmethod
    def open_source(self, db: str) -> "Source":
        """The database that `birdi init --db` names: a URL or a path."""

    def survey(self, session: SqlSession) -> "Survey":
        """Undo the session's settings, which change how values read, and survey its database.

        Raises `Unreadable`. An engine that lacks `changes` need not have it.
        """
        raise self.refusal("changes")

    def parts(self, session: SqlSession, survey: "Survey") -> Iterable["Part"]:
        """The schema of the session just surveyed. By default, definitions must match word for word."""
        from pytest_birdinteract.engines.parts import as_part

        return map(as_part, survey.definitions)

    def workspace(self, session: SqlSession, seconds: float) -> "Workspace":
        """An engine that lacks `recheck` need not have it."""
        raise self.refusal("recheck")

    @contextmanager
    def workspace_for(
        self, database: TaskDatabase, sqls: Sequence[str], seconds: float
    ) -> Iterator["Workspace"]:
        """A workspace on a copy of the database's state, in which these SQL strings will be tried."""
        with database.fresh_copy() as session:
            yield self.workspace(session, seconds)

    def remembered(self, database: TaskDatabase, question: Hashable, ask: Callable[[], T]) -> T:
        """An answer that depends only on the starting state. An engine may keep it for other episodes."""
        return ask()

    def holding_still(self, database: TaskDatabase) -> AbstractContextManager[bool]:
        """Surrounds a grade. It gives whether all the SQL inside sees the same data."""
        return nullcontext(True)

    def as_of_now(self, database: TaskDatabase, read: Callable[[TaskDatabase], T]) -> Callable[[], T]:
        """Begins `read` on the data as it is now. Returns a function that waits for what it gives."""
        result = read(database)
        return lambda: result

    def secret_variables(self, database: TaskDatabase) -> Sequence[str]:
        """The environment variables that lead to the run's databases. An agent's program gets none."""
        return ()

    def dialect_of(self, options: Mapping[str, Any], stated: DialectName) -> DialectName:
        """A database's dialect, from its `own_keys` and its YAML `dialect`, which may be empty."""
        return self.name

    def knows_header(self, header: bytes) -> bool:
        return bool(self.file_header and re.match(self.file_header, header, re.DOTALL))

    def knows_address(self, db: str) -> bool:
        """Whether text that is neither a URL nor a file names one of its databases."""
        return False

    def dump_seems_cut_off(self, path: Path) -> bool:
        """Whether a dump lacks the last lines that the program which wrote it always adds."""
        return False

    def require_programs(self, task_set: TaskSet, settings: Settings) -> None:
        """Check that this machine has the packages and programs that hosting needs."""
        return

    def require_connections(self, access: Access, workers: int) -> None:
        """Check that so many workers can connect at once."""
        return

    def load_into_server(self, url: str, databases: Sequence[Database], progress: ShowProgress) -> list[str]:
        """Load the databases that the user's server lacks, and return warnings."""
        return []

    def fault_behind(self, error: BaseException) -> DatabaseError | None:
        """Our fault, if the user's own code met this error because of a limit that the engine set."""
        return None

    def require(self, feature: Feature) -> None:
        if feature in self.lacks:
            raise self.refusal(feature)

    def refusal(self, feature: Feature) -> UsageError:
        reason = self.lacks.get(feature, "")
        return UsageError(f"A {self.title} database cannot have {_FEATURES[feature]}. {reason}".rstrip())
