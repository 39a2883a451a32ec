from pytest_birdinteract.episode.progress import TaskState

__all__ = ["TaskState"]
