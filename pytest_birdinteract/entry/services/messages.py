"""The bodies of requests. A field that is not named here is never read."""

from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, field

from pytest_birdinteract.core.settings import Mode

Service = Literal["agent", "user", "database"]
SERVICES: tuple[Service, ...] = ("agent", "user", "database")
"""In the order of their ports."""

ModeName = Literal["a-interact", "c-interact"]
MODES: dict[ModeName | None, Mode] = {"a-interact": "a", "c-interact": "c"}


class Refusal(Exception):
    """A request that is refused. It becomes a reply with this HTTP status."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class PlayKey(NamedTuple):
    """The key of an open episode."""

    task_id: str
    episode_id: str | None


class ForTask(Struct, kw_only=True):
    """A request about one task. A client that plays it several times at once gives each an `episode_id`."""

    task_id: Annotated[str, Meta(min_length=1, max_length=200)]
    episode_id: Annotated[str, Meta(min_length=1, max_length=200)] | None = None

    @property
    def key(self) -> PlayKey:
        return PlayKey(self.task_id, self.episode_id)


class TaskData(Struct):
    """The one field that is read of a client's task record. Its SQL and Python come from the local set."""

    mode: ModeName | None = field(default=None, name="_interact_mode")


class InitTask(ForTask):
    """The body of `/init_task`."""

    task_data: TaskData


class Sql(ForTask):
    """The body of `/execute`."""

    sql: str


class Submit(ForTask):
    """The body of `/submit`."""

    sql: str | list[str]


class ColumnBody(ForTask):
    """The body of `/column_meaning`."""

    table_name: str
    column_name: str


class KnowledgeBody(ForTask):
    """The body of `/knowledge`."""

    knowledge_name: str | None = None


class Ask(ForTask):
    """The body of `/ask`."""

    question: str


class InitSession(ForTask):
    """The body of `/init_session`."""

    mode: ModeName | None = None
    state: dict[str, Any] | None = None
    reset: bool = True


class RunSession(ForTask):
    """The body of `/run_session`."""

    message: str
    mode: ModeName | None = None
