"""The limits of the ADK's services, which count what an agent spends and refuse nothing."""

from pytest_birdinteract.episode.episode import MOST_TOOL_CALLS, Episode, Limits


class _OnlyCounted(Limits):
    """An episode that is over goes on answering, though it pays no more."""

    stops_late_callers = False

    def takes_calls(self, episode: Episode) -> bool:
        return not episode.done or (
            episode.calls < MOST_TOOL_CALLS and episode.error is None and episode.time_left() > 0
        )

    def refusal(self, episode: Episode, name: str) -> None:
        return None

    def reason_to_stop(self, episode: Episode) -> None:
        return None


ONLY_COUNTED = _OnlyCounted()
