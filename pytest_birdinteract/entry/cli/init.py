"""`birdi init DIR --db URL|FILE|FOLDER`: makes a YAML set that runs."""

import argparse
import codecs
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.entry.cli.arguments import settings_from, show_progress
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sets.checks.validate import Validation, validate
from pytest_birdinteract.sets.init.leaving_out import leave_out_faulty_tasks, with_their_rows
from pytest_birdinteract.sets.init.making import InitOptions, NewSet, make_set
from pytest_birdinteract.sets.init.refreshing import refresh_set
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
        metavar="URL|FILE|FOLDER",
        required=True,
        help="a database's file, a folder of such files, or a URL with a login that need only read",
    )
    parser.add_argument(
        "--live",
        action="store_true",
        help="read the database where it is, with no copy. It is implied for a server other than PostgreSQL",
    )
    parser.add_argument(
        "--refresh",
        action="store_true",
        help="give the set in DIR a new copy, keep its tasks, and name the golds whose results changed",
    )
    parser.add_argument(
        "--questions",
        metavar="FILE|DIR",
        action="append",
        default=[],
        help="a workbook, CSV, TSV, JSON, or a folder of .sql files; repeatable. Default: one sample task",
    )
    parser.add_argument(
        "--encoding",
        metavar="NAME",
        type=_codec,
        help="the encoding of the questions' text files, such as cp1251. Default: detected",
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


def _codec(name: str) -> str:
    try:
        "a".encode(name)  # Unlike a look-up, this also refuses codecs that are not for text.
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(
            f"{name!r} is not an encoding. Give one such as cp1252 or gbk."
        ) from None
    return codecs.lookup(name).name.removesuffix("-sig")


def run(args: argparse.Namespace) -> int:
    if "://" in args.folder:
        raise UsageError("DIR is the folder for the new set. Give the URL to --db.")
    options = InitOptions(
        Path(args.folder).expanduser(),
        args.source,
        [Path(path).expanduser() for path in args.questions],
        args.exclude_table,
        sample_rows=not args.no_sample_rows,
        encoding=args.encoding,
        live=args.live,
        settings=settings_from(args, set=str(Path(args.folder).expanduser().absolute())),
    )
    if args.refresh:
        return _refresh(options)
    made = make_set(options, show_progress)
    print(_what_was_written(made, options), *made.notes, sep="\n")
    print(_ROWS_ARE_SENT if made.sample_rows else _RESULTS_ARE_SENT, flush=True)
    return _check(made, options)


def _what_was_written(made: NewSet, options: InitOptions) -> str:
    count = sum(map(len, made.questions.values()))
    tasks = counted(count, "task") if count else "one sample task"
    if options.has_many_databases:
        databases = counted(len(made.files), "database")
        return f"Wrote {databases} in {made.path} with {tasks}{'' if count else ' each'}."
    return f"Wrote {', and '.join(map(str, made.files))} with {tasks}."


def _refresh(options: InitOptions) -> int:
    if options.live:
        raise UsageError("A database that is read where it is has no copy to refresh. Leave out --live.")
    done = refresh_set(options, show_progress)
    unread = ", and --questions was not read" if options.question_paths else ""
    print(
        f"Refreshed {some_of(map(str, done.files))}. The tasks are as they were{unread}.",
        *done.notes,
        sep="\n",
    )
    for heading, tasks in (
        ("Golds whose results changed", done.changed),
        ("Golds that no longer run", done.broken),
    ):
        if tasks:
            print(f"{heading}: {', '.join(dict.fromkeys(tasks))}.")
    return _report(validate(options.settings, show_progress), done.findings, options.folder)


def _check(made: NewSet, options: InitOptions) -> int:
    settings = replace(options.settings, set=str(made.path.absolute()))
    found = with_their_rows(validate(settings, show_progress), made)
    if options.has_many_databases:
        found, left_out = leave_out_faulty_tasks(found, made)
        if left_out:
            print(f"Left out {counted(len(left_out), 'task')}. Each is now a comment in its task file:")
            print(*(f"  {line}" for line in left_out[:_MOST_WARNINGS]), sep="\n")
    return _report(found, made.findings, made.path)


def _report(found: Validation, differences: Sequence[Finding], folder: Path) -> int:
    path = shlex.quote(path_for_set(folder))
    for each in differences:
        print(each if each.level == "problem" else f"warning: {each}")
    for warning in found.warnings[:_MOST_WARNINGS]:
        print(f"warning: {warning}")
    if (more := len(found.warnings) - _MOST_WARNINGS) > 0:
        print(f"For {counted(more, 'more warning')}: birdi validate {path}")
    if found.problems:
        print(*found.problems, sep="\n")
        print(
            f"Problems: {len(found.problems)}. Correct them in the set, and then run: birdi validate {path}"
        )
    if differing := sum(each.level == "problem" for each in differences):
        print(
            f"Problems with the copy: {differing}. Agents would be graded on other data than the source's. "
            "Remove those tasks, or mend the cause and pass --refresh."
        )
    if found.problems or differing:
        return 1
    print(f"No problems. {found.checked}.\nNext: pytest --birdi-set={path} --birdi-agent=oracle")
    return 0
