"""How well the agent asked: recall, precision and F1, and the reward with and without the questions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_birdinteract.core.phrases import counted, some_of
from pytest_birdinteract.core.records import AskedTerm, Asking, Step
from pytest_birdinteract.reports.charts import Chart, Filters, episodes_link, score_bar
from pytest_birdinteract.reports.figures.facts import budget_by_tool
from pytest_birdinteract.reports.figures.scores import mean_reward
from pytest_birdinteract.reports.item_results import ItemResult, grouped
from pytest_birdinteract.reports.tables import Note, Table, with_interval

_GROUPS = {"all_asked": "asked about everything", "some_missed": "missed an ambiguity"}
_MOST_TERMS = 5


class AskingFigures:
    """How well the agent asked, over the scored episodes in which the simulator classed every question."""

    def __init__(self, results: Sequence[ItemResult]) -> None:
        self._results = results
        scored = [(result, result.scored_asking) for result in results if result.played_out]
        self._old = sum(asking is None for _, asking in scored)
        possible = [(result, asking) for result, asking in scored if asking and asking.can_ask]
        # If the simulator classes few questions, the episodes that asked none would be left, and give 0.
        mostly_told = sum(_questions(asking) - asking.unknown for _, asking in possible) >= 0
        self._known = [(result, asking) for result, asking in possible if mostly_told and not asking.unknown]
        self._untold = len(possible) - len(self._known)
        self._terms = [term for _, asking in self._known for term in asking.ambiguities]
        self._has_follow_ups = any(term.phase > 1 for term in self._terms)
        self._questions = sum(_questions(asking) for _, asking in self._known)
        self._repeated = sum(asking.repeated for _, asking in self._known)
        self._refused = sum(asking.refused for _, asking in self._known)

    @property
    def recall(self) -> float | None:
        return _recall(self._terms)

    @property
    def precision(self) -> float | None:
        useful = self._questions - self._repeated - self._refused
        return 100 * useful / self._questions if self._questions else None

    @property
    def f1(self) -> float | None:
        recall, precision = self.recall, self.precision
        return 2 * recall * precision / (recall + precision) if recall and precision else recall

    def json(self) -> dict[str, Any]:
        counts = {"questions": self._questions, "repeated": self._repeated, "refused": self._refused}
        return {
            "recall": self.recall,
            "precision": self.precision,
            "f1": self.f1,
            "episodes": len(self._known),
            "unknown_episodes": self._old + self._untold,
            **{name: n if self._known else None for name, n in (counts | _counts(self._terms)).items()},
            "by_type": {
                name: {**_counts(terms), "recall": _recall(terms)} for name, terms in self._by_type()
            },
            **{name: self._group_json(group) for name, group in self._groups().items()},
            "budget_by_tool": budget_by_tool(self._results),
        }

    def tables(self, scope: Filters) -> list[Table]:
        if not self._terms:
            return []
        by_outcome = [
            [
                _GROUPS[name],
                f"{len(group):,}",
                f"{_failures(group):,}" if group else "-",
                with_interval(mean_reward(group)),
            ]
            for name, group in self._groups().items()
        ]
        by_type = [
            [name, f"{len(terms):,}", f"{_counts(terms)['asked']:,}", _figure(_recall(terms))]
            for name, terms in self._by_type()
        ]
        return [
            Table(
                (
                    "Episodes that",
                    "number",
                    "failed an ambiguous phase" if self._has_follow_ups else "failed phase 1",
                    "reward [95% interval]",
                ),
                by_outcome,
                "Reward with and without a missed ambiguity",
                {
                    _GROUPS[name]: episodes_link({**scope, "asking": _GROUPS[name]})
                    for name, group in self._groups().items()
                    if group
                },
            ),
            Table(
                ("Ambiguity type", "number", "asked about", "recall"),
                by_type,
                "Recall by ambiguity type",
                {
                    name: episodes_link({**scope, "missed_type": name})
                    for name, terms in self._by_type()
                    if any(term.asked is False for term in terms)
                },
            ),
        ]

    def charts(self, scope: Filters) -> list[Chart]:
        bars = [
            score_bar(_GROUPS[name], mean_reward(group), len(group), {**scope, "asking": _GROUPS[name]})
            for name, group in self._groups().items()
            if group
        ]
        return [Chart("By asking", bars)] if bars else []

    def notes(self, unit: str | None) -> list[Note]:
        """`unit` is what the run's budget counts."""
        coins = budget_by_tool(self._results) if unit == "coins" else {}
        return [
            Note("Asking", " ".join(self._sentences())),
            Note("Not asked", self._most_missed()),
            Note("Coins", ", ".join(f"{spent:,.10g} {tool}" for tool, spent in coins.items())),
        ]

    def _sentences(self) -> Iterator[str]:
        if self._terms or self._questions:
            recall, precision, f1 = map(_figure, (self.recall, self.precision, self.f1))
            yield f"recall {recall}, precision {precision}, F1 {f1}."
            wasted = f"{self._repeated + self._refused:,} of {counted(self._questions, 'question')} wasted"
            if self._repeated or self._refused:
                wasted += f" ({self._repeated:,} repeated, {self._refused:,} refused)"
            yield (
                f"{wasted}."
                if self._questions
                else f"The agent asked nothing{' in phase 1' * (not self._has_follow_ups)}."
            )
        after_asking, after_missing = map(_failures, self._groups().values())
        if after_asking or after_missing:
            yield (
                f"{'An ambiguous phase' if self._has_follow_ups else 'Phase 1'} failed "
                f"{counted(after_missing, 'time')} after a missed ambiguity, "
                f"and {counted(after_asking, 'time')} with none missed."
            )
        unknown = "Unknown" if self._known else "unknown"
        if self._old:
            yield f"{unknown} for {counted(self._old, 'episode')} that an earlier release played."
        if self._untold:
            reason = "the simulated user did not say what the questions were about"
            yield f"{unknown} for {counted(self._untold, 'episode')}, because {reason}."

    def _most_missed(self) -> str:
        """The ambiguities that were missed most often. In a tie, those of failed episodes come first."""
        results = sorted(
            (result for result, _ in self._known), key=lambda r: not _failed_an_ambiguous_phase(r)
        )
        missed = Counter((term, result.subject) for result in results for term in result.missed_terms)
        return some_of(
            (f'"{term}" ({task}{f", {n} times" * (n > 1)})' for (term, task), n in missed.most_common()),
            _MOST_TERMS,
        )

    def _by_type(self) -> list[tuple[str, list[AskedTerm]]]:
        return sorted(grouped(self._terms, type_of).items())

    def _groups(self) -> dict[str, list[ItemResult]]:
        return {
            name: [result for result, _ in self._known if asking_group(result) == label]
            for name, label in _GROUPS.items()
        }

    def _group_json(self, group: Sequence[ItemResult]) -> dict[str, Any] | None:
        if not (reward := mean_reward(group)):
            return None
        return {
            "episodes": len(group),
            "failed_phase1": sum(not result.passed_phase(1) for result in group),
            **({"failed_ambiguous_phase": _failures(group)} if self._has_follow_ups else {}),
            "reward": reward.value,
        }


