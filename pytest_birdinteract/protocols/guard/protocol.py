"""What the `guard` protocol supplies to a run."""

from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.simulator.question import User
from pytest_birdinteract.protocols.base import BenchmarkProtocol
from pytest_birdinteract.protocols.guard.judge import PipelineJudge
from pytest_birdinteract.protocols.guard.rating import Judge
from pytest_birdinteract.protocols.guard.simulators import Simulators


class _GuardProtocol(BenchmarkProtocol):
    name = "guard"
    modes = ()
    dialects = ("postgresql",)

    def simulator(self, settings: Settings, prompts: Prompts) -> User:
        return Simulators(prompts).two_stage

    def baseline(self, prompts: Prompts) -> User:
        return Simulators(prompts).baseline

    def judge(self, prompts: Prompts) -> Judge:
        return PipelineJudge(prompts)


PROTOCOL = _GuardProtocol()
