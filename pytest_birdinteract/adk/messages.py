"""The bodies of requests. A field that is not named here is never read."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from pytest_birdinteract.values.settings import Mode

Service = Literal["agent", "user", "database"]
SERVICES: tuple[Service, ...] = ("agent", "user", "database")
"""In the order of their ports."""

ModeName = Literal["a-interact", "c-interact"]
MODES: dict[ModeName | None, Mode] = {"a-interact": "a", "c-interact": "c"}


class Refusal(Exception):
    """Becomes a reply with this HTTP status."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class ForTask(Struct):
    task_id: Annotated[str, Meta(min_length=1, max_length=200)]


class TaskData(Struct):
    """The rest of a task record holds SQL and Python, which must come from the local set."""

    mode: ModeName | None = field(default=None, name="_interact_mode")


class InitTask(ForTask):
    task_data: TaskData


class Sql(ForTask):
    sql: str


class Submit(ForTask):
    sql: str | list[str]


class Column(ForTask):
    table_name: str
    column_name: str


class Knowledge(ForTask):
    knowledge_name: str | None = None


class Ask(ForTask):
    question: str


class InitSession(ForTask):
    mode: ModeName | None = None
    state: dict[str, Any] | None = None
    reset: bool = True


class RunSession(ForTask):
    message: str
    mode: ModeName | None = None
