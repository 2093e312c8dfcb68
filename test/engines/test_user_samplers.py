"""What the plugins share for SAMP_SAMPLERS: loading, a request's arguments, and their table."""

import math
import runpy
from pathlib import Path

import pytest

import samp
from samp._engines import samplers

torch = pytest.importorskip("torch")

FILE = Path(__file__).resolve().parents[2] / "examples" / "samplers.py"
EXAMPLES = runpy.run_path(str(FILE))
COLS, WINDOW = 200, 64
DRY = {"dry.multiplier": 0.8, "dry.base": 1.75, "dry.allowed": 2}


def chain_of(*names):
    return samplers.Chain({each: EXAMPLES[each] for each in names}, WINDOW)


def test_the_variable_names_files_and_modules(monkeypatch):
    assert samplers.configured() is None
    monkeypatch.syspath_prepend(FILE.parent)
    monkeypatch.setenv("SAMP_SAMPLERS", f"{FILE}:dry, filters:samp")
    with pytest.raises(ValueError, match="filters has no function samp"):
        samplers.configured()
    monkeypatch.setenv("SAMP_SAMPLERS", f"{FILE}:dry, samplers:xtc")
    chain = samplers.configured()
    assert ([each.name for each in chain.samplers], chain.history) == (["dry", "xtc"], 1024)
    assert samplers.configured() is chain


@pytest.mark.parametrize(
    ("names", "history", "cause"),
    [
        ("dry", "64", "expected module:name or file.py:name, got 'dry'"),
        ("nowhere.py:dry", "64", "cannot load nowhere.py"),
        (f"{FILE}:dry,{FILE}:dry", "64", "two samplers are named dry"),
        (f"{FILE}:dry", "0", "SAMP_SAMPLER_HISTORY: expected a positive number"),
        ("json:dumps", "64", "dumps cannot be a sampler: its parameter kw cannot be passed"),
    ],
)
def test_a_bad_setting_names_its_cause(monkeypatch, names, history, cause):
    monkeypatch.setenv("SAMP_SAMPLERS", names)
    monkeypatch.setenv("SAMP_SAMPLER_HISTORY", history)
    with pytest.raises(ValueError, match=cause):
        samplers.configured()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"dry": 1}, "lacks dry.multiplier, dry.base, dry.allowed; the sampler dry takes"),
        ({"dry": "on"}, "dry: expected 0 or 1, got 'on'"),
        (DRY | {"dry.bass": 2}, "'dry.bass' is unknown"),
        (DRY | {"dry.history": [1]}, "'dry.history' is unknown"),
        *[
            (DRY | {"dry.base": each}, "dry.base: expected a finite number")
            for each in ("1.75", None, [1], math.nan, math.inf, 1e39, 10**400)
        ],
        *[
            (DRY | {"dry.breakers": each}, "dry.breakers: expected a list of token ids")
            for each in (5, "12", [-1], [1.5], [[1]], [2**70])
        ],
    ],
)
def test_bad_arguments_name_their_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        chain_of("dry").read(arguments)


def test_a_request_names_what_it_uses():
    @samp.jit
    def shifted(x, by=2, *, static="kept"):
        return x + by

    chain = samplers.Chain({"dry": EXAMPLES["dry"], "shifted": shifted}, WINDOW)
    for unused in None, {}, {"dryness": "x", 5: 6}, DRY | {"dry": 0}:
        assert chain.read(unused) == [None, None]
    assert chain.read({"shifted": True}) == [None, ([2], [])]
    assert chain.read(DRY | {"dry.breakers": [7]}) == [([0.8, 1.75, 2], [[7]]), None]


def banning(x, banned_set):
    x[banned_set[:]] = -math.inf
    return x


def test_each_row_gets_its_own_requests_numbers():
    """Beside the examples, called one row at a time."""
    names = "penalties", "dry", "top_n_sigma", "typical", "xtc", "mirostat", "llama_cpp"
    chain = samplers.Chain({each: EXAMPLES[each] for each in names} | {"banning": banning}, WINDOW)
    generator = torch.Generator().manual_seed(0)
    x = 2 * torch.randn(10, COLS, generator=generator)
    tokens = torch.randint(3, (10, 100), generator=generator, dtype=torch.int32) + 31
    slot, position = torch.arange(10).flip(0), 20 + 8 * torch.arange(10)
    seed = -(2**63) + 12345

    def history(row):
        known = tokens[slot[row], : position[row] + 1].tolist()
        return torch.tensor([([-1] * WINDOW + known)[-WINDOW:]])

    def chance(row, place):
        return samp.uniform(torch.tensor([seed]), position[row, None], cols=8)[:, place, None]

    breakers = torch.arange(COLS) == 33
    llama = {"xtc_probability": 0.9, "dry_multiplier": 0.5, "repetition": 1.2}
    settings = torch.tensor([[*(EXAMPLES["LLAMA_CPP"] | llama).values()]])
    cases = [
        (
            "penalties",
            {"repetition": 1.2, "frequency": 0.1, "presence": 1},
            {"history": history(0)},
        ),
        ("dry", {"multiplier": 0.9, "base": 2, "allowed": 1}, {"history": history(1)}),
        ("top_n_sigma", {"n": 1.5}, {}),
        ("typical", {"mass": 0.7}, {}),
        ("xtc", {"threshold": 0.004, "probability": 1}, {"chance": chance(4, 4)}),
        ("mirostat", {"mu": 6}, {}),
    ]
    requests = [{f"{name}.{k}": v for k, v in given.items()} for name, given, _ in cases]
    requests[1]["dry.breakers"] = [33, COLS + 99]
    cases[1][2]["breakers"] = breakers
    expected = [EXAMPLES[f](x[row, None], **a, **b) for row, (f, a, b) in enumerate(cases)]
    requests.append({f"llama_cpp.{k}": v for k, v in (llama | {"breakers": [33]}).items()})
    expected.append(EXAMPLES["llama_cpp"](x[6:7], history(6), breakers, settings, chance(6, 6)))
    requests.append({"banning.banned_set": [0, 31, COLS - 1]})
    expected.append(x[7:8].index_fill(1, torch.tensor([0, 31, COLS - 1]), -math.inf))
    assert not any(torch.equal(each[0], row) for each, row in zip(expected, x, strict=False))

    table = samplers.Table(chain, 10, COLS, "cpu")
    # A slot keeps nothing of its last request.
    for each in slot.tolist():
        assert table.write(each, chain.read(DRY | {"dry.breakers": [31], "llama_cpp": 1}), None)
    table.upload()
    for each, arguments in zip(slot.tolist(), [*requests, {}, None], strict=True):
        assert table.write(each, chain.read(arguments), seed) == bool(arguments)
    table.upload()
    window = samp.jit(lambda *given: samplers.latest(*given, WINDOW - 1 - samp.arange(WINDOW)))
    latest = window(tokens, slot, position)
    found = samplers.apply(chain, x, table.tensors, slot, position, latest)
    torch.testing.assert_close(found, torch.cat([*expected, x[8:]]))