def type_of(term: AskedTerm) -> str:
    return term.type or "none"


def asking_group(result: ItemResult) -> str | None:
    """Whether the episode asked about everything, in words. None if unknown, or if nothing was unclear."""
    asking = result.scored_asking
    if not (asking and asking.can_ask and asking.ambiguities) or asking.unknown:
        return None
    return _GROUPS["some_missed" if result.missed_terms else "all_asked"]


def question_remarks(steps: Sequence[Step]) -> Iterator[str]:
    """For each of a phase's steps, how it counted as a question. Empty if that is unknown."""
    asked: set[str] = set()
    for step in steps:
        about = ", ".join(f'"{term}"' for term in step.terms)
        if step.action == "unanswerable":
            yield "Wasted: refused"
        elif about:
            yield f"Wasted: repeated {about}" if asked.issuperset(step.terms) else f"About {about}"
        else:
            yield "Fair, though no label covers it" if step.action == "unlabeled" else ""
        asked.update(step.terms)


def episode_json(result: ItemResult) -> dict[str, Any]:
    asking = result.record and result.record.asking
    if not asking:
        return {"ambiguities": None, "questions": None}
    return {
        "ambiguities": [
            {"term": each.term, "asked": each.asked, **({"phase": each.phase} if each.phase > 1 else {})}
            for each in asking.ambiguities
        ],
        "questions": {name: getattr(asking, name) for name in ("useful", "repeated", "refused", "unknown")},
    }


def _questions(asking: Asking) -> int:
    """The number of questions that the simulator classed."""
    return asking.useful + asking.repeated + asking.refused


def _counts(terms: Sequence[AskedTerm]) -> dict[str, int]:
    return {"ambiguities": len(terms), "asked": sum(bool(term.asked) for term in terms)}


def _recall(terms: Sequence[AskedTerm]) -> float | None:
    return 100 * _counts(terms)["asked"] / len(terms) if terms else None


def _failures(results: Sequence[ItemResult]) -> int:
    return sum(map(_failed_an_ambiguous_phase, results))


def _failed_an_ambiguous_phase(result: ItemResult) -> bool:
    terms = result.scored_asking.ambiguities if result.scored_asking else ()
    return not all(result.passed_phase(term.phase) for term in terms)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
