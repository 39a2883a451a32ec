"""`birdi init DIR --db URL|FILE`: makes a YAML set that runs."""

import argparse
import re
import shlex
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.entry.cli.arguments import settings_from, show_progress
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sets.checks.validate import validate
from pytest_birdinteract.sets.init.making import NewSet, make_set
from pytest_birdinteract.sets.loading import path_for_set

_MOST_WARNINGS = 10
_ROWS_ARE_SENT = (
    "The schema text shows the first rows of each table, and those sample rows go to the model's provider. "
    "To keep them out, write `sample_rows: false` in tasks.yaml, or pass --no-sample-rows."
)
_RESULTS_ARE_SENT = (
    "The schema text has no sample rows. Rows that an agent's own queries return still go to its model's "
    "provider."
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder for the new set")
    parser.add_argument(
        "--db",
        dest="source",
        metavar="URL|FILE",
        required=True,
        help="a database's file, or its URL with a login that need only read",
    )
    parser.add_argument(
        "--questions",
        metavar="FILE|DIR",
        action="append",
        default=[],
        help="CSV, TSV, JSON Lines, or a folder of .sql files; repeatable. Default: one sample task",
    )
    parser.add_argument(
        "--exclude-table",
        metavar="TABLE",
        action="append",
        default=[],
        help="leave a table out of the copy: NAME, SCHEMA.NAME, or a pattern with *; repeatable",
    )
    parser.add_argument(
        "--no-sample-rows",
        action="store_true",
        help="keep the tables' first rows out of the schema text, which goes to the model's provider",
    )


def run(args: argparse.Namespace) -> int:
    if "://" in args.folder:
        raise UsageError("DIR is the folder for the new set. Give the URL to --db.")
    made = make_set(
        Path(args.folder).expanduser(),
        args.source,
        [Path(path).expanduser() for path in args.questions],
        args.exclude_table,
        show_progress,
        sample_rows=not args.no_sample_rows,
    )
    tasks = counted(len(made.questions), "task") if made.questions else "one sample task"
    print(f"Wrote {', and '.join(map(str, made.files))} with {tasks}.", *made.notes, sep="\n")
    print(_RESULTS_ARE_SENT if args.no_sample_rows else _ROWS_ARE_SENT, flush=True)
    return _check(made, args)


def _check(made: NewSet, args: argparse.Namespace) -> int:
    found = validate(settings_from(args, set=str(made.path.absolute())), show_progress)
    path = shlex.quote(path_for_set(made.path))
    for warning in found.warnings[:_MOST_WARNINGS]:
        print(f"warning: {_with_its_row(warning, made)}")
    if (more := len(found.warnings) - _MOST_WARNINGS) > 0:
        print(f"For {counted(more, 'more warning')}: birdi validate {path}")
    if found.problems:
        print(*(_with_its_row(problem, made) for problem in found.problems), sep="\n")
        print(
            f"Problems: {len(found.problems)}. Correct them in the set, and then run: birdi validate {path}"
        )
        return 1
    print(f"No problems. {found.checked}.\nNext: pytest --birdi-set={path} --birdi-agent=oracle")
    return 0


def _with_its_row(finding: Finding, made: NewSet) -> str:
    position = re.match(r"tasks\[(\d+)\]", finding.place.field) if finding.place else None
    if not (position and made.questions):
        return str(finding)
    place = made.questions[int(position[1])].place
    return f"{finding} (From {', '.join(filter(None, [str(place.path), place.field]))}.)"
