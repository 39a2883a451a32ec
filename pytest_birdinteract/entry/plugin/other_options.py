"""The options of pytest and xdist that would change what is played, or its score."""

import warnings

import pytest


def refuse_unfit_options(config: pytest.Config) -> None:
    if config.getoption("setuponly", False) and not config.getoption("setupplan", False):
        raise pytest.UsageError(
            "--setup-only would play and pay for every episode, because a fixture plays it. Use "
            "--setup-plan to list the fixtures, or --birdi-agent=oracle to try the set-up at no cost."
        )
    if config.getoption("dist", None) == "each":
        raise pytest.UsageError(
            "--dist=each would play every item on every worker, and score it once. Leave it out. "
            "To play each task several times, use --birdi-repeats."
        )


def show_warnings_as_warnings() -> None:
    """Undo `-W error`: a warning that is raised in an agent would be scored as its failure."""
    warnings.filters[:] = [  # type: ignore[index]
        ("default" if action == "error" else action, *rest) for action, *rest in warnings.filters
    ]
