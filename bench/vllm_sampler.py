"""Times vLLM's sampler and verifier beside the plugin's, on the same requests and real logits."""

import argparse
import itertools
import math
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import graph_timing
import real_logits
import sampc_bench
import torch
from vllm.sampling_params import SamplingParams
from vllm_rig import Rig, their_logprobs, tokens_of

import samp

DEVICE = "cuda"
COLS = 151936
SLOTS = 256
PROMPT, OUTPUT = 1536, 512
DRAFTS = 3
# vLLM takes over a millisecond for some calls, and a graph holds one for each input.
MOST_INPUTS = 64
HOST_CALLS = 40

FILTERS = {"temperature": 0.8, "top_k": 50, "top_p": 0.9}
PENALTIES = {"repetition_penalty": 1.1, "frequency_penalty": 0.2, "presence_penalty": 0.3}
BIASES = {"logit_bias": dict.fromkeys(range(0, 30000, 100), 0.5)}

SERVERS: dict[str, dict[str, Any]] = {
    "default": {},
    "processed": {"logprobs_mode": "processed_logprobs"},
    "mask": {"return_sampling_mask": True},
    "greedy drafts": {"drafts": DRAFTS},
    "random drafts": {"drafts": DRAFTS, "draft_dtype": torch.bfloat16},
}


class Workload(NamedTuple):
    server: str
    name: str
    params: dict[str, Any]

    @property
    def is_plain(self) -> bool:
        return self.params.keys() <= {"temperature"}


WORKLOADS = (
    Workload("default", "greedy", {"temperature": 0}),
    Workload("default", "t=.8", {"temperature": 0.8}),
    Workload("default", "k=50 p=.9", FILTERS),
    Workload("default", "p=.95", {"top_p": 0.95}),
    Workload("default", "min_p=.05", {"min_p": 0.05}),
    Workload("default", "k=50 p=.9 penalties", FILTERS | PENALTIES),
    Workload("default", "k=50 p=.9 penalties biases", FILTERS | PENALTIES | BIASES),
    Workload("default", "greedy logprobs=5", {"temperature": 0, "logprobs": 5}),
    Workload("default", "k=50 p=.9 logprobs=5", FILTERS | {"logprobs": 5}),
    Workload("default", "k=50 p=.9 penalties logprobs=5", FILTERS | PENALTIES | {"logprobs": 5}),
    Workload("processed", "k=50 p=.9 processed logprobs=5", FILTERS | {"logprobs": 5}),
    Workload("mask", "k=50 p=.9 sampling mask", FILTERS),
    Workload("greedy drafts", "greedy drafts, greedy", {"temperature": 0}),
    Workload("greedy drafts", "greedy drafts, k=50 p=.9", FILTERS),
    Workload("greedy drafts", "greedy drafts, k=50 p=.9 penalties", FILTERS | PENALTIES),
    Workload("random drafts", "random drafts, t=.8", {"temperature": 0.8}),
    Workload("random drafts", "random drafts, k=50 p=.9", FILTERS),
)

# Logits, and the batch that they are for.
Input = tuple[Any, Any]


def make_server(name: str) -> Rig:
    return Rig(DEVICE, COLS, SLOTS, max_length=PROMPT + OUTPUT + 8, **SERVERS[name])


def start_server(name: str, logits: Any) -> Rig:
    rig = make_server(name)
    before, start = samp.statistics(), time.perf_counter()
    rig.sampler.warm_up(logits)
    seconds, after = time.perf_counter() - start, samp.statistics()
    compiled, read = after.misses - before.misses, after.disk_hits - before.disk_hits
    print(f"{name}: warm in {seconds:.2f} s, {compiled} compiled, {read} read", file=sys.stderr)
    return rig


def admit(rig: Rig, workload: Workload, logits: Any) -> list[Any]:
    """Every eighth token of a history is a likely one, so that penalties change draws."""
    history = torch.randint(COLS, (SLOTS, PROMPT + OUTPUT))
    likely = logits.topk(8).indices.flatten().cpu()
    history[:, ::8] = likely[torch.randint(len(likely), history[:, ::8].shape)]
    params = SamplingParams(**workload.params)
    requests = [rig.add(params, each[:PROMPT], each[PROMPT:]) for each in history.tolist()]
    rig.admit()
    rig.append(requests, 0)
    return requests


