"""What makes two runs less alike than a comparison takes them to be."""

from collections.abc import Iterator, Sequence

from pytest_birdinteract.reports.caveats import accepted_errors_notice
from pytest_birdinteract.reports.comparison.baseline_file import EXPECTED_TO_DIFFER, BaselineFile
from pytest_birdinteract.reports.comparison.pairing import Comparison, run_names
from pytest_birdinteract.reports.item_results import is_sweep
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.runs.store.differences import (
    GRADING_RULES,
    RunDifference,
    differences,
    minor_differences,
)
from pytest_birdinteract.runs.store.log import RunLog


def warnings_of(comparison: Comparison) -> Iterator[str]:
    logs = comparison.baseline, comparison.candidate
    names = run_names(logs)
    yield from _differences(*logs, comparison.patience)
    for log, name, compared in zip(logs, names, zip(*comparison.patiences, strict=True), strict=True):
        yield from _unpaired_patiences(log, name, compared)
    before, after, shared = comparison.sizes
    if shared < max(before, after):
        yield (
            f"the runs plan different {summary_of(logs[0]).noun}s ({before:,} and {after:,}), "
            f"and only the {shared:,} that they share are compared"
        )
    for log, name, rest in zip(logs, names, ("are left out", "count as 0"), strict=True):
        yield from _of_one_run(log, name, rest)


def _of_one_run(log: RunLog, name: str, rest: str) -> Iterator[str]:
    summary = summary_of(log)
    if notice := summary.completion.notice:
        yield f"{name} is {log.why_unfinished}: {notice}, and the rest {rest}"
    if notice := accepted_errors_notice(summary.results):
        yield f"in {name}, {notice}"
    if log.manifest.subset and isinstance(log, BaselineFile):
        yield f"{name} is a subset, chosen by {', '.join(log.manifest.subset)}"
    elif notice := summary.subset_notice():
        yield f"{name} is a subset: {notice}"
    yield from (f"in {name}, {caveat}" for caveat in summary.score_caveats())


def _unpaired_patiences(log: RunLog, name: str, compared: Sequence[int]) -> Iterator[str]:
    rest = [str(each) for each in log.manifest.settings.patience if each not in compared]
    if rest and is_sweep(log.manifest):
        yield f"only {name} played patience {', '.join(rest)}, so that is not compared"


def _differences(baseline: RunLog, candidate: RunLog, patience: tuple[int, int]) -> Iterator[str]:
    first, second = baseline.manifest, candidate.manifest
    with_file = isinstance(baseline, BaselineFile) or isinstance(candidate, BaselineFile)
    revised = [each for each in minor_differences(first, second) if each.name == GRADING_RULES]
    for difference in (*differences(first, second), *revised):
        option = difference.name.split(" ")[0]
        if option == "patience":
            difference = RunDifference(option, *patience)
        if option in EXPECTED_TO_DIFFER or difference.first == difference.second:
            continue
        hashed = [difference.name in each.provenance.hashes for each in (first, second)]
        if with_file and any(hashed) and not all(hashed):
            continue
        if difference.name in ("grading", GRADING_RULES):
            regrade = (
                f", or run `birdi regrade {baseline.path} --grading {second.settings.grading} --out NEW`"
            )
            yield (
                f"the runs differ in {difference}, so one answer can pass in one and fail in the other. Play "
                f"the baseline again{'' if isinstance(baseline, BaselineFile) else regrade}"
            )
        elif option == "data" and "saved" in (first.provenance.user, second.provenance.user):
            # One hash covers the questions and the responses.
            yield "the runs differ in their saved responses, and may also differ in their questions"
        elif option == "data" and first.written_in_yaml and not any(i.hashes.gold for i in first.planned):
            yield (
                "the set has changed, and the baseline is too old to say which golds were edited, so such a "
                "task may be listed as unchanged. Play the baseline again"
            )
        elif not option.startswith("user"):
            yield f"the runs differ in {difference}"
        elif summary_of(baseline).tested_role != "user":
            yield f"the runs differ in their simulator ({difference})"
