"""Times the fused programs of examples/ beside `torch.compile` of the same formulas."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass

import graph_timing
import sampc_bench
import torch
from torch import Tensor

COLUMNS = [
    "program",
    "time_us",
    "floor_us",
    "over_floor",
    "torch_compile_us",
    "speedup",
    "schedule",
]


def logprobs(logits: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
    every = logits.log_softmax(-1)
    chosen = every.gather(-1, tokens[:, None])
    return chosen[:, 0], (every >= chosen).sum(-1), *every.topk(20)


def softcap_topk(logits: Tensor, temperature: Tensor) -> tuple[Tensor, ...]:
    return tuple((30 * torch.tanh(logits / 30) / temperature[:, None]).topk(8))


def moe_router(scores: Tensor) -> tuple[Tensor, ...]:
    best, experts = scores.float().log_softmax(-1).topk(8)
    probabilities = best.exp()
    return probabilities / probabilities.sum(-1, keepdim=True), experts.int()


def entropy(logits: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
    log_sum = logits.logsumexp(-1)
    mean = (logits.softmax(-1) * logits).sum(-1)
    return log_sum - mean, logits.gather(-1, tokens[:, None])[:, 0] - log_sum


@dataclass(frozen=True)
class Example:
    """`formula` has the name of the .mlir file."""

    formula: Callable[..., tuple[Tensor, ...]]
    per_row_operands: tuple[str, ...]
    rows: int = 1024
    cols: int = 151936
    dtype: str = "f32"

    def torch_microseconds(self) -> float:
        operands = {
            "tokens": torch.randint(self.cols, (self.rows,), device="cuda"),
            "temperature": torch.full((self.rows,), 0.8, device="cuda"),
        }
        rest = [operands[name] for name in self.per_row_operands]
        compiled = torch.compile(self.formula, fullgraph=True, dynamic=False)
        inputs = graph_timing.rotating_logits(self.rows, self.cols, self.dtype)
        return graph_timing.microseconds(lambda x: compiled(x, *rest), inputs)


EXAMPLES = [
    Example(logprobs, ("tokens",)),
    Example(softcap_topk, ("temperature",)),
    Example(moe_router, (), rows=16384, cols=256, dtype="bf16"),
    Example(entropy, ("tokens",)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sampc_bench.add_common_flags(parser)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device")

    table = sampc_bench.Table(COLUMNS, tsv=arguments.tsv)
    for example in EXAMPLES:
        name = example.formula.__name__
        path = sampc_bench.ROOT / "examples" / f"{name}.mlir"
        words = [str(path), "--rows", str(example.rows), "--device", "cuda"]
        [ours] = sampc_bench.measure(arguments.sampc, words)
        theirs = example.torch_microseconds()
        table.add(
            f"{name} {example.rows} {example.cols} {example.dtype}",
            ours.time_us,
            ours.floor_us,
            ours.time_us / ours.floor_us,
            theirs,
            theirs / ours.time_us,
            ours.schedule,
        )
    print(f"measured on: {torch.cuda.get_device_name()}", file=sys.stderr)


if __name__ == "__main__":
    main()
