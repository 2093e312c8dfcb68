"""A tuning file names a program by a hash of its text, so a built-in op's text must never change.

built_in_programs.txt holds what version 0.1 prints for each command.
"""

from pathlib import Path

import pytest

RECORDED = Path(__file__).with_name("built_in_programs.txt").read_text()
PROGRAMS = dict(entry.split("\n", 1) for entry in RECORDED.split("$ ")[1:])


@pytest.mark.parametrize("command", PROGRAMS)
def test_the_text_is_the_released_one(sampc, command):
    assert sampc(*command.split(), "--emit", "samp") == PROGRAMS[command]
