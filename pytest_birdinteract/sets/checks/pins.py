"""Hashes of the official files that are public. They hold none of the data.

`tests/sets/test_release.py` compares them with a copy of Mini.
"""

from collections.abc import Mapping
from typing import NamedTuple


class DatabasePin(NamedTuple):
    """`file` starts the file's SHA-256, and saves reading the `rows` of a file that is as published."""

    file: str
    rows: str


class Pins(NamedTuple):
    """A release's tasks without gold, its documentation, and those of its databases that were at hand."""

    tasks: str
    documentation: str
    databases: Mapping[str, DatabasePin]


NO_PINS = Pins("", "", {})
PINS: Mapping[str, Pins] = {
    "mini": Pins(
        "ad042c403bbe0a16",
        "c85a2ad9b02490da",
        {
            "alien": DatabasePin("e160643c9abb43ba", "dceace3ba4ea2b98"),
            "archeology": DatabasePin("b525a54561e866f1", "6ac0044c166d0e10"),
            "cold_chain_pharma_compliance": DatabasePin("a30e0e8b996c9b23", "2d39e9efc0290392"),
            "credit": DatabasePin("c1ba8d05ed529c15", "4c95544308d7832f"),
            "cross_db": DatabasePin("d7e40379640260a2", "4d766b0c7cc99c39"),
            "crypto": DatabasePin("49103c15d930b290", "e7aef01cb11e27ed"),
            "disaster": DatabasePin("a6ded0fe31d3baef", "283a127cdf96aa35"),
            "fake": DatabasePin("9a2c6888064e47d8", "173c1297433f4dd3"),
            "gaming": DatabasePin("830ff704c00442b8", "75e8ef04b0b49c58"),
            "households": DatabasePin("bef56a062f2af564", "bbe439c7d8e74071"),
            "insider": DatabasePin("5a340024cb8022f8", "e5eed44ec42a0bec"),
            "labor_certification_applications": DatabasePin("1b7ffb1e7368d3f7", "b164e6310b6cb7ef"),
            "mental": DatabasePin("64c03a0f0857cd01", "e767fba9f8f07378"),
            "museum": DatabasePin("4bc022713669f1ca", "21a7c54b4be35ee4"),
            "news": DatabasePin("3d7163ee93932af7", "bb0996e816c25a1b"),
            "organ_transplant": DatabasePin("b07ea71537b44652", "7db54e677364a88d"),
            "planets_data": DatabasePin("1ca6def4dbc4ba16", "f0140dacdbb65220"),
            "polar": DatabasePin("6d351808b75c7adf", "a15d093dc1fa42c8"),
            "reverse_logistics": DatabasePin("04f618f8adac92e2", "cff9a20796e25269"),
            "robot": DatabasePin("aef0e7b7134f891d", "54317b96b20eff32"),
            "solar": DatabasePin("d143744388100c33", "7b95365565f24150"),
            "vaccine": DatabasePin("2aaf3f42a086d2a7", "e7c58380257e3bb8"),
            "virtual": DatabasePin("d963a35900ac10f5", "1581d733302eb93f"),
        },
    )
}