def make_inputs(rig: Rig, requests: list[Any], count: int, logits: Any) -> list[Input]:
    """Other logits and other requests for each call, so that both leave the cache."""
    drafts, cache = rig.states.num_speculative_steps, rig.speculator.draft_logits
    # For each slot, rows of the model's and of a drafter that is a little off.
    picks = torch.randint(len(logits), (SLOTS, drafts + 1), device=DEVICE)
    drafter = logits[picks[:, :-1]]
    drafter += torch.randn_like(drafter) / 2
    drafted = drafter.argmax(-1)
    if cache is not None:
        cache.values.copy_(drafter)
        q = (drafter.float() / float(rig.sampler.sampling_states.temperature.np[0])).softmax(-1)
        drafted = torch.multinomial(q.flatten(0, 1), 1).view(SLOTS, drafts)
    proposals = drafted.tolist()

    inputs = []
    size = count * (drafts + 1) * COLS * logits.itemsize
    for number in range(min(MOST_INPUTS, math.ceil(graph_timing.ROTATION_BYTES / size))):
        chosen = [requests[(number * count + each) % SLOTS] for each in range(count)]
        batch = rig.batch(chosen, [proposals[each.slot] for each in chosen])
        inputs.append((logits[picks[batch.idx_mapping].flatten()], batch))
    return inputs


def check(rig: Rig, logits: Any, batch: Any) -> None:
    """The tests compare everything. This makes sure that the timed calls do the same work."""
    ours, theirs = rig.ours(logits, batch), rig.theirs(logits, batch)
    if rig.sampler.sampling_states.any_greedy(batch.idx_mapping_np):
        assert tokens_of(ours) == tokens_of(theirs), "greedy tokens differ"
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
        # vLLM's filters may keep tokens that tie with the last, which bf16 makes common.
        tolerance = 0.1 if rig.sampler.server.scores_processed else 1e-4
        assert (best[0] - best[1]).abs().max() < tolerance, "log-probabilities differ"


def with_host(call: Callable[[Input], object], inputs: Sequence[Input]) -> float:
    """From a call on an idle GPU until its results are there, in microseconds."""
    times = []
    for number in range(HOST_CALLS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call(inputs[number % len(inputs)])
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def measure(rig: Rig, inputs: list[Input]) -> list[float]:
    """vLLM's time and ours on the device, and then both with the host's."""

    def call(sample: Callable[[Any, Any], object], given: Input) -> object:
        return sample(*given)

    ours, theirs = partial(call, rig.ours), partial(call, rig.call_theirs)
    times = []
    for timer in graph_timing.microseconds, with_host:
        with their_logprobs():
            times.append(timer(theirs, inputs))
        times.append(timer(ours, inputs))
    return times


def run(
    rig: Rig, workload: Workload, counts: Sequence[int], logits: Any, table: sampc_bench.Table
) -> Iterator[tuple[float, float] | None]:
    """Adds each line to the table and yields its two ratios, or None if it failed."""
    torch.manual_seed(0)
    requests = admit(rig, workload, logits)
    for count in counts:
        try:
            inputs = make_inputs(rig, requests, count, logits)
            check(rig, *inputs[0])
            times = measure(rig, inputs)
        except Exception as error:
            print(f"{workload.name}, {count} requests: {error!r}", file=sys.stderr)
            yield None
        else:
            device, host = times[0] / times[1], times[2] / times[3]
            table.add(workload.name, str(count), *times[:2], device, *times[2:], host)
            yield device, host
    for request in requests:
        rig.remove(request)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regex that picks workloads")
    parser.add_argument("--logits", type=Path, help="from real_logits.py; else it runs the model")
    parser.add_argument("--requests", type=int, nargs="+", default=[1, 32, 256])
    parser.add_argument("--tsv", action="store_true", help="print tab-separated values")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device")
    if not all(1 <= each <= SLOTS for each in arguments.requests):
        parser.error(f"--requests: expected 1 to {SLOTS}")
    workloads = [each for each in WORKLOADS if re.search(arguments.filter, each.name)]
    if not workloads:
        parser.error(f"no workload matches {arguments.filter!r}")

    logits = real_logits.load(arguments.logits, COLS).to(DEVICE)
    samp.set_strict(True)
    # Or else a fallback would time vLLM against itself.
    os.environ["SAMP_VLLM"] = "strict"
    sampc_bench.Table.NAME_WIDTH = max(len(each.name) for each in workloads)
    columns = ["vllm_us", "samp_us", "ratio", "vllm_host_us", "samp_host_us", "host_ratio"]
    table = sampc_bench.Table(["workload", "requests", *columns], tsv=arguments.tsv)
    ratios, failures, with_flashinfer = [], 0, False
    for server, group in itertools.groupby(workloads, lambda each: each.server):
        rig = start_server(server, logits)
        with_flashinfer |= rig.their_sampler.use_flashinfer
        for workload in group:
            lines = list(run(rig, workload, arguments.requests, logits, table))
            failures += lines.count(None)
            ratios += [] if workload.is_plain else [each for each in lines if each]

    if ratios:
        device, host = map(statistics.geometric_mean, zip(*ratios, strict=True))
        summary = f"{device:.1f}x on the device and {host:.1f}x with the host"
        print(f"with filters, penalties or log-probabilities: {summary}", file=sys.stderr)
    uses = "with" if with_flashinfer else "without"
    print(f"measured on: {torch.cuda.get_device_name()}, {uses} FlashInfer", file=sys.stderr)
    if failures:
        sys.exit(f"{failures} lines failed")


if __name__ == "__main__":
    with torch.inference_mode():
        main()
