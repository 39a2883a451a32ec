"""The `guard` protocol: the official pipeline of USERSIM-GUARD. It rates a simulator, and plays no tasks."""

from pytest_birdinteract.guard.rating import Judge
from pytest_birdinteract.prompts.library import Prompts
from pytest_birdinteract.protocols.base import Protocol
from pytest_birdinteract.protocols.guard.judge import PipelineJudge
from pytest_birdinteract.protocols.guard.simulators import Simulators
from pytest_birdinteract.simulator.question import User
from pytest_birdinteract.values.settings import Settings


class _Guard(Protocol):
    name = "guard"
    modes = ()
    dialects = ("postgresql",)

    def simulator(self, settings: Settings, prompts: Prompts) -> User:
        return Simulators(prompts).two_stage

    def baseline(self, prompts: Prompts) -> User:
        return Simulators(prompts).baseline

    def judge(self, prompts: Prompts) -> Judge:
        return PipelineJudge(prompts)


PROTOCOL = _Guard()
