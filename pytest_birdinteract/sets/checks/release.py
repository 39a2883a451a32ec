"""Checks that a set with an official release's names also has that release's data.

What is pinned is compared by hash. The rest is compared with the published facts.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

from pytest_birdinteract.core.fingerprints import gold_fingerprint, public_fingerprints, rows_fingerprint
from pytest_birdinteract.core.manifest import DataCheck
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.releases import RELEASES, Release, other_size
from pytest_birdinteract.core.task import Task, TaskSet
from pytest_birdinteract.engines.interface import Catalog, Host, HostedTable, TaskDatabase
from pytest_birdinteract.engines.registry import connect, engine_of, read_catalog
from pytest_birdinteract.engines.survey import Unreadable, read_rows
from pytest_birdinteract.sets.checks.contents import unlike_its_documentation, uses_every_database
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sets.checks.pins import NO_PINS, PINS, DatabasePin
from pytest_birdinteract.sets.checks.release_gold import foreign_gold
from pytest_birdinteract.sql.tokens import quote_name

# In each of the 24 databases that were at hand, the largest table has over 800 rows.
_FEWEST_ROWS = 100
# Mini asks one request twice.
_REPEATED_SHARE = 0.01
_TEXT = "the text of the tasks and documentation"
# Only SQLite's databases are pinned. A type, a collation or an index can change a query's rows or order.
_DEFINITIONS = "SELECT sql FROM sqlite_master WHERE sql NOTNULL AND name NOT GLOB 'sqlite_*' ORDER BY sql"


def check_data(
    task_set: TaskSet, tasks: Sequence[Task], host: Host | None, catalog: Catalog | None = None
) -> DataCheck:
    """What a run of `tasks` records of an official set. A guard run, which runs no SQL, has no `host`."""
    assert task_set.official
    release = RELEASES[task_set.official]
    findings = list(unlike_files(task_set))
    unchecked = unverified(release) if host else ["the questions", _TEXT]
    if host:
        catalog = catalog or read_catalog(host.access)
        findings += [
            *unlike_rows(task_set, catalog, host),
            *unlike_its_documentation(task_set, tasks, catalog),
        ]
        if release.tables and not uses_every_database(task_set, tasks):
            unchecked.append("the number of tables and columns")
    texts = [finding.text for finding in findings]
    # Reports compare the size themselves.
    texts += [text for text in task_set.warnings if text != other_size(release, len(task_set.tasks))]
    return DataCheck(gold_fingerprint(task_set.tasks), tuple(map(_as_phrase, texts)), tuple(unchecked))


def unverified(release: Release) -> list[str]:
    """What no hash pins, besides the gold."""
    if release.name not in PINS:
        return [_TEXT, "the databases' rows"]
    unpinned = sorted(release.databases - PINS[release.name].databases.keys())
    return [f"the rows of {some_of(unpinned)}"] if unpinned else []


def _as_phrase(text: str) -> str:
    """The first sentence. The others give advice."""
    sentence = re.split(r"\.(?:\s|$)", text, maxsplit=1)[0]
    return sentence[:1].lower() + sentence[1:]


def unlike_files(task_set: TaskSet) -> Iterator[Finding]:
    """How the tasks, documentation and gold differ from the release's."""
    if not task_set.official:
        return
    release = RELEASES[task_set.official]
    if pins := PINS.get(release.name):
        tasks, documentation = public_fingerprints(task_set)
        same = {
            "The tasks differ": tasks == pins.tasks,
            "The documentation differs": documentation == pins.documentation,
        }
        texts = [f"{what} from the published {release.name}'s." for what in same if not same[what]]
    else:
        texts = list(_unlike_the_facts(task_set.tasks, release))
    yield from (Finding("warning", "release", text) for text in texts)
    yield from foreign_gold(task_set)


