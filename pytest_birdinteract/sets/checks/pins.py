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
            "alien": DatabasePin("e160643c9abb43ba", "8d880efa7c0c874e"),
            "archeology": DatabasePin("b525a54561e866f1", "0ea2169eb222db1c"),
            "cold_chain_pharma_compliance": DatabasePin("a30e0e8b996c9b23", "d11b97a77013dc64"),
            "credit": DatabasePin("c1ba8d05ed529c15", "686b81797aa4598a"),
            "cross_db": DatabasePin("d7e40379640260a2", "f03e8ba35288e84e"),
            "crypto": DatabasePin("49103c15d930b290", "9f1239989c1646b4"),
            "disaster": DatabasePin("a6ded0fe31d3baef", "f38e7e6388eb5ffe"),
            "fake": DatabasePin("9a2c6888064e47d8", "8671d995bac33901"),
            "gaming": DatabasePin("830ff704c00442b8", "4d1f51939836c194"),
            "households": DatabasePin("bef56a062f2af564", "bab238294b6a1c60"),
            "insider": DatabasePin("5a340024cb8022f8", "55c7c1a79d7820af"),
            "labor_certification_applications": DatabasePin("1b7ffb1e7368d3f7", "7fbe624c97b1bcd3"),
            "mental": DatabasePin("64c03a0f0857cd01", "18222ad73bed82c7"),
            "museum": DatabasePin("4bc022713669f1ca", "7ec9c996160a9a6c"),
            "news": DatabasePin("3d7163ee93932af7", "6bf70186b0d47a47"),
            "organ_transplant": DatabasePin("b07ea71537b44652", "c87483bc42954e2d"),
            "planets_data": DatabasePin("1ca6def4dbc4ba16", "0da7c222c575e48d"),
            "polar": DatabasePin("6d351808b75c7adf", "f2bfda95e4c6cb91"),
            "reverse_logistics": DatabasePin("04f618f8adac92e2", "cd728a49131f9912"),
            "robot": DatabasePin("aef0e7b7134f891d", "22e4296e916be113"),
            "solar": DatabasePin("d143744388100c33", "da2e6342946722f5"),
            "vaccine": DatabasePin("2aaf3f42a086d2a7", "b30dabfca4a18933"),
            "virtual": DatabasePin("d963a35900ac10f5", "17ac1794b0b30bf1"),
        },
    )
}
