"""What the benchmark of SGLang's servers calls right and wrong, on planted replies."""

import pytest

torch = pytest.importorskip("torch")

from sglang_server import verdicts  # noqa: E402
from sglang_server.client import logged_rate  # noqa: E402

SCORES = torch.tensor([0.4, 0.3, 0.15, 0.1, 0.05]).log().tolist()


def reply(tokens, scores=SCORES):
    """Every step has the same scores, of the tokens from 10 on."""
    top = [[value, 10 + place, None] for place, value in enumerate(scores)]
    meta = {
        "token_logprobs": [top[each - 10] for each in tokens],
        "top_logprobs": [top] * len(tokens),
    }
    both = {f"{side}_{name}": each for side in ("input", "output") for name, each in meta.items()}
    return {"output_ids": tokens, "meta_info": both}


@pytest.mark.parametrize(
    ("ours", "same_batches", "is_right"),
    [
        ([10, 10], True, True),
        ([11, 14], True, False),
        ([11, 14], False, True),
        ([10, 12], False, False),
    ],
)
def test_texts_part_only_at_a_near_tie_in_other_batches(ours, same_batches, is_right):
    _, faults = verdicts.same_text([reply([10, 10])], [reply(ours)], same_batches=same_batches)
    assert bool(faults) != is_right


@pytest.mark.parametrize(("error", "is_right"), [(1e-5, True), (1e-3, False), (torch.nan, False)])
def test_every_log_probability_counts(error, is_right):
    ours = reply([10, 10], [*SCORES[:4], SCORES[4] + error])
    assert bool(verdicts.same_logprobs([reply([10, 10])], [ours])[1]) != is_right


@pytest.mark.parametrize(
    ("shares", "fault"),
    [([0.4, 0.3, 0.15], None), ([0.3, 0.3, 0.25], "skewed"), ([0.4, 0.3, 0.15, 0.002], "outside")],
)
def test_draws_must_be_kept_and_fair(shares, fault):
    torch.manual_seed(0)
    tokens = 10 + torch.multinomial(torch.tensor(shares), 4000, replacement=True)
    _, faults = verdicts.fair_draws([reply(tokens.tolist())], top_p=0.8)
    assert [fault in each for each in faults] == [True] * bool(fault)


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        # 10 and 11 have followed 14 before.
        ([14, 10, 14, 11, 14, 12], []),
        ([14, 10, 14, 11, 14, 10], ["1 tokens are not DRY's", "DRY never acted"]),
        ([14, 10, 14, 11, 14, 14], ["1 tokens are not DRY's"]),
    ],
)
def test_dry_takes_the_best_token_that_repeats_nothing(text, faults):
    assert verdicts.follows_dry([text], [reply(text)], 1, 200)[1] == faults


def test_a_rate_is_of_the_inner_intervals_with_all_requests():
    lines = [(3, 9), (4, 1), (4, 100), (4, 300), (4, 2)]
    log = "".join(
        f"Decode batch, #running-req: {count}, #token: 9, gen throughput (token/s): {rate:.2f}, \n"
        for count, rate in lines
    )
    assert logged_rate(log, 4) == pytest.approx(150)
    with pytest.raises(RuntimeError, match="too few steps"):
        logged_rate(log, 3)
