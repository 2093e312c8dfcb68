"""An engine's sampling step and router: each with `samp.jit`, inputs, and a check by PyTorch."""

import math
import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import graph_timing
import torch
from torch import Tensor

import samp

SLOTS = 1024
PROMPT, OUTPUT = 1536, 512
BIASES = 300
TOP_LOGPROBS = 5
TEMPERATURE, TOP_K, TOP_P = 0.8, 50, 0.9
REPETITION, FREQUENCY, PRESENCE = 1.1, 0.2, 0.3
EXPERTS = 256

route = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "grouped_router.py"))["route"]


def draw(x: Any, slot: Any, position: Any, seed: Any, t: Any, k: Any, p: Any) -> Any:
    return samp.sample(x, seed[slot], position, temperature=t[slot], top_k=k[slot], top_p=p[slot])


without_edits = samp.jit(draw)


def penalise(x: Any, seen: Any, counts: Any, slot: Any, *penalties: Any) -> Any:
    repetition, frequency, presence = (each[slot, None] for each in penalties)
    x = samp.where(seen, x * samp.where(x > 0, 1 / repetition, repetition), x)
    return x - frequency * counts - samp.where(counts > 0, presence, 0)


@samp.jit
def by_tables(logits: Any, slot: Any, position: Any, penalised: Any, *tables: Any) -> Any:
    """vLLM's layout. A request without penalties reads nothing of the counts and the bits."""
    output_counts, prompt_bits, repetition, frequency, presence, *settings = tables
    row = samp.where(penalised[slot], slot, -1)
    counts = output_counts[row]
    seen = samp.unpack_bits(prompt_bits[row], logits.shape[-1]) | (counts > 0)
    x = penalise(logits.float(), seen, counts, slot, repetition, frequency, presence)
    return draw(x, slot, position, *settings)


@samp.jit
def by_lists(logits: Any, slot: Any, position: Any, history: Any, *tables: Any) -> Any:
    prompt, output, bias_ids, bias, repetition, frequency, presence, *settings = tables
    cols = logits.shape[-1]
    x = samp.add_at(logits.float(), bias_ids[slot], bias[slot])
    seen = samp.occurrences(history[slot], cols, lengths=prompt[slot] + output[slot]) > 0
    counts = samp.occurrences(history[slot], cols, starts=prompt[slot], lengths=output[slot])
    x = penalise(x, seen, counts, slot, repetition, frequency, presence)
    return draw(x, slot, position, *settings)


@samp.jit
def with_logprobs(logits: Any, slot: Any, position: Any, seed: Any, t: Any, k: Any, p: Any) -> Any:
    x = samp.truncate(logits.float() / t[slot, None], top_k=k[slot], top_p=p[slot])
    tokens, valid = samp.sample(x, seed[slot], position)
    return tokens, valid, *samp.gather_logprobs(x, tokens, TOP_LOGPROBS)


class Batch(NamedTuple):
    """A call's arguments, and what raises AssertionError if its results are wrong."""

    arguments: tuple[Tensor, ...]
    check: Callable[[Sequence[Tensor]], None]


class Workload(NamedTuple):
    function: Any
    batches: list[Batch]


def kept_logprobs(x: Tensor, slack: float) -> tuple[Tensor, Tensor]:
    """The best TOP_K and their ids, with -inf past the nucleus."""
    values, ids = (x / TEMPERATURE).topk(TOP_K)
    probabilities = values.softmax(-1)
    before = probabilities.cumsum(-1) - probabilities
    return values.masked_fill(before >= TOP_P + slack, -math.inf).log_softmax(-1), ids


def check_draws(x: Tensor, tokens: Tensor, valid: Tensor) -> None:
    logprobs, ids = kept_logprobs(x, 1e-4)
    lowest = x.gather(1, ids).masked_fill(logprobs.isinf(), math.inf).amin(-1)
    assert valid.all(), "a row is invalid"
    assert (x.gather(1, tokens[:, None])[:, 0] >= lowest - 1e-4).all(), "a token is not kept"


