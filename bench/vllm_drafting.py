"""The vLLM plugin's choice of drafts, beside vLLM's own on the same real logits."""

import math
from functools import partial
from typing import Any

import inputs
import plugin
import timer
import torch
from case import SAMP, VLLM, Call, Case, Work


def work(server: str, count: int, peer: str) -> Work:
    rig, _ = plugin.admit(server, {"temperature": 0.8})
    speculator, states = rig.speculator, rig.sampler.sampling_states
    # A speculator keeps copies of these on the device.
    tables = states.temperature.gpu.clone(), states.seeds.gpu.clone()
    number = torch.arange(count, device=inputs.DEVICE)
    position, step, rows = number + 100, number[0] + 1, inputs.real_rows(inputs.VOCABULARY)
    copies = min(plugin.MOST_INPUTS, inputs.copies(count * rows[0].nbytes))
    slots = [(number + each * count) % plugin.SLOTS for each in range(copies)]
    made = [(rows[each % len(rows)], each) for each in slots]

    def draft(choose: Any, given: Any) -> Any:
        logits, slot = given
        return choose(logits, position, slot, *tables, step, speculator.draft_logits)

    def check(call: Call) -> None:
        (logits, slot), cache = made[0], speculator.draft_logits
        ours = call(made[0])
        assert cache is None or cache.values[slot, 1].equal(logits), "the cache is not filled"
        theirs = draft(speculator.their_sample_draft, made[0])
        assert cache is not None or ours.equal(theirs), "greedy drafts differ"
        drawn = logits.float().log_softmax(-1).gather(1, torch.stack([ours, theirs], 1)).mean(0)
        assert abs(drawn[0] - drawn[1]) < 8 / math.sqrt(count), "drafts are not equally likely"

    choose = speculator.sample_draft if peer == SAMP else speculator.their_sample_draft
    # Drafting runs in CUDA graphs, so the host's time does not count.
    return Work(made, {"": partial(draft, choose)}, [timer.device], check)


CASES = [
    Case(
        f"vLLM {count} choosing {server}",
        partial(work, server, count),
        [VLLM],
        group=server,
        is_inference=True,
    )
    for server in ("greedy drafts", "random drafts")
    for count in (1, 32, 256)
]
