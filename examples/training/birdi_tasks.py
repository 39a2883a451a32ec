"""The module by which verifiers finds the environment. Put it on the path, and name it as the task set."""

from pytest_birdinteract.training.verifiers import EpisodeEnv, EpisodeHarness, EpisodeTaskset

__all__ = ["EpisodeEnv", "EpisodeHarness", "EpisodeTaskset"]