@dataclass
class Engine:
    """Makes workloads from rows of real logits, on their device."""

    logits: Tensor
    slots: int = SLOTS
    rotation_bytes: int = graph_timing.ROTATION_BYTES

    def __post_init__(self) -> None:
        self.device, self.cols = self.logits.device, self.logits.shape[1]
        self.penalties = [self._table(each) for each in (REPETITION, FREQUENCY, PRESENCE)]
        seeds = self._random(2**62, self.slots, dtype=torch.int64)
        self.settings = [seeds, self._table(TEMPERATURE), self._table(TOP_K), self._table(TOP_P)]

    def by_tables(self, rows: int, every: int = 1) -> Workload:
        history = self._history(PROMPT + OUTPUT)
        counts = self._counts(history[:, PROMPT:])
        in_prompt = self._counts(history[:, :PROMPT], -(-self.cols // 32) * 32).clamp_(max=1)
        shifts = torch.arange(32, device=self.device, dtype=torch.int32)
        bits = (in_prompt.view(self.slots, -1, 32) << shifts).sum(-1, dtype=torch.int32)
        penalised = torch.arange(self.slots, device=self.device) % every == 0

        def edit(x: Tensor, slot: Tensor) -> Tensor:
            return torch.where(penalised[slot, None], self._penalised(x, history[slot], PROMPT), x)

        return self._step(by_tables, rows, [penalised, counts, bits, *self.penalties], edit)

    def by_lists(self, rows: int, longer: int = 1) -> Workload:
        prompt, output = PROMPT * longer, OUTPUT * longer
        history = self._history(prompt + output)
        ids = self._random(self.cols, self.slots, BIASES)
        bias = torch.randn(self.slots, BIASES, device=self.device)

        def edit(x: Tensor, slot: Tensor) -> Tensor:
            biased = x.scatter_add(1, ids[slot].long(), bias[slot])
            return self._penalised(biased, history[slot], prompt)

        tables = [history, self._table(prompt), self._table(output), ids, bias, *self.penalties]
        return self._step(by_lists, rows, tables, edit)

    def without_edits(self, rows: int) -> Workload:
        return self._step(without_edits, rows, [], lambda x, _: x)

    def with_logprobs(self, rows: int) -> Workload:
        return self._step(with_logprobs, rows, [], lambda x, _: x)

    def router(self, rows: int) -> Workload:
        bias = torch.randn(EXPERTS, device=self.device) / 10
        shape = self._copies(rows * EXPERTS), rows, EXPERTS

        def batch(logits: Tensor) -> Batch:
            return Batch((logits, bias), lambda results: check_routes(logits, bias, *results))

        every = torch.randn(shape, device=self.device, dtype=torch.bfloat16)
        return Workload(route, [batch(each) for each in every])

    def _step(self, function: Any, rows: int, tables: list[Tensor], edit: Any) -> Workload:
        position = self._random(4096, rows, dtype=torch.int64)
        # Each batch has other slots too, so that the tables leave the cache as the logits do.
        order = torch.randperm(self.slots, device=self.device, dtype=torch.int32)

        def batch(number: int) -> Batch:
            logits = self.logits[self._random(len(self.logits), rows)]
            slot = order[(number * rows + torch.arange(rows, device=self.device)) % self.slots]

            def check(results: Sequence[Tensor]) -> None:
                x = edit(logits.float(), slot)
                check_draws(x, results[0], results[1])
                # The same seeds draw the same tokens, but where rounding decides a near tie.
                filters: dict[str, Any] = {
                    "temperature": TEMPERATURE,
                    "top_k": TOP_K,
                    "top_p": TOP_P,
                }
                if function is with_logprobs:
                    x, filters = samp.truncate(x / TEMPERATURE, top_k=TOP_K, top_p=TOP_P), {}
                    expected = kept_logprobs(logits.float(), 0)[0][:, :TOP_LOGPROBS]
                    wrong = ~torch.isclose(results[3][:, 1:], expected, atol=1e-4).all(-1)
                    assert wrong.sum() <= rows // 100, "log-probabilities differ"
                drawn = samp.sample(x, self.settings[0][slot], position, **filters).tokens
                assert (drawn != results[0]).sum() <= rows // 100, "tokens differ"

            return Batch((logits, slot, position, *tables, *self.settings), check)

        return Workload(function, [batch(i) for i in range(self._copies(rows * self.cols))])

    def _penalised(self, x: Tensor, history: Tensor, prompt: int) -> Tensor:
        counts = self._counts(history[:, prompt:])
        x = torch.where(
            self._counts(history) > 0, torch.where(x > 0, x / REPETITION, x * REPETITION), x
        )
        return x - FREQUENCY * counts - PRESENCE * (counts > 0)

    def _history(self, length: int) -> Tensor:
        """Random tokens, and in every eighth place a likely one, so that penalties change draws."""
        history = self._random(self.cols, self.slots, length)
        likely = self.logits.topk(8).indices.flatten().int()
        history[:, ::8] = likely[self._random(len(likely), self.slots, length // 8)]
        return history

    def _counts(self, ids: Tensor, cols: int | None = None) -> Tensor:
        counts = ids.new_zeros(len(ids), cols or self.cols)
        return counts.scatter_add_(1, ids.long(), torch.ones_like(ids))

    def _copies(self, elements: int) -> int:
        return min(graph_timing.MAX_COPIES, math.ceil(self.rotation_bytes / (2 * elements)))

    def _table(self, value: float) -> Tensor:
        dtype = torch.int32 if isinstance(value, int) else torch.float32
        return torch.full((self.slots,), value, dtype=dtype, device=self.device)

    def _random(self, limit: int, *shape: int, dtype: Any = torch.int32) -> Tensor:
        return torch.randint(limit, shape, dtype=dtype, device=self.device)


def check_routes(logits: Tensor, bias: Tensor, weights: Tensor, experts: Tensor) -> None:
    scores = logits.float().sigmoid()
    biased = (scores + bias).view(len(logits), 8, -1)
    merits = biased.topk(2).values.sum(-1)
    ranked = merits.topk(5).values
    allowed = biased.masked_fill((merits < ranked[:, 3:4])[:, :, None], -math.inf).flatten(1)
    is_right = (allowed.gather(1, experts.long()) - allowed.topk(8).values).abs().amax(-1) < 1e-5
    assert (is_right | (ranked[:, 3] - ranked[:, 4] < 1e-5)).all(), "experts differ"
    chosen = scores.gather(1, experts.long())
    assert torch.allclose(weights, 2.5 * chosen / chosen.sum(-1, keepdim=True)), "weights differ"


def workloads(engine: Engine) -> dict[str, Callable[[], Workload]]:
    filters = "k=50 p=.9"
    found: dict[str, Callable[[], Workload]] = {}
    for rows in 1, 32, 256:
        found[f"step {rows} penalties by tables, {filters}"] = partial(engine.by_tables, rows)
    for rows in 1, 32, 256:
        name = f"step {rows} penalties by lists, {BIASES} biases, {filters}"
        found[name] = partial(engine.by_lists, rows)
        found[f"{name}, history x10"] = partial(engine.by_lists, rows, 10)
    name = f"step 256 one request in 16 penalised by tables, {filters}"
    found[name] = partial(engine.by_tables, 256, 16)
    for rows in 1, 32, 256:
        found[f"step {rows} no edits, {filters}"] = partial(engine.without_edits, rows)
    name = f"step 256 {filters} processed logprobs={TOP_LOGPROBS}"
    found[name] = partial(engine.with_logprobs, 256)
    for rows in 1, 256, 16384:
        found[f"router {rows} x {EXPERTS} bf16"] = partial(engine.router, rows)
    return found
