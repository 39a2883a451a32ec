"""What an agent may spend: coins in a-Interact, questions in c-Interact."""

import re
from decimal import Decimal

from pytest_birdinteract.episode.tools import ASK, SUBMIT, Tool
from pytest_birdinteract.values.records import Budget
from pytest_birdinteract.values.settings import Mode


class Purse:
    """Decimal keeps the 0.2 of an unreadable action exact."""

    def __init__(self, mode: Mode, ambiguities: int, patience: int) -> None:
        self._in_coins = mode == "a"
        totals = {"a": 6 + 2 * ambiguities + 2 * patience, "c": ambiguities + patience, "single": 0}
        self.fill(totals[mode])

    def fill(self, total: float) -> None:
        self.total = total
        self._left = Decimal(str(total))

    @property
    def left(self) -> float:
        return float(self._left)

    @property
    def out_of_coins(self) -> bool:
        return self._in_coins and self._left == 0

    def refusal(self, tool: Tool) -> str | None:
        if tool is SUBMIT or self._price(tool) <= self._left:
            return None
        if self._in_coins:
            return f"Refused: {tool.name} costs {tool.coins}, more than is left. Use submit_sql."
        return "Refused: you have no questions left. Submit your SQL with submit_sql."

    def charge(self, tool: Tool) -> float:
        """Return the price, which a last submission is charged even if less is left."""
        price = self._price(tool)
        self._left = max(self._left - price, Decimal(0))
        return float(price)

    def statement(self, tool: Tool | None) -> str:
        """What to add to a tool's reply."""
        if self._in_coins:
            return f"\n\n[Coins left: {self.left:g} of {self.total}]"
        return f"\n\n[Questions left: {self.left:g} of {self.total}]" if tool is ASK else ""

    def record(self) -> Budget:
        return Budget(self.total, self.left)

    def _price(self, tool: Tool) -> Decimal:
        return tool.coins if self._in_coins else Decimal(tool is ASK)


def without_statement(reply: str) -> str:
    """A tool's reply as it was before `Purse.statement` was added."""
    return re.sub(r"\n\n\[(Coins|Questions) left: [^\]]*\]\Z", "", reply)
