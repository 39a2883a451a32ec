"""What the whole set would cost and take, going by a sample of it."""

from collections.abc import Callable, Sequence

from pytest_birdinteract.core.phrases import counted
from pytest_birdinteract.reports.figures.facts import agent_pays_elsewhere, total_usage
from pytest_birdinteract.reports.item_results import ItemResult, grouped
from pytest_birdinteract.reports.summaries.base import Summary
from pytest_birdinteract.reports.tables import Note
from pytest_birdinteract.reports.text import dollars

_LABEL = "Whole set"


def projection_notes(summary: Summary) -> list[Note]:
    """One note for a sample that was drawn from the whole set. Any other subset says nothing of the rest."""
    manifest = summary.manifest
    if set(manifest.subset) - {"shard"} != {"sample"}:
        return []
    # An ERROR ends an episode early, so it would make the set look cheap.
    tasks = grouped(summary.results, lambda result: result.subject).values()
    finished = [plays for plays in tasks if all(each.played_out for each in plays)]
    if not finished:
        return [
            Note(_LABEL, f"no projection, because no {summary.noun} of the sample was played to its end.")
        ]
    usage = total_usage(result for plays in finished for result in plays)
    if usage.cached_calls:
        cached = counted(usage.cached_calls, "model call")
        return [Note(_LABEL, f"no projection, because {cached} came from the cache, at no cost and no wait.")]
    return [Note(_LABEL, _projection(summary, finished))]


def _projection(summary: Summary, finished: Sequence[Sequence[ItemResult]]) -> str:
    manifest, noun = summary.manifest, summary.noun
    results = [result for plays in finished for result in plays]
    usage, scale = total_usage(results), manifest.set_size / len(finished)
    seconds = [sum(each.record.seconds for each in plays if each.record) for plays in finished]
    whole = [f"about {_duration(scale * sum(seconds))} of play on one worker"]
    each_one = [f"took {_range(seconds, _duration)}"]
    caveat = ""
    if usage.cost_usd is None:
        caveat = " The cost is unknown."
    elif agent_pays_elsewhere(results, manifest.provenance):
        caveat = " What the agent spends outside the run is not counted."
    if usage.cost_usd:
        whole.insert(0, f"about {_two_figures(scale * usage.cost_usd)}")
        each_one.insert(
            0, f"cost {_range([total_usage(plays).cost_usd or 0 for plays in finished], dollars)}"
        )
    plays = f", each played {len(finished[0])} times," * (len(finished[0]) > 1)
    one = f"One {noun}" + f"'s {len(finished[0])} plays" * bool(plays)
    return (
        f"{counted(manifest.set_size, noun)}{plays} would need {' and '.join(whole)}, if the rest are like "
        f"the {len(finished):,} scored here. {one} {' and '.join(each_one)}.{caveat}"
    )


def _range(amounts: Sequence[float], say: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys((say(min(amounts)), say(max(amounts)))))


def _two_figures(amount: float) -> str:
    """Dollars to two significant figures, which is all the precision that a sample has."""
    rounded = float(f"{amount:.2g}")
    return f"${rounded:,.0f}" if rounded >= 10 else dollars(rounded)


def _duration(seconds: float) -> str:
    amount, unit = next(
        ((seconds / size, unit) for size, unit in ((3600, "h"), (60, "min")) if seconds >= 1.5 * size),
        (seconds, "s"),
    )
    return f"{float(f'{amount:.2g}'):,g} {unit}"
