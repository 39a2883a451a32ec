"""The quick ways to escape and to indent give what the plain ones do."""

import json
import sys

import pytest

from pytest_birdinteract.reports.output import json_text
from pytest_birdinteract.reports.text import _HARMFUL, escape_controls, escape_controls_in
from tests.support.made_runs import NASTY


def test_no_harmful_character_counts_as_printable():
    harmful = _HARMFUL.findall("".join(map(chr, range(sys.maxunicode + 1))))
    assert "\x1b" in harmful and not any(map(str.isprintable, harmful))
    assert escape_controls("##[error] ##vso[task]") == r"##\x5berror] ##vso\x5btask]"


def test_keys_and_nested_values_are_escaped():
    plain = {"\x1b": ("\x00", 1, None, {1: [True, "é\u202e"]}), True: 0.5}
    assert repr(escape_controls_in(plain)) == repr(
        {r"\x1b": [r"\x00", 1, None, {1: [True, r"é\u202e"]}], True: 0.5}
    )


@pytest.mark.parametrize("value", [[], {}, "é\x7f", 1e-7, 10**30, float("nan"), NASTY], ids=ascii)
def test_json_is_indented_as_the_standard_library_does_it(value):
    plain = {"a": [value, {"b": value}]}
    assert json_text(plain) == json.dumps(plain, indent=2) + "\n"