def _unlike_the_facts(tasks: tuple[Task, ...], release: Release) -> Iterator[str]:
    firsts: dict[tuple[str, ...], Task] = {}
    copies = [t.instance_id for t in tasks if firsts.setdefault(_request_of(t), t) is not t]
    if len(copies) > len(tasks) * _REPEATED_SHARE:
        yield f"Some tasks repeat another's request: {some_of(copies, 3)}."
    if odd := [task.instance_id for task in tasks if not _has_official_id(task)]:
        yield f"Some ids are not of the published form: {some_of(odd, 3)}."
    managing = sum(task.phases[0].category == "Management" for task in tasks)
    if len(tasks) == release.tasks and managing != release.management_tasks:
        published = f"the published {release.name} has {release.management_tasks}"
        yield f"There are {managing} Management tasks, where {published}."
    having = {
        "follow-up": sum(len(task.phases) > 1 for task in tasks),
        "labelled ambiguity": sum(task.ambiguity_count > 0 for task in tasks),
        # In Mini, 266 tasks of the 300 hide knowledge, and 298 requests have a term of their labels.
        "hidden knowledge": sum(bool(task.hidden_knowledge) for task in tasks),
        "ambiguous request that fits their labels": sum(map(_is_ambiguous, tasks)),
    }
    if lacking := [part for part, number in having.items() if 2 * number < len(tasks)]:
        yield f"Most tasks have no {' and no '.join(lacking)}."


def _is_ambiguous(task: Task) -> bool:
    request = task.phases[0].request
    has_term = any(each.term.lower() in request.lower() for each in task.ambiguities)
    return has_term and request != task.clear_request


def _request_of(task: Task) -> tuple[str, ...]:
    return (task.database, *task.phases[0].request.lower().split())


def _has_official_id(task: Task) -> bool:
    return bool(re.fullmatch(rf"{re.escape(task.database)}(?:_M)?_\d+", task.instance_id, re.I))


def unlike_rows(task_set: TaskSet, catalog: Catalog, host: Host) -> Iterator[Finding]:
    """How the rows of the hosted databases differ from the release's."""
    if not task_set.official:
        return
    pins: Mapping[str, DatabasePin] = PINS.get(task_set.official, NO_PINS).databases
    changed, small = [], []
    with closing(connect(host.access)) as opener:
        for name, tables in catalog.items():
            pin = pins.get(name)
            if pin and host.hashes.get(name, "").startswith(pin.file):
                continue
            with closing(opener.open(name)) as database:
                if pin and rows_of(database) != pin.rows:
                    changed.append(name)
                elif not pin and not any(_is_large(database, table) for table in tables):
                    small.append(name)
    if changed:
        text = f"Some databases differ from the published {task_set.official}'s: {some_of(changed, 3)}."
        yield Finding("warning", "release", f"{text} Get a new copy.")
    if small:
        text = f"Some databases are too small to be the published ones: {some_of(small, 3)}."
        yield Finding("warning", "release", f"{text} None of their tables has {_FEWEST_ROWS} rows.")


def rows_of(database: TaskDatabase) -> str | None:
    """The hash of a database's definitions and rows, which two files can share though their bytes differ."""
    try:
        with database.fresh_copy() as session:
            survey = engine_of(database).survey(session)
            definitions = read_rows(session, _DEFINITIONS)
    except Unreadable:
        return None
    digests = {name: relation.digest for name, relation in survey.relations.items()}
    return rows_fingerprint(digests | {"": "\n".join(sql for (sql,) in definitions)})


def _is_large(database: TaskDatabase, table: HostedTable) -> bool:
    name = ".".join(quote_name(part) for part in (table.schema, table.name) if part)
    sqls = [f"SELECT 1 FROM {name} LIMIT 1 OFFSET {_FEWEST_ROWS - 1}"]
    if (result := database.read(sqls)) is None:
        with database.fresh_copy() as session:
            result = session.run(sqls)
    return bool(result.rows)
