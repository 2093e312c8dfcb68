"""A program that is too much for one kernel's shared memory takes more launches."""

import math
import random
from functools import partial

import pytest

import samp

torch = pytest.importorskip("torch")

from samp._check.rows import hard_rows  # noqa: E402
from samp._check.trial import Trial  # noqa: E402

EDITS = [
    lambda x, ids: samp.add_at(x, ids, ids.float() / 9999),
    lambda x, ids: x - samp.occurrences(ids, x.shape[-1]),
    lambda x, ids: samp.truncate(x, top_k=ids[:, 0], top_p=0.99),
]
RESULTS = [
    lambda x, tokens, k: samp.gather_logprobs(x, tokens, k),
    lambda x, tokens, k: samp.topk(x, k, sorted=False),
    lambda x, tokens, k: samp.topk(-x, k // 8),
    lambda x, tokens, k: samp.entropy(x),
    lambda x, tokens, k: (x > -math.inf).sum(-1),
]


@samp.jit
def program(logits, ids, *, edits, results, k):
    x = logits.float()
    for edit in edits:
        x = edit(x, ids)
    tokens = samp.sample(x, 7, ids[:, 1]).tokens
    return [result(x, tokens, k) for result in results]


def trial_of(device, cols, **statics):
    logits = hard_rows(2, cols, torch.bfloat16, device).logits
    ids = torch.randint(cols, (2, 1024), device=device)
    return Trial.of(partial(program, logits, ids, **statics))


def test_the_best_4096_of_what_a_draw_kept(device):
    """Each op fits beside the other, but a draw from a truncated row takes more than one alone."""
    trial = trial_of(device, 151936, edits=(EDITS[2],), results=(RESULTS[0],), k=4096)
    assert trial.first_fault() is None


@pytest.mark.parametrize("seed", range(4))
def test_programs_near_the_limit(device, seed):
    choose = random.Random(seed)
    edits, results = (tuple(choose.sample(each, choose.randint(2, 3))) for each in (EDITS, RESULTS))
    k = choose.choice([2048, 3000, 4096])
    trial = trial_of(device, choose.choice([8192, 70000]), edits=edits, results=results, k=k)
    assert trial.first_fault() is None
