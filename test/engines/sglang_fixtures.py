"""The fixtures that the tests of decoding and of speculation share."""

import runpy

import pytest
from sglang_support import DEVICE, ROOT, VOCABULARY, torch

# isort: split
import sglang_batches as batches
from sglang.srt.layers import sampler as sampler_module

import samp
from samp import _engines
from samp._engines.sglang import parts

EXAMPLES = ROOT / "examples" / "samplers.py"
HISTORY = 64


@pytest.fixture(scope="session")
def ours():
    batches.start()
    return sampler_module.create_sampler()


@pytest.fixture
def nothing_compiles_after_start_up(ours, monkeypatch):
    monkeypatch.setattr(parts, "taken", set(parts.taken))
    torch.manual_seed(0)
    _engines.log_fallback.cache_clear()
    samp.set_strict(True)
    yield
    samp.set_strict(False)


@pytest.fixture
def by_hand(monkeypatch):
    """Turns the samplers on, and gives what they make of a row in plain PyTorch."""
    monkeypatch.setenv("SAMP_SAMPLERS", f"{EXAMPLES}:dry,{EXAMPLES}:top_n_sigma")
    monkeypatch.setenv("SAMP_SAMPLER_HISTORY", str(HISTORY))
    sampler_module.create_sampler()
    functions = runpy.run_path(str(EXAMPLES))

    def apply(x, each, pending):
        asked, x = each.sampling_params.custom_params or {}, x[None].cpu()
        text = [-1] * HISTORY + [*each.origin_input_ids, *each.output_ids, *pending]
        if "dry.base" in asked:
            breakers = torch.arange(VOCABULARY) == 2
            x = functions["dry"](x, torch.tensor([text[-HISTORY:]]), breakers, 0.8, 1.75, 1)
        return functions["top_n_sigma"](x, asked.get("top_n_sigma.n", 0))[0].to(DEVICE)

    return apply
