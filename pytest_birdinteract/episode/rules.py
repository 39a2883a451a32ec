from pytest_birdinteract.values.records import Clarification

__all__ = ["Clarification"]
