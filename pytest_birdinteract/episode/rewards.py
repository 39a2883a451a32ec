from pytest_birdinteract.episode.modes import find_ruleset


def phase_reward(mode: str, **counts: int) -> float:
    return find_ruleset(mode).reward(**counts)
