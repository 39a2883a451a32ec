"""The nine tools: their arguments, their price in a-Interact, and their function-calling specs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any


@dataclass(frozen=True)
class Tool:
    name: str
    coins: Decimal
    description: str
    arguments: Mapping[str, str] = field(default_factory=dict)

    def spec(self, *, priced: bool) -> dict[str, Any]:
        price = f" Costs {self.coins} coin{'' if self.coins == 1 else 's'}." if priced else ""
        properties = {name: {"type": "string", "description": text} for name, text in self.arguments.items()}
        return {
            "type": "function",
            "function": {
                "name": self.name,
                "description": self.description + price,
                "parameters": {"type": "object", "properties": properties, "required": list(properties)},
            },
        }

    def problem_with(self, arguments: Mapping[str, Any]) -> str | None:
        """Why the arguments cannot be used. Extra ones are harmless, and a submission may be a list."""
        for name in self.arguments:
            value = arguments.get(name)
            parts = value if self is SUBMIT and isinstance(value, list | tuple) else [value]
            if not all(isinstance(part, str) for part in parts):
                return f"{self.name} needs the argument {name}, as text."
        return None


EXECUTE = Tool(
    "execute_sql",
    Decimal(1),
    "Run a SELECT, WITH or EXPLAIN query and see its first rows. The database does not change.",
    {"sql": "The query."},
)
ASK = Tool(
    "ask_user",
    Decimal(2),
    "Ask the user one question about what the request means.",
    {"question": "The question, in plain words."},
)
SUBMIT = Tool(
    "submit_sql", Decimal(3), "Submit SQL as the answer to the current request.", {"sql": "The complete SQL."}
)
DOCUMENTATION_TOOLS = (
    Tool("get_schema", Decimal(1), "Read the database's schema."),
    Tool("get_all_column_meanings", Decimal(1), "Read the meaning of every column."),
    Tool(
        "get_column_meaning",
        Decimal("0.5"),
        "Read the meaning of one column.",
        {"table_name": "The table.", "column_name": "The column."},
    ),
    Tool("get_all_external_knowledge_names", Decimal("0.5"), "List the names in the knowledge base."),
    Tool(
        "get_knowledge_definition",
        Decimal("0.5"),
        "Read one entry of the knowledge base.",
        {"knowledge_name": "The entry's exact name."},
    ),
    Tool("get_all_knowledge_definitions", Decimal(1), "Read the whole knowledge base."),
)
TOOLS = {tool.name: tool for tool in (EXECUTE, *DOCUMENTATION_TOOLS, ASK, SUBMIT)}

UNREADABLE_ACTION = Tool("invalid", Decimal("0.2"), "A text-protocol reply that holds no readable action.")
