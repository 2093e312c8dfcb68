"""Transformers' logits processors, as they are installed, agree with their eager results."""

import math
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import samp

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

pad = torch.nn.functional.pad
ROOT = Path(__file__).resolve().parents[2]
processors = SimpleNamespace(**runpy.run_path(str(ROOT / "bench" / "processors.py")))

# Wide enough to be rewritten.
ROWS, COLS, LENGTH = 6, 4100, 8
pytestmark = pytest.mark.filterwarnings("ignore:.*has been traced again")


def operands(length, device):
    """Few distinct ids, so that n-grams repeat."""
    scores = 3 * torch.randn(ROWS, COLS)
    scores[0, 2], scores[1, 5::2] = 9, -math.inf
    return torch.randint(1, 4, (ROWS, length)).to(device), scores.to(device)


@pytest.mark.parametrize("name", processors.NAMES)
def test_a_processor_traces_unchanged(device, name):
    traced, plain = (processors.make(name, COLS, device, LENGTH) for _ in range(2))
    traced = samp.jit(traced)
    ids, scores = operands(1 if name == "ForcedBOSTokenLogitsProcessor" else LENGTH, device)
    expected = plain(ids, scores)
    assert not torch.equal(expected, scores)
    # The first call of some prepares their tensors.
    for _ in range(2):
        torch.testing.assert_close(traced(ids, scores), expected, equal_nan=True)


def test_a_list_of_them_compiles_nothing_as_the_ids_grow(device):
    from transformers import LogitsProcessorList

    names = (
        *("MinLengthLogitsProcessor", "RepetitionPenaltyLogitsProcessor"),
        *("TemperatureLogitsWarper", "TopKLogitsWarper", "TopPLogitsWarper"),
    )
    for chosen in names, names[:1], names[2:3]:
        plain = LogitsProcessorList(processors.make(each, COLS, device, LENGTH) for each in chosen)
        traced = samp.jit(plain)
        for length in 2, 3, 4, LENGTH:
            before, (ids, scores) = samp.statistics(), operands(length, device)
            torch.testing.assert_close(traced(ids, scores), plain(ids, scores))
            assert length == 2 or samp.statistics().misses == before.misses


@pytest.mark.parametrize(
    ("name", "fixed"),
    [
        ("SequenceBiasLogitsProcessor", lambda ids: ids[:, -3:]),
        ("NoRepeatNGramLogitsProcessor", lambda ids: pad(ids, (20 - ids.shape[1], 0), value=0)),
    ],
)
def test_ids_of_a_fixed_width_serve_as_well(name, fixed):
    plain = processors.make(name, COLS, "cpu", LENGTH)
    traced = samp.jit(plain)
    for length in 3, 4, 12:
        ids, scores = operands(length, "cpu")
        expected = plain(ids, scores)
        torch.testing.assert_close(traced(fixed(ids), scores), expected)
