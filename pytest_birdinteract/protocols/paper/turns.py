"""The agents of the paper's c-Interact and single-turn runs, which answer in tags and fences."""

import json
from dataclasses import replace

from pytest_birdinteract.core.chat import ModelReply
from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.episode.episode import ENFORCED, Episode, Limits
from pytest_birdinteract.episode.tools import ASK, SUBMIT, ToolResult
from pytest_birdinteract.protocols.paper.prompt import GrowingPrompt, written_knowledge
from pytest_birdinteract.protocols.replies import inside_tags, reply_text

_FENCE = "```"
_NEXT_TURN = "### Turn "
_NO_SQL = "ERROR!"


class _Overtime(Limits):
    """The runner passes on a question even if it comes after the task's own last turn."""

    def refusal(self, episode: Episode, name: str) -> str | None:
        return None


class TaggedTurns(GrowingPrompt):
    """The conversation of c-Interact: turns for questions, and then one turn for each submission.

    From `last_turn` on, the model is told that the turn is its last. But the runner plays a whole set in step
    until the longest task's last turn, which is `end_turn`, and until then a reply with no `</t>` is a
    question.
    """

    turn = 1
    last_turn = 1
    end_turn = 1

    def start(self) -> None:
        task, database = self.episode.task, self.episode.database
        turns = task.ambiguity_count + self.episode.options.patience
        hidden = task.hidden_knowledge if self.episode.ruleset.hides_knowledge else frozenset()
        knowledge = (entry for number, entry in written_knowledge(database).items() if number not in hidden)
        self.last_turn = turns
        self.end_turn = max(turns, self.episode.options.most_ambiguities + self.episode.options.patience)
        self.extend(
            self.say(
                "opening",
                user_query=self.interaction.request,
                DB_name=task.database,
                max_turn=turns,
                DB_schema=database.schema or "",
                external_kg="\n".join(map(json.dumps, knowledge)),
                column_meanings=json.dumps(dict(database.column_meanings), indent=2, ensure_ascii=False),
            )
        )
        if self.interaction.grafted:
            self._replay(self.interaction.clarifications)
            self.end_turn = self.last_turn

    def act(self, reply: ModelReply) -> bool:
        text = reply_text(reply)
        spoken = text.partition(_NEXT_TURN)[0]
        if self.episode.progress.opened[0].attempts:
            self._submit(self._sql_in(spoken))
        elif self.turn >= self.end_turn or ("</t>" in spoken and "</s>" not in spoken):
            self._ask_in_vain(text)
            self._submit(self._sql_in(spoken))
        else:
            overtime = self.turn >= self.last_turn
            answer = self._call(
                ASK.name, _Overtime() if overtime else ENFORCED, question=inside_tags(text)
            ).plain
            self._next_turn(inside_tags(spoken) if "</s>" in spoken else spoken, answer)
        return True

    def _call(self, tool: str, limits: Limits = ENFORCED, **arguments: str) -> ToolResult:
        """The model never sees our count of the questions left, so the transcript leaves it out."""
        result, steps = self.episode.call(tool, arguments, limits), self.episode.steps
        if steps and steps[-1].footer:
            steps[-1] = replace(steps[-1], result=steps[-1].plain, footer="")
        return result

    def _replay(self, dialogue: list[tuple[str, str]]) -> None:
        """The grafted questions take the first turns, and the turn after them is the last."""
        self.last_turn = max(self.last_turn, len(dialogue) + 1)
        for question, answer in dialogue:
            if self.turn == len(dialogue):
                self.last_turn = self.turn + 1
            self._next_turn(question, inside_tags(answer), new=True)
        # With no dialogue, a model that asks is refused once.
        self.last_turn = min(self.last_turn, self.turn + 1)

    def _next_turn(self, question: str, answer: str, *, new: bool = False) -> None:
        """`new` says that the question and the answer are not in the transcript yet."""
        self.turn += 1
        exchange = question + self.say("user_says") + answer
        if new:
            self.interaction.record_prompt(exchange)
        self.prompt += exchange
        name = "next_turn" if self.turn < self.last_turn else "last_turn"
        self.extend(self.say(name, turn_i=self.turn, turn_left=self.last_turn - self.turn + 1))

    def _ask_in_vain(self, reply: str) -> None:
        """The runner puts the first SQL to the simulator before it sees that this is no question."""
        in_loop = self.turn == 1 or self.turn < self.end_turn
        if in_loop and self.settings.user == "two-stage" and self.episode.ruleset.asks_user:
            with self.episode.turn():
                if not self.episode.done:
                    self.episode.reply_to(self.episode.dialogue.question(inside_tags(reply)))

    def _sql_in(self, spoken: str) -> str:
        opening = _FENCE + self.interaction.dialect
        _, opened, rest = spoken.partition(opening)
        return rest.replace(opening, "").partition(_FENCE)[0].strip() if opened else _NO_SQL

    def _submit(self, sql: str) -> None:
        follow_up = self._call(SUBMIT.name, sql=sql).follow_up
        if self.interaction.done:
            return
        self.turn += 1
        self.prompt = self.prompt.replace(self.say("open_answer"), self.say("shown_answer")) + sql
        if follow_up is None:
            complaint = self._complaint(self.episode.progress.current.attempts[-1].verdict)
            self.extend(self.say("debugging", turn_i=self.turn) + complaint + self.say("after_debugging"))
        else:
            self.extend(self.say("follow_up", turn_i=self.turn) + follow_up + self.say("after_follow_up"))

    def _complaint(self, verdict: Verdict) -> str:
        """The runner has only a flag where it means to give the database's error."""
        if verdict.sql_error is None and not verdict.timed_out:
            return self.say("wrong").strip()
        reason = self.say("sql_timed_out") if verdict.timed_out else self.say("sql_error", error=True)
        return (self.say("did_not_run") + self.say("flagged", reason=reason)).strip()


class SingleTurn(TaggedTurns):
    """The conversation of the single-turn baseline. Its prompt ends by opening the fence."""

    def act(self, reply: ModelReply) -> bool:
        spoken = reply_text(reply).partition(_NEXT_TURN)[0]
        opening = _FENCE + self.interaction.dialect
        if self.interaction.phase == 1:
            self.prompt += "\n"
            spoken = spoken if opening in spoken else opening + "\n" + _without_opening_fence(spoken)
        self._submit(self._sql_in(spoken))
        return True


def _without_opening_fence(text: str) -> str:
    """For a model that opens the fence again, under another name."""
    pieces = text.split(_FENCE)
    return pieces[1].removeprefix("sql") if len(pieces) > 2 else text
