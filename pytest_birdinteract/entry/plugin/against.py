"""`--birdi-against`: the gate that holds a run against an earlier one."""

from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import write_output
from pytest_birdinteract.reports.comparison.gates import losses, require_fit_baseline
from pytest_birdinteract.reports.comparison.pairing import compare, read_compared_run
from pytest_birdinteract.reports.comparison.views import comparison_lines, comparison_markdown
from pytest_birdinteract.runs.run import Run
from pytest_birdinteract.runs.store.log import AGAINST_FILE, RunLog


class BaselineGate:
    """The gate on lost tasks. It reads the baseline at once, so that a bad one costs no model call."""

    def __init__(self, path: Path, run: Run) -> None:
        self._run = run
        try:
            self._baseline = read_compared_run(path)
        except UsageError as error:
            raise UsageError(f"--birdi-against: {error}") from None
        if self._baseline.path.resolve() == run.path.resolve():
            raise UsageError(
                f"--birdi-against: {path} is this very run, which can lose nothing to itself. "
                "Name an earlier one."
            )
        if self._baseline.manifest.kind != run.kind.name:
            raise UsageError(
                f"--birdi-against: of {path} and this run only one is a guard run. Name a run of this kind."
            )

    def require_fit(self) -> None:
        """Raises `UsageError` unless the baseline can judge the items that were selected."""
        items, selection = self._run.plan.items, self._run.selection
        ids = (*selection.planned, *selection.other_shards)
        require_fit_baseline(self._baseline, (items[each] for each in ids))

    def judge(self, log: RunLog) -> tuple[list[str], list[str]]:
        """Write the comparison into the run's folder. Returns its lines, and why the gate fails."""
        comparison = compare(self._baseline, log)
        file = log.path / AGAINST_FILE
        write_output(file, comparison_markdown([comparison], gated=True))
        return [*comparison_lines([comparison], gated=True), "", f"As Markdown: {file}"], losses(comparison)
