"""Random Python programs agree with plain PyTorch, fused and unfused.

SAMP_RANDOM_PROGRAMS=FIRST:END runs other seeds.
"""

import os
import random
from math import inf

import pytest

import samp

torch = pytest.importorskip("torch")

import plain  # noqa: E402

SEEDS = range(*map(int, os.environ.get("SAMP_RANDOM_PROGRAMS", "0:40").split(":")))
ROWS, SLOTS = 4, 5

# Each line changes x, and is exact, so that a selection never depends on rounding. `old` is an
# earlier x, and a name in braces stands for any of its WORDS.
EDITS = [
    "x = x * {number}",
    "x = x / t[:, None]",
    "x = x + bias",
    "x = samp.maximum(x, old - 1)",
    "x = samp.where(old > {number}, x, x - 2)",
    "x = x.clamp(max=4).{half}().float()",
    "x = x - x.amax(-1, keepdim=True)",
    "x = x + dense[slot]",
    "x = samp.add_at(x, ids[slot], values[slot])",
    "x = samp.add_at(x, ids[slot], values[slot] * {number}, lengths=length[slot] % 7)",
    "x = samp.add_at(x, samp.topk(old, 3).indices, -values[slot][:, :3].abs())",
    "x = x - {number} * samp.occurrences(history[slot], cols{range})",
    "x = samp.where(samp.occurrences(history[slot], cols{range}) > 0, x / 2, x)",
    "x = x.masked_fill(samp.unpack_bits(words[slot], cols), -inf)",
    "x = samp.truncate(x, {filters})",
    "x = samp.truncate(x, {wide_filters})",
    "x = (groups(x) - groups(old).amax(-1, keepdim=True).clamp(-1, 1)).flatten(1)",
]
RESULTS = [
    "x",
    "x[:, 1:4] * {number}",
    "samp.topk(x, {k})",
    "samp.topk(samp.log_softmax(x), {k}).values",
    "samp.argmax(old)",
    "samp.entropy(x)",
    "x.logsumexp(-1)",
    "(x > {number}).sum(-1)",
    "groups(x).topk(2).values.sum(-1)",
    "samp.occurrences(history[slot], cols{range}).sum(-1)",
    "samp.gather_logprobs(x, samp.argmax(old), {k})",
]
DRAWS = [
    "drawn = samp.sample(x, seed[slot], position)",
    "drawn = samp.sample(x, seed[slot], position, temperature=t)",
    "drawn = samp.sample(x, 7, position + 1, temperature=t, {filters})",
]
WORDS = {
    "number": ["0.5", "1.25", "3", "real"],
    "half": ["half", "bfloat16"],
    "k": ["1", "5", "12"],
    "range": ["", ", lengths=length[slot]", ", starts=length[slot], lengths=length[slot] + 9"],
    "filters": [
        "top_k=k",
        "top_k=k, top_p=p",
        "top_k=20, min_p=p / 9",
        "top_k=k, top_p=p, joint=True",
    ],
    "wide_filters": ["top_p=p", "min_p=0.003", "top_k=k + 70, top_p=0.97"],
}


class Table:
    """Indexed as a traced table is: a slot outside it gives zeros."""

    def __init__(self, rows):
        self.rows = rows

    def __getitem__(self, slot):
        return plain.take_rows(self.rows, slot)


def random_arguments(choose):
    cols = choose.choice([16, 52, 256, 1000, 2044, 4100, 20000])
    index = choose.choice([torch.int32, torch.int64])
    per_row = {
        "logits": (3 * torch.randn(ROWS, cols)).to(choose.choice([torch.float32, torch.bfloat16])),
        "slot": torch.randint(-1, SLOTS + 1, (ROWS,), dtype=index),
        "position": torch.randint(2**40, (ROWS,)),
        "t": 0.5 + torch.rand(ROWS),
        "k": torch.randint(1, 64, (ROWS,), dtype=index),
        "p": 0.3 + 0.8 * torch.rand(ROWS),
        "bias": torch.randn(cols),
        "real": 0.75,
    }
    tables = {
        "dense": torch.randn(SLOTS, cols),
        "ids": torch.randint(-2, cols + 2, (SLOTS, 6), dtype=index) // choose.choice([1, 8]),
        "values": 4 * torch.randn(SLOTS, 6),
        "history": torch.randint(-2, cols + 2, (SLOTS, choose.choice([5, 700])), dtype=index),
        "length": torch.randint(300, (SLOTS,), dtype=index),
        "words": torch.randint(-(2**31), 2**31, (SLOTS, -(-cols // 32)), dtype=torch.int32),
        "seed": torch.randint(2**62, (SLOTS,)),
    }
    return per_row, tables


def random_source(choose, parameters):
    def filled(line):
        return line.format(**{name: choose.choice(words) for name, words in WORDS.items()})

    lines = ["cols = logits.shape[-1]", "x = old = logits.float()"]
    for line in choose.sample(EDITS, choose.randint(2, 4)):
        lines += [filled(line), *["old = x"] * (choose.random() < 0.3)]
    results = [filled(each) for each in choose.sample(RESULTS, choose.randint(1, 2))]
    if choose.random() < 0.6:
        lines.append(filled(choose.choice(DRAWS)))
        results += ["drawn", "samp.gather_logprobs(x, drawn.tokens, 2)"][: choose.randint(1, 2)]
    lines.append(f"return {', '.join(results)},")
    return "\n    ".join([f"def program({', '.join(parameters)}):", *lines])


def defined(source, library):
    names = {"samp": library, "inf": inf, "groups": lambda x: x.view(x.shape[0], 4, -1)}
    exec(source, names)
    return names["program"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(device, seed):
    torch.manual_seed(seed)
    choose = random.Random(seed)
    per_row, tables = random_arguments(choose)
    source = random_source(choose, per_row | tables)
    print(source)
    expected = defined(source, plain)(*per_row.values(), *map(Table, tables.values()))
    arguments = plain.moved((per_row | tables).values(), device)
    for fuse in True, False:
        results = samp.jit(defined(source, samp), fuse=fuse)(*arguments)
        plain.assert_agree(results, expected, atol=3e-5, rtol=1e-5)
