"""The process that owns the run: it starts it, ends it, and says how it went."""

import signal
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import pytest

from pytest_birdinteract.core.collector import collector_paused
from pytest_birdinteract.core.errors import BirdiError
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.entry.plugin.against import BaselineGate
from pytest_birdinteract.entry.plugin.collection import pasted_item_ids
from pytest_birdinteract.entry.plugin.command_line import resume_command
from pytest_birdinteract.entry.plugin.distributing import XdistPlugin
from pytest_birdinteract.entry.plugin.live import LiveStatus, say
from pytest_birdinteract.entry.plugin.other_options import refuse_unfit_options, show_warnings_as_warnings
from pytest_birdinteract.entry.plugin.settings import read_settings
from pytest_birdinteract.entry.plugin.worker import play_here
from pytest_birdinteract.models.library import start_import
from pytest_birdinteract.reports.concluding import write_report
from pytest_birdinteract.reports.formats.terminal import summary_lines
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.text import for_a_log, one_line
from pytest_birdinteract.runs.run import Caller, Run
from pytest_birdinteract.runs.store.log import RunLog, read_run
from pytest_birdinteract.runs.store.writer import PlannedWriter


def configure_controller(config: pytest.Config) -> None:
    refuse_unfit_options(config)
    with _as_pytest_usage_error():
        run = Run(read_settings(config), Caller("--birdi-"), PlannedWriter)
        config.add_cleanup(run.close)
        against = BaselineGate(run.settings.against, run) if run.settings.against else None
    # litellm warns from other threads as pytest swaps the filters, and some of the warnings quote replies.
    config.addinivalue_line("filterwarnings", "ignore::UserWarning:pydantic")
    config.pluginmanager.register(ControllerPlugin(config, run, against), "birdi-controller")


class ControllerPlugin:
    """The plugin that starts the run, shows its header and summary, and applies its gate."""

    def __init__(self, config: pytest.Config, run: Run, against: BaselineGate | None) -> None:
        self._config = config
        self._run = run
        self._against = against
        self._resume_command = resume_command(config.invocation_params.args, run.path)
        self._closing_lines: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """Only now is it known whether xdist distributes the run."""
        config, run = self._config, self._run
        listing = run.listing()
        pasted = pasted_item_ids(config.args, listing)
        if config.pluginmanager.has_plugin("dsession"):
            config.pluginmanager.register(XdistPlugin(config, run, pasted, self._start), "birdi-xdist")
        else:
            play_here(config, run, listing, pasted)
        # pytest writes its reports after Ctrl-C, but not after SIGTERM, which is how CI cancels a job.
        config.add_cleanup(_handle_signals(signal.default_int_handler, signal.SIGTERM).close)

    def pytest_report_header(self) -> list[str]:
        run, settings = self._run, self._run.settings
        header = [f"birdi: {run.plan.name}, {run.kind.describe_items(run.plan)}"]
        for role, spec in run.players.models.items():
            source = "--birdi-model" if "agent" in settings.models else "--birdi-user-model"
            header.append(
                f"birdi: {role} model {spec.name}" + (f" (defaults to {source})" if spec.defaulted else "")
            )
        return header

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        show_warnings_as_warnings()
        self._preload_models()
        if session.items and self._plays and not session.testsfailed:
            self._start(1)
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # A second Ctrl-C must not cost the report, or leave a server running.
        with _handle_signals(lambda *_: None, signal.SIGINT, signal.SIGTERM):
            try:
                if self._run.started:
                    self._conclude(session)
            except BirdiError as error:
                self._closing_lines.append(str(error))
                session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
            finally:
                self._run.close()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._closing_lines:
            terminalreporter.section("BIRD-Interact")
            for line in self._closing_lines:
                terminalreporter.line(for_a_log(line))

    @property
    def _plays(self) -> bool:
        listings = ("collectonly", "setupplan", "showfixtures", "show_fixtures_per_test")
        return not any(self._config.getoption(name, False) for name in listings)

    def _preload_models(self) -> None:
        """Not before collection ends: pytest then resets the warning filters that litellm's import sets."""
        run = self._run
        if self._plays and not run.settings.cache and run.players.models:
            start_import()

    def _start(self, workers: int) -> None:
        run = self._run
        if run.started or not run.selection.planned or not self._plays:
            return
        reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        tell = partial(say, reporter)
        with _as_pytest_usage_error():
            if self._against:
                self._against.require_fit()
            run.start(workers=workers, progress=lambda text: tell(f"birdi: {text}"))
        tell(f"birdi: {run.kind.describe_players(run.players)}; the run is kept in {run.path}")
        if scored := sum(record.status != "error" for record in run.records.values()):
            tell(f"birdi: resuming; {scored} of {len(run.manifest.planned)} are already scored")
        for warning in run.manifest.warnings:
            tell(f"birdi: warning: {warning}")
        if reporter:
            self._config.pluginmanager.register(LiveStatus(run, reporter), "birdi-live")

    @collector_paused()
    def _conclude(self, session: pytest.Session) -> None:
        run, settings = self._run, self._run.settings
        log = read_run(run.path)
        self._closing_lines += [*summary_lines(log), f"Run folder: {run.path}"]
        if not summary_of(log).completion.complete and not log.needs_a_new_run:
            self._closing_lines += ["To play what is missing or errored:", f"  {self._resume_command}"]
        if run.returned_errors and not settings.accept_errors:
            self._closing_lines.append(
                f"The same ERROR came back for {some_of(run.returned_errors, 3)}. "
                "If it cannot be mended, add --birdi-accept-errors to score it 0."
            )
        try:
            self._apply_gates(session, log)
        finally:
            write_report(log, settings.report)

    def _apply_gates(self, session: pytest.Session, log: RunLog) -> None:
        settings = self._run.settings
        if settings.fail_under is None and not settings.guard_gate and not self._against:
            return
        failures = summary_of(log).gate_failures(settings)
        if self._against:
            lines, lost = self._against.judge(log)
            self._closing_lines += ["", *lines]
            failures = list(dict.fromkeys([*failures, *lost]))
        self._closing_lines += [f"Gate failed: {one_line(each)}" for each in failures] or ["Gate passed."]
        if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED if failures else pytest.ExitCode.OK


@contextmanager
def _as_pytest_usage_error() -> Iterator[None]:
    try:
        yield
    except BirdiError as error:
        raise pytest.UsageError(for_a_log(str(error))) from None


def _handle_signals(handler: Callable[..., object], *numbers: int) -> ExitStack:
    """Closing the result restores the handlers from before. Only the main thread can set any."""
    restoring = ExitStack()
    for number in numbers if threading.current_thread() is threading.main_thread() else ():
        restoring.callback(signal.signal, number, signal.signal(number, handler))
    return restoring
