"""What the readers of both formats produce, before gold is merged and the set is named."""

from dataclasses import dataclass, field
from pathlib import Path

from pytest_birdinteract.datasets.problems import Place
from pytest_birdinteract.values.task import Database, Dialect, Task


@dataclass
class Draft:
    """`places` says where things were written, for problems that are found later.

    Its keys are `(instance_id, phase index, "gold")`, `(instance_id, phase index, test index)` and, in a
    YAML set, `(instance_id, "preprocess_sql" or "clean_up_sql")`. `database_places` has the definitions of
    a YAML set's databases.
    """

    path: Path
    dialect: Dialect = "postgresql"
    written_in_yaml: bool = False
    tasks: list[Task] = field(default_factory=list)
    databases: dict[str, Database] = field(default_factory=dict)
    places: dict[tuple[str | int, ...], Place] = field(default_factory=dict)
    database_places: dict[str, Place] = field(default_factory=dict)
