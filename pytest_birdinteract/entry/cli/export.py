"""`birdi export`: a run as the leaderboard file, as the ADK's result JSON, or as conversations."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.reports.caveats import accepted_errors_notice
from pytest_birdinteract.reports.formats.chat_export import chat_line
from pytest_birdinteract.reports.formats.export import adk_result, final_sql, leaderboard_file
from pytest_birdinteract.reports.item_results import ItemResult, completion_of, results_at
from pytest_birdinteract.reports.output import write_chosen_file
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.text import one_line
from pytest_birdinteract.runs.store.log import PRIVATE_FOLDER, WITHHELD, RunLog
from pytest_birdinteract.runs.store.writer import read_with_lock_state

_FORMATS = {"leaderboard": leaderboard_file, "adk": adk_result}
_TEST_DATA = "the official sets are test data: a model trained on their tasks has no valid score on them"
_GAMEABLE = "official grading passes some wrong SQL, so prefer strict grading for training data"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a run's folder")
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="the file to write")
    parser.add_argument(
        "--format",
        choices=[*_FORMATS, "chat"],
        default="leaderboard",
        help="the leaderboard file (default), the ADK's, or conversations for fine-tuning",
    )
    parser.add_argument(
        "--min-reward", metavar="R", type=float, help="for chat: only episodes that earned this, from 0 to 1"
    )
    parser.add_argument("--force", action="store_true", help="go on with an incomplete run or a subset")
    parser.add_argument("--repeat", metavar="N", type=int, help="which repeat to export, counting from 0")
    parser.add_argument("--patience", metavar="N", type=int, help="which patience of a sweep to export")
    parser.add_argument(
        "--show-gold", action="store_true", help="also export withheld submissions, which may be the gold"
    )


def run(args: argparse.Namespace) -> int:
    log = read_with_lock_state(args.run, with_gold=args.show_gold)
    summary = summary_of(log)
    if log.manifest.kind == "guard":
        raise UsageError(f"{log.path} is a guard run, which has no SQL to export. Use `birdi report`.")
    if args.format == "chat":
        return _export_chats(log, args)
    if args.min_reward is not None:
        raise UsageError("--min-reward is for --format chat. A file of scores holds every task.")
    patience = _chosen("patience", args.patience, log.manifest.settings.patience)
    repeat = _chosen("repeat", args.repeat, range(log.manifest.settings.repeats))
    results = [result for result in results_at(log, patience) if result.item.repeat == repeat]
    if not results:
        raise UsageError(f"{log.path} has no such tasks to export. If it is a shard, merge the shards first.")
    gaps = _gaps(log, results)
    if gaps and not args.force:
        advice = log.how_to_finish if log.locked else "Finish the whole set"
        raise UsageError(f"{log.path} is {' and '.join(gaps)}. {advice}, or add --force to go on.")
    _check_gold(log, results, args.show_gold)
    warnings = [f"the run is {gap}" for gap in gaps]
    reasons = summary.unusual_settings(patience)
    warnings += [f"not standard: {reason}" for reason in reasons]
    if blank := [result.item.instance_id for result in results if _passed_with_no_sql(result)]:
        warnings.append(
            f"{some_of(blank)} passed with blank SQL or rows, which this file cannot tell from no prediction"
        )
    for warning in warnings:
        print(f"birdi export: warning: {one_line(warning)}.", file=sys.stderr)
    write_chosen_file(args.out, _FORMATS[args.format](results, log.manifest), [log])
    is_part = summary.subset_notice() or not completion_of(results).complete
    verdict = summary.comparability(["see the warnings above"] if is_part or reasons else [])
    print(f"birdi export: {verdict}", file=sys.stderr)
    return 0


def _export_chats(log: RunLog, args: argparse.Namespace) -> int:
    """Training data need not be a whole run, so every scored episode counts, of any repeat."""
    least = args.min_reward or 0
    if not 0 <= least <= 1:
        raise UsageError(f"--min-reward={least:g} is no reward. Give a number from 0 to 1.")
    patiences = log.manifest.settings.patience
    if args.patience is not None:
        patiences = (_chosen("patience", args.patience, patiences),)
    if args.repeat is not None:
        _chosen("repeat", args.repeat, range(log.manifest.settings.repeats))
    played = [result for patience in patiences for result in results_at(log, patience)]
    scored = [
        result
        for result in played
        if result.record and result.record.error is None and args.repeat in (None, result.item.repeat)
    ]
    if log.manifest.provenance.agent == "oracle":
        _check_gold(log, scored, args.show_gold)
    made = (chat_line(r.item, r.record, log.manifest) for r in scored if r.record and r.reward >= least)
    lines = list(filter(None, made))
    whole = [line for line in lines if WITHHELD not in line]
    write_chosen_file(args.out, "".join(whole), [log])
    notes = [f"wrote {len(whole):,} of {len(scored):,} scored episodes", _TEST_DATA]
    if len(whole) < len(lines):
        notes.append(f"left out {len(lines) - len(whole):,} that hold gold, which --show-gold would write")
    if log.manifest.settings.grading == "official":
        notes.append(_GAMEABLE)
    for note in notes:
        print(f"birdi export: {note}.", file=sys.stderr)
    return 0


def _chosen(option: str, given: int | None, values: Sequence[int]) -> int:
    if given is None and len(values) == 1:
        return values[0]
    if given is None or given not in values:
        choices = ", ".join(map(str, values))
        raise UsageError(f"The file holds one episode a task. Choose --{option} from this run's: {choices}.")
    return given


def _gaps(log: RunLog, results: Sequence[ItemResult]) -> list[str]:
    notices = {
        log.why_unfinished: completion_of(results).notice,
        "a lower bound": accepted_errors_notice(results),
        "a subset": summary_of(log).subset_notice(),
    }
    return [f"{gap}: {notice}" for gap, notice in notices.items() if notice]


def _passed_with_no_sql(result: ItemResult) -> bool:
    accepted = (phase.attempts[-1] for phase in result.scored_phases if phase.passed)
    return any(each.declined is None and not "".join(each.sql).strip() for each in accepted)


def _check_gold(log: RunLog, results: Sequence[ItemResult], show_gold: bool) -> None:
    withheld = any(
        WITHHELD in final_sql(result, phase)
        for result in results
        for phase in range(1, result.item.phase_count + 1)
    )
    oracle = log.manifest.provenance.agent == "oracle"
    whose = "The oracle's submissions" if oracle else "Submissions that are the gold or follow a leak"
    if not show_gold and (withheld or oracle):
        raise UsageError(
            f"{whose} must not be published. Add --show-gold to write them, and keep the file private."
        )
    if withheld:
        raise UsageError(
            f"{whose} are kept in {log.path / PRIVATE_FOLDER}, and this copy of the run "
            "lacks them. Export from the original folder."
        )
