"""The vLLM plugin's start and steps, beside vLLM's own on the same requests and real logits."""

import functools
import importlib
import math
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import inputs
import timer
import torch
from case import SAMP, VLLM, Call, Case, Meter, Work
from steps import OUTPUT, PROMPT, histories

SLOTS = 256
# vLLM takes over a millisecond for some calls, and a graph holds one for each input.
MOST_INPUTS = 64

FILTERS = {"temperature": 0.8, "top_k": 50, "top_p": 0.9}
PENALTIES = {"repetition_penalty": 1.1, "frequency_penalty": 0.2, "presence_penalty": 0.3}
SERVERS: dict[str, dict[str, Any]] = {
    "default": {},
    "greedy drafts": {"drafts": 3},
    "random drafts": {"drafts": 3, "draft_dtype": torch.bfloat16},
    "blocks": {"drafts": 3, "draft_dtype": torch.bfloat16, "method": "block"},
    "masks": {"return_sampling_mask": True, "logprobs_mode": "processed_logprobs"},
}
# A name, the server, and the requests' parameters.
WORKLOADS: list[tuple[str, str, dict[str, Any]]] = [
    ("k=50 p=.9", "default", FILTERS),
    ("greedy", "default", {"temperature": 0}),
    ("t=.8", "default", {"temperature": 0.8}),
    ("p=.95", "default", {"top_p": 0.95}),
    ("k=50 p=.9 penalties", "default", FILTERS | PENALTIES),
    ("k=50 p=.9 logprobs=5", "default", FILTERS | {"logprobs": 5}),
    ("k=50 p=.9 greedy drafts", "greedy drafts", FILTERS),
    ("k=50 p=.9 random drafts", "random drafts", FILTERS),
    ("t=.8 random drafts", "random drafts", {"temperature": 0.8}),
    ("k=50 p=.9 block verification", "blocks", FILTERS),
    ("k=50 p=.9 sampling mask", "masks", FILTERS),
    ("k=1024 p=.95 sampling mask", "masks", {"top_k": 1024, "top_p": 0.95}),
]

# Logits, and the batch that they are for.
Input = tuple[Any, Any]


@functools.lru_cache(1)
def start(server: str) -> tuple[Any, list[Any]]:
    """A rig, and the requests that it holds."""
    from vllm_rig import Rig

    # Or else a fallback would time vLLM against itself.
    os.environ["SAMP_VLLM"] = "strict"
    longest = PROMPT + OUTPUT + 8
    return Rig(inputs.DEVICE, inputs.VOCABULARY, SLOTS, max_length=longest, **SERVERS[server]), []


def admit(server: str, params: dict[str, Any]) -> tuple[Any, list[Any]]:
    from vllm.sampling_params import SamplingParams

    rig, requests = start(server)
    while requests:
        rig.remove(requests.pop())
    settings = SamplingParams(**params)
    for history in histories(SLOTS, PROMPT + OUTPUT).tolist():
        requests.append(rig.add(settings, history[:PROMPT], history[PROMPT:]))
    rig.admit()
    rig.append(requests, 0)
    return rig, requests


def make_inputs(rig: Any, requests: list[Any], count: int, logits: Any) -> list[Input]:
    """Other logits and other requests for each call, so that both leave the cache."""
    drafts, cache = rig.states.num_speculative_steps, rig.speculator.draft_logits
    # For each slot, rows of the model's and of a drafter that is a little off.
    picks = torch.randint(len(logits), (SLOTS, drafts + 1), device=inputs.DEVICE)
    drafter = logits[picks[:, :-1]]
    drafter += torch.randn_like(drafter) / 2
    drafted = drafter.argmax(-1)
    if cache is not None:
        cache.values.copy_(drafter)
        q = (drafter.float() / float(rig.sampler.sampling_states.temperature.np[0])).softmax(-1)
        drafted = torch.multinomial(q.flatten(0, 1), 1).view(SLOTS, drafts)
    proposals = drafted.tolist()

    made = []
    size = count * (drafts + 1) * inputs.VOCABULARY * logits.itemsize
    for number in range(min(MOST_INPUTS, inputs.copies(size))):
        chosen = [requests[(number * count + each) % SLOTS] for each in range(count)]
        batch = rig.batch(chosen, [proposals[each.slot] for each in chosen])
        made.append((logits[picks[batch.idx_mapping].flatten()], batch))
    return made


def check(rig: Any, given: Input, call: Call) -> None:
    """The tests compare everything. This makes sure that the timed calls do the same work."""
    logits, batch = given
    ours, theirs = call(given), rig.theirs(logits, batch)
    if rig.sampler.sampling_states.any_greedy(batch.idx_mapping_np):
        assert ours.sampled_token_ids.equal(theirs.sampled_token_ids), "greedy tokens differ"
    first_rows = logits[batch.cu_num_logits[:-1].long()].float()
    drawn = [
        first_rows.log_softmax(-1).gather(1, each.sampled_token_ids[:, :1])
        for each in (ours, theirs)
    ]
    margin = 8 / math.sqrt(len(first_rows))
    assert abs(drawn[0].mean() - drawn[1].mean()) < margin, "tokens are not equally likely"
    counts = [each.num_sampled.float().mean() for each in (ours, theirs)]
    assert abs(counts[0] - counts[1]) < margin, "drafts are not accepted as often"
    if theirs.logprobs_tensors is not None:
        best = [each.logprobs_tensors.logprobs[:, 1] for each in (ours, theirs)]
        assert (best[0] - best[1]).abs().max() < 1e-4, "log-probabilities differ"


def step_work(server: str, params: dict[str, Any], count: int, peer: str) -> Work:
    rig, requests = admit(server, params)
    made = make_inputs(rig, requests, count, inputs.real_rows(inputs.VOCABULARY))
    meters = [timer.device, timer.with_host]
    if peer == SAMP:
        return Work(made, {"": lambda each: rig.ours(*each)}, meters, partial(check, rig, made[0]))

    def their_meter(meter: Meter, _: Call, given: Sequence[Input]) -> Any:
        """Swapping vLLM's own function back in is no part of its time."""
        with importlib.import_module("vllm_rig").their_logprobs():
            return meter(lambda each: rig.call_theirs(*each), given)

    route = "with FlashInfer" if rig.their_sampler.use_flashinfer else ""
    routes = {route: lambda each: rig.theirs(*each)}
    return Work(made, routes, [partial(their_meter, each) for each in meters])


def start_work(peer: str) -> Work:
    """The first step compiles and checks every kernel that the server can need."""
    return step_work("default", FILTERS, 1, peer)._replace(meters=[timer.first_call], check=None)


STARTS = [Case("vLLM's warm-up", start_work, is_cold=True, is_inference=True)]
STEPS = [
    Case(
        f"vLLM {count} {name}",
        partial(step_work, server, params, count),
        [VLLM],
        group=server,
        is_inference=True,
    )
    for name, server, params in WORKLOADS
    for count in (1, 32, 256)
]
