"""Memory grafting: another run's clarification dialogue, for this run's agent to write the SQL from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.fingerprints import graft_fingerprint
from pytest_birdinteract.core.manifest import Item
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.records import Clarification, EpisodeRecord
from pytest_birdinteract.core.settings import STANDARD_PATIENCE
from pytest_birdinteract.core.task import TaskSet
from pytest_birdinteract.episode.tools import ASK
from pytest_birdinteract.runs.store.log import WITHHELD, read_run
from pytest_birdinteract.runs.store.withholding import GIVES_AWAY_SQL, QUOTES_GOLD

Dialogue = tuple[Clarification, ...]


@dataclass(frozen=True)
class Graft:
    """Another run's dialogues by task: its scored episodes in `played`, leaked replies in `gold_quotes`."""

    path: Path
    played: Mapping[str, list[tuple[Item, Dialogue]]]
    fingerprint: str
    gold_quotes: Mapping[str, set[str]]

    def dialogue_for(self, item: Item) -> Dialogue:
        """The other run's dialogue at the item's patience and repeat, or else the nearest that it has."""

        def distance(candidate: tuple[Item, Dialogue]) -> tuple[bool, ...]:
            other = candidate[0]
            return (
                other.patience != item.patience,
                other.patience != STANDARD_PATIENCE,
                other.repeat != item.repeat,
            )

        return min(self.played[item.instance_id], key=distance)[1]

    def with_leaks_flagged(self, record: EpisodeRecord, instance_id: str) -> EpisodeRecord:
        """Flag each step that repeats a reply which the other run withheld, so that this run does too."""
        quotes = self.withheld_replies(instance_id)
        steps = (
            replace(step, leaks=(QUOTES_GOLD,)) if any(quote in step.result for quote in quotes) else step
            for step in record.steps
        )
        return replace(record, steps=tuple(steps), heard=quotes)

    def withheld_replies(self, instance_id: str) -> tuple[str, ...]:
        return tuple(sorted(self.gold_quotes.get(instance_id, ())))

    def require(self, items: Iterable[Item]) -> None:
        chosen = {item.instance_id: item for item in items}
        if missing := [name for name in chosen if name not in self.played]:
            raise UsageError(
                f"The run to graft from, {self.path}, has no scored episode of {some_of(missing)}. "
                "Finish that run, or select only its tasks."
            )
        dialogue = (each for item in chosen.values() for each in self.dialogue_for(item))
        if any(WITHHELD in each.question + each.answer for each in dialogue):
            raise UsageError(
                f"Part of the dialogue of {self.path} is in its private/ folder. Restore that folder."
            )


def load_graft(path: Path, task_set: TaskSet) -> Graft:
    log = read_run(path, with_gold=True)
    if log.manifest.kind != "tasks" or log.manifest.provenance.hashes.get("data") != task_set.fingerprint:
        raise UsageError(
            f"The run to graft from, {path}, played other data ({log.manifest.set_name}) than this run "
            f"({task_set.name}). Name a run of the same set and gold."
        )
    played: dict[str, list[tuple[Item, Dialogue]]] = {}
    gold_quotes: dict[str, set[str]] = {}
    for item in log.manifest.planned:
        record = log.records.get(item.id)
        if record and record.status != "error":
            played.setdefault(item.instance_id, []).append((item, _dialogue(record)))
            leaked = (s.plain.strip() for s in record.steps if GIVES_AWAY_SQL.intersection(s.leaks))
            gold_quotes.setdefault(item.instance_id, set()).update(leaked)
    return Graft(path, played, graft_fingerprint(played), gold_quotes)


def _dialogue(record: EpisodeRecord) -> Dialogue:
    asked = (step for step in record.steps if step.tool == ASK.name and not step.refused)
    return tuple(Clarification(s.phase, s.args["question"], s.plain) for s in asked)
