"""The SGLang plugin's steps, beside SGLang's own on the same requests and real logits.

SGLang turns the model's logits into f32, and its pipeline overwrites that copy. So every call
starts with the conversion, and the floor is the conversion alone.
"""

import contextlib
import functools
import importlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import inputs
import timer
import torch
from case import FLOOR, SAMP, SGLANG, Call, Case, Meter, Work
from plugin import FILTERS, MOST_INPUTS, PENALTIES, SLOTS
from steps import OUTPUT, PROMPT, histories

BIASES = {"logit_bias": {str(token): token % 7 - 2.0 for token in range(0, 900, 3)}}
WORKLOADS: dict[str, dict[str, Any]] = {
    "greedy": {"temperature": 0},
    "t=.8": {"temperature": 0.8},
    "p=.95": {"top_p": 0.95},
    "k=50 p=.9": FILTERS,
    "k=50 p=.9 penalties": FILTERS | PENALTIES,
    "k=50 p=.9 penalties biases": FILTERS | PENALTIES | BIASES,
    "k=50 p=.9 logprobs=5": FILTERS | {"logprobs": 5},
    "k=50 p=.9 penalties logprobs=5": FILTERS | PENALTIES | {"logprobs": 5},
}
DRAFT_K = 8
METERS: list[Meter] = [timer.device, timer.with_host]

Setting = Callable[[], contextlib.AbstractContextManager[Any]]


@functools.cache
def start() -> tuple[Any, Any]:
    """The rig's module, which only a worker may import, and the rig."""
    module = importlib.import_module("sglang_rig")
    return module, module.Rig(inputs.DEVICE, inputs.VOCABULARY)


def make_logits(rows: int) -> list[torch.Tensor]:
    count = min(MOST_INPUTS, inputs.copies(rows * inputs.VOCABULARY * 2))
    return inputs.real(count, rows, inputs.VOCABULARY)


def under(setting: Setting, action: Callable[..., Any]) -> Callable[..., Any]:
    """For meters and checks, so that changing the setting is no part of a call's time."""

    def wrapped(*arguments: Any) -> Any:
        with setting():
            return action(*arguments)

    return wrapped


def check_step(params: dict[str, Any], logits: torch.Tensor, call: Call) -> None:
    """The tests compare everything. This makes sure that the timed calls do the same work."""
    module, rig = start()
    requests, results = histories(len(logits), PROMPT + OUTPUT).tolist(), []
    for each in (
        call,
        under(rig.without_samp, lambda x: module.sample(rig.theirs, x[0].float(), x[1])),
    ):
        # A step counts its tokens for the next one's penalties.
        results.append(
            each((logits, rig.batches(params, PROMPT, requests, [range(len(logits))])[0]))
        )
    (ours, our_top), (theirs, their_top) = results
    if params.get("temperature") == 0:
        assert ours.equal(theirs), "greedy tokens differ"
    scores = logits.float().log_softmax(-1)
    drawn = [scores.gather(1, each.long()[:, None]).mean() for each in (ours, theirs)]
    assert abs(drawn[0] - drawn[1]) < 8 / math.sqrt(len(logits)), "tokens are not equally likely"
    if "logprobs" in params:
        error = torch.stack(list(our_top)) - torch.stack(list(their_top))
        assert error.abs().max() < 1e-4, "log-probabilities differ"


def step_work(params: dict[str, Any], rows: int, peer: str) -> Work:
    logits = make_logits(rows)
    if peer == FLOOR:
        return Work(logits, {"": torch.Tensor.float}, METERS)
    module, rig = start()
    pipeline = rig.ours if peer == SAMP else rig.theirs
    setting: Setting = contextlib.nullcontext if peer == SAMP else rig.without_samp
    # Other requests for each call too, so that their counts leave the cache.
    numbers = [[(i * rows + row) % SLOTS for row in range(rows)] for i in range(len(logits))]
    with setting():
        batches = rig.batches(params, PROMPT, histories(SLOTS, PROMPT + OUTPUT).tolist(), numbers)
    return Work(
        list(zip(logits, batches, strict=True)),
        {
            "" if peer == SAMP else rig.backend: lambda x: module.sample(
                pipeline, x[0].float(), x[1]
            )
        },
        [under(setting, each) for each in METERS],
        under(setting, partial(check_step, params, logits[0])),
    )


def check_drafts(logits: torch.Tensor, call: Call) -> None:
    (shares, ids), exact = call(logits), logits.double().softmax(-1)
    for expected in exact.topk(DRAFT_K).values, exact.gather(1, ids):
        assert torch.allclose(shares.double(), expected, rtol=1e-4), "drafts are not the best"


def draft_work(rows: int, peer: str) -> Work:
    if peer == FLOOR:
        return step_work({}, rows, peer)
    (module, rig), logits = start(), make_logits(rows)
    setting: Setting = partial(rig.drafting, DRAFT_K) if peer == SAMP else rig.without_samp
    return Work(
        logits,
        {"": lambda x: module.draft(x.float(), DRAFT_K)},
        [under(setting, each) for each in METERS],
        under(setting, partial(check_drafts, logits[0])),
    )


_WORKS: dict[str, Callable[[int, str], Work]] = {
    **{name: partial(step_work, params) for name, params in WORKLOADS.items()},
    f"draft top {DRAFT_K}": draft_work,
}
CASES = [
    Case(
        f"SGLang {rows} {name}",
        partial(work, rows),
        [FLOOR, SGLANG],
        group="SGLang",
        is_inference=True,
    )
    for name, work in _WORKS.items()
    for rows in (1, 32, 256)
]
