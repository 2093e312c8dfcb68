"""How the plugins tell whether an engine's code is the one they know, and what they do if not."""

import logging
from types import SimpleNamespace

import pytest

from samp import _engines
from samp._engines.fingerprints import Code, Fields, Uses, changes, digests

SOURCE = '''
import math

LIMIT = 20

class Params:
    """Settings."""
    top_k: int = 0

class Runner:
    def load(self):
        self.weights = read()
        if self.is_last:
            log("last")
            self.sampler = Sampler()

    def run(self, x, /, *, k=None):
        try:
            return f"{x!r:>{k}} and " "é" f"{{{self.sampler(x)[1:, ...]}}}"
        except (KeyError, ValueError):
            return [-1.5e3, b"", u"", lambda y=0: y]

def draw(x: int) -> int:
    return x + 1

def unwatched():
    pass
'''
PARTS = {
    "sampling": [Code("a.py", "LIMIT", "draw"), Fields("a.py", "Params"), Uses("a.py", "sampler")],
    "all": [Code("a.py")],
}


def digests_of(folder, source):
    (folder / "a.py").write_bytes(source.encode())
    return digests(folder, PARTS)


def known(folder, **releases):
    found = [digests_of(folder, each) for each in releases.values()]
    table = {
        part: {key: [each[part].get(key) for each in found] for one in found for key in one[part]}
        for part in PARTS
    }
    return SimpleNamespace(RELEASES=list(releases), DIGESTS=table)


def causes(folder, source, releases):
    (folder / "a.py").write_bytes(source.encode())
    return changes(folder, PARTS, releases)


def altered(old, new, source=SOURCE):
    assert old in source
    return source.replace(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x + 1", "(x\n + 1)  # One more."),
        ("Settings.", "Other words."),
        ("x: int) -> int:", 'x):\n    """New."""'),
        ('"last"', "'last'"),
    ],
)
def test_wording_and_layout_do_not_count(tmp_path, old, new):
    assert causes(tmp_path, altered(old, new), known(tmp_path, v1=SOURCE)) == {}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("x + 1", "x + 1.0", "draw in a.py changed"),
        ("x + 1", "x - 1", "draw in a.py changed"),
        ("def draw", "@jit\ndef draw", "draw in a.py changed"),
        ("def draw", "def pick", "draw in a.py is missing"),
        ("20", "21", "LIMIT in a.py changed"),
        ("top_k: int = 0", "top_k: int = 0\n    top_a: int = 0", "Params.top_a in a.py is new"),
        ("Sampler()", "Sampler(1)", "Runner.load in a.py changed"),
        ("self.is_last", "self.is_first", "Runner.load in a.py changed"),
        ("!r:>", "!r:<", "Runner.run in a.py changed"),
        ("    pass", "    getattr(runner, 'sampler')", "unwatched in a.py is new"),
        ("    pass", "    return", None),
        ("read()", "read(1)", None),
        ('log("last")', "pass", None),
    ],
)
def test_a_change_is_named_where_it_is_watched(tmp_path, old, new, cause):
    found = causes(tmp_path, altered(old, new), known(tmp_path, v1=SOURCE))
    assert found.get("sampling") == (cause and f"since v1, {cause}")
    assert "all" in found


def test_an_import_counts_only_if_the_code_uses_it(tmp_path):
    releases = known(tmp_path, v1=(source := SOURCE + "\nTAU = 2 * math.pi\n"))
    assert causes(tmp_path, "from typing import Any\n" + source, releases) == {}
    assert "all" in causes(
        tmp_path, altered("import math", "import numpy as math", source), releases
    )


def test_a_part_must_be_like_one_release(tmp_path):
    mixed = altered("20", "21")
    second = altered("x + 1", "x + 2", mixed)
    releases = known(tmp_path, v1=SOURCE, v2=second)
    assert causes(tmp_path, SOURCE, releases) == causes(tmp_path, second, releases) == {}
    assert causes(tmp_path, mixed, releases)["sampling"] == "since v2, draw in a.py changed"


def test_a_file_that_cannot_be_read_is_a_change(tmp_path):
    releases = known(tmp_path, v1=SOURCE)
    assert causes(tmp_path, "def (", releases)["sampling"].endswith("is missing, and 1 more")
    assert changes(tmp_path / "nowhere", PARTS, releases).keys() == PARTS.keys()


def test_digests_are_those_of_other_versions_of_python(tmp_path):
    """Python 3.10 to 3.14 all gave this. If it changes, every plugin's must be recorded again."""
    assert digests_of(tmp_path, SOURCE)["all"]["a.py: Runner"] == "189eb17bc5"


@pytest.mark.parametrize(
    ("value", "is_on"), [("", False), ("0", False), ("1", True), (" Strict", True)]
)
def test_the_switch(monkeypatch, value, is_on):
    monkeypatch.setenv("SAMP_VLLM", value)
    assert _engines.is_on("SAMP_VLLM") == is_on


def test_a_misspelt_switch_is_an_error(monkeypatch):
    monkeypatch.setenv("SAMP_VLLM", "strikt")
    with pytest.raises(ValueError, match="SAMP_VLLM: expected 0, 1 or strict, got 'strikt'"):
        _engines.is_on("SAMP_VLLM")


def test_a_part_is_left_with_one_warning_unless_strict(monkeypatch, caplog):
    monkeypatch.setenv("SAMP_VLLM", "1")
    for _ in range(2):
        _engines.leave("vLLM", "drawing", "it changed")
    warning = "samp", logging.WARNING, "samp leaves drawing to vLLM's own code: it changed"
    assert caplog.record_tuples == [warning]
    monkeypatch.setenv("SAMP_VLLM", "strict")
    with pytest.raises(_engines.StrictError, match=r"SAMP_VLLM=strict.*drawing: it changed"):
        _engines.leave("vLLM", "drawing", "it changed")


def test_devices(monkeypatch):
    torch = pytest.importorskip("torch")
    capabilities = {0: (8, 0), 1: (7, 5)}
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda each: capabilities[each.index])
    monkeypatch.setattr(torch.version, "hip", None)
    assert _engines.why_not_device("cpu") is _engines.why_not_device("cuda:0") is None
    assert _engines.why_not_device("cuda:1") == "the GPU is sm_75, and samp needs sm_80 or newer"
    assert "not an NVIDIA GPU" in _engines.why_not_device("xpu")
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert "not an NVIDIA GPU" in _engines.why_not_device("cuda:0")
