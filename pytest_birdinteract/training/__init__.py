"""Adapters for trainers. `trl`, `verl`, `skyrl` and `verifiers` each import only their own trainer."""

from pytest_birdinteract.training.training_set import TrainingSet

__all__ = ["TrainingSet"]
