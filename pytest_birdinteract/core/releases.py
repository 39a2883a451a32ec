"""Published facts about the official releases."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.task import Task

OfficialName = Literal["lite", "full", "mini"]

GOLD_ADDRESS = "bird.bench25@gmail.com"
OFFICIAL_POSTGRESQL = 14
TEST_DATA_TAG = "official_test_data"
"""The tag of a task in YAML that was made from an official one."""


@dataclass(frozen=True)
class Release:
    """A Hugging Face dataset. `revision` is the one that the e-mailed gold belongs to, if that is known."""

    name: str
    repo: str
    revision: str | None = None
    dialect: DialectName | None = None
    tasks: int | None = None
    management_tasks: int | None = None
    databases: frozenset[str] = frozenset()
    tables: int | None = None
    columns: int | None = None
    gold_subject: str | None = None
    dumps_url: str | None = None


_LITE_DATABASES = frozenset(
    {
        *("alien", "archeology", "credit", "cross_db", "crypto", "cybermarket", "disaster", "fake", "gaming"),
        *("insider", "mental", "museum", "news", "polar", "robot", "solar", "vaccine", "virtual"),
    }
)
_IN_FULL_AND_MINI = frozenset(
    {
        *("cold_chain_pharma_compliance", "exchange_traded_funds", "households", "hulushows", "planets_data"),
        *("labor_certification_applications", "organ_transplant", "reverse_logistics"),
    }
)
_IN_FULL_ONLY = frozenset(
    {
        *("archeology_scan", "cross_border", "crypto_exchange", "cybermarket_pattern", "disaster_relief"),
        *("fake_account", "insider_trading", "mental_health", "museum_artifact", "polar_equipment"),
        *("robot_fault_prediction", "solar_panel", "sports_events", "virtual_idol"),
    }
)

TASK_RELEASES: Mapping[OfficialName, Release] = {
    "lite": Release(
        "lite",
        "birdsql/bird-interact-lite",
        revision="f7881a9c2b9630cc4fc13b0c39279740b0a2fd87",
        dialect="postgresql",
        tasks=300,
        management_tasks=105,
        databases=_LITE_DATABASES,
        tables=175,
        columns=2286,
        gold_subject="[bird-interact-lite GT&Test Cases]",
        dumps_url="https://drive.google.com/file/d/1QIGQlRKbkqApAOrQXPqFJgUg8rQ7HRRZ/view",
    ),
    "full": Release(
        "full",
        "birdsql/bird-interact-full",
        revision="5d78b0722433c3821e1ebda5d8c39d24070049d7",
        dialect="postgresql",
        tasks=600,
        management_tasks=190,
        databases=_IN_FULL_AND_MINI | _IN_FULL_ONLY,
        tables=244,
        columns=2011,
        gold_subject="[bird-interact-full GT&Test Cases]",
        dumps_url="https://drive.google.com/file/d/1V9SFIWebi27JtaDUAScG1xE9ELbYcWLR/view",
    ),
    "mini": Release(
        "mini",
        "birdsql/mini-interact",
        dialect="sqlite",
        tasks=300,
        databases=_LITE_DATABASES | _IN_FULL_AND_MINI,
        gold_subject="[mini-interact GT&Test Cases]",
    ),
}
GUARD = Release("guard", "birdsql/usersim-guard-v1.5")
RELEASES: Mapping[str, Release] = {release.name: release for release in (*TASK_RELEASES.values(), GUARD)}


def release_with(databases: Iterable[str]) -> OfficialName | None:
    """The release whose tasks use exactly these databases."""
    names = frozenset(databases)
    return next((name for name, release in TASK_RELEASES.items() if release.databases == names), None)


def is_official_database(name: str) -> bool:
    return any(name in each.databases for each in TASK_RELEASES.values())


def is_test_data(task: Task) -> bool:
    """Whether it is a task of an official set or of LiveSQLBench, or was made from one."""
    return TEST_DATA_TAG in task.tags if task.written_in_yaml else is_official_database(task.database)


def is_official_postgresql(version: str) -> bool:
    return version.partition(".")[0] == str(OFFICIAL_POSTGRESQL)


def other_size(release: Release, tasks: int) -> str:
    return (
        f"The set has {tasks} tasks, and the published {release.name} has {release.tasks}, "
        "so scores are not comparable with those on that release."
    )


def how_to_get_gold(name: str | None) -> str:
    releases = [RELEASES[name]] if name else TASK_RELEASES.values()
    subjects = " or ".join(f'"{release.gold_subject}"' for release in releases)
    return f"e-mail {GOLD_ADDRESS} with the subject {subjects}, and the authors send it automatically"


def how_to_get_databases(release: Release) -> str:
    return (
        f"download the zip of dumps from {release.dumps_url} and pass it as --dumps ZIP, "
        "or start the official Docker image and pass its address as --db URL"
    )
