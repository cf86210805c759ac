"""Every name, argument and flag of every release still works. The records are never rewritten."""

import json
from pathlib import Path

import pytest

from tests.released import interface

RELEASES = pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*.json")), ids=lambda p: p.stem)


@RELEASES
def test_every_call_still_binds_as_it_did(path):
    present = interface.names()
    for name, released in json.loads(path.read_text())["names"].items():
        assert name in present
        if released is not None:
            now = {each[0]: each for each in present[name]}
            positional = [each for each, kind, _ in released if kind != "KEYWORD_ONLY"]
            assert list(now)[: len(positional)] == positional, name
            for parameter, kind, default in released:
                assert now[parameter][1] in (kind, "POSITIONAL_OR_KEYWORD"), name
                assert default is None or now.pop(parameter)[2] == default, name
            required = {each for each, _, default in now.values() if default is None}
            assert required <= {each for each, _, default in released if default is None}, name


@RELEASES
def test_every_flag_and_choice_remains(path):
    present = interface.flags()
    for flag, choices in json.loads(path.read_text())["flags"].items():
        assert set(choices) <= set(present[flag]), flag
