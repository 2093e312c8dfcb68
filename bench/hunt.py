"""Programs that nobody has tuned the compiler for, beside torch.compile.

They are the example samplers, Transformers' processors, and a seeded sample from the generators of
the tests.
"""

import collections
import functools
import importlib.util
import itertools
import math
import random
import re
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import inputs
import processors
import programs
import timer
import torch
from case import COMPILED, SAMP, Call, Case, Work
from torch import Tensor
from traced import compiled

import samp
from samp._nested import leaves

sys.path += [str(inputs.ROOT / "examples"), str(inputs.ROOT / "test" / "python")]
samplers, generated, laws, prefixes = map(
    importlib.import_module, ("samplers", "generated", "laws", "prefixes")
)

ROWS = (1, 256)
HISTORY = 2048
FORMULAS, GENERATED = 24, 12
CHECKED_ROWS = 32
# Rounding may move the end of a kept set by so much of it.
MOST_DIFFERENT = 0.02

# A function, and what it takes after the logits.
Program = tuple[Callable[..., Any], Sequence[Any]]


def draw(x: Tensor, seed: Tensor) -> Any:
    return programs.draw(x, seed)  # type: ignore[no-untyped-call]


def per_row(rows: int, value: float) -> Tensor:
    return inputs.full(rows, value)[:, None]


def history(rows: int) -> Tensor:
    """It ends as it begins."""
    tokens = inputs.integers(8000, rows, HISTORY).long()
    tokens[:, -20:] = tokens[:, :20]
    return tokens


def drawn_from(function: Callable[..., Tensor], rows: int, *given: Any) -> Program:
    def program(x: Tensor, seed: Tensor, *given: Any) -> Any:
        return draw(function(x.float(), *given), seed)

    return program, (inputs.integers(2**30, rows), *given)


def counted(ids: Tensor, cols: int) -> Tensor:
    """`samp.occurrences`, so that torch.compile gets none of our kernels."""
    return ids.new_zeros(len(ids), cols).scatter_add(1, ids.clamp(min=0), (ids >= 0).long())


@functools.cache
def samplers_for_peers() -> Any:
    """A second copy of the example, which counts with PyTorch."""
    spec: Any = importlib.util.spec_from_file_location("samplers_for_peers", samplers.__file__)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module)["samp"] = types.SimpleNamespace(occurrences=counted)
    return module


def sampler(name: str, rows: int, peer: str) -> Program:
    chance = torch.rand(rows, 1, device=inputs.DEVICE)
    text = history(rows), inputs.integers(100, inputs.VOCABULARY) == 0
    settings = samplers.LLAMA_CPP
    if name == "llama_cpp with all stages":
        settings = settings | {"repetition": 1.1, "dry_multiplier": 0.8, "top_n_sigma": 3.0}
        settings |= {"typical": 0.95, "xtc_probability": 0.5}
    given = {
        "top_n_sigma": [1.0],
        "typical": [0.9],
        "xtc": [0.1, 0.5, chance],
        "dry": [*text, 0.8, 1.75, 2.0],
        "mirostat": [10.0],
        "llama_cpp": [*text, torch.cat([per_row(rows, v) for v in settings.values()], 1), chance],
    }[name.split()[0]]
    given = [per_row(rows, each) if isinstance(each, float) else each for each in given]
    module = samplers if peer == SAMP else samplers_for_peers()
    return drawn_from(getattr(module, name.split()[0]), rows, *given)


def processor(name: str, rows: int, _: str) -> Program:
    # The checks wait for the GPU, which fits no graph.
    torch.distributions.Distribution.set_default_validate_args(False)
    made = processors.make(name, inputs.VOCABULARY, inputs.DEVICE, HISTORY)
    ids = history(rows)
    # Some prepare their tensors in the first call.
    made(ids[:1], torch.zeros(1, inputs.VOCABULARY, device=inputs.DEVICE))
    return lambda x, ids: made(ids, x.float()), (ids,)


def prefix(filter_: Callable[..., Tensor], rows: int, _: str) -> Program:
    def filtered(x: Tensor, p: Tensor, k: Tensor) -> Tensor:
        found = filter_(x, p, k)
        return x.masked_fill(found, -math.inf) if found.dtype == torch.bool else found

    return drawn_from(filtered, rows, per_row(rows, 0.9), per_row(rows, 50).long())


def formula(logits: str, text: str, rows: int, _: str) -> Program:
    function = laws.program([text], logits)
    function.__globals__["draw"] = draw
    other = inputs.real(2, rows, inputs.VOCABULARY)[1]
    return function, (
        other,
        inputs.integers(inputs.VOCABULARY, rows).long(),
        inputs.full(rows, 0.8),
    )


def with_views(seed: int, rows: int, _: str) -> Program:
    """The generator writes for short rows. No value may grow with the square of their length, and
    no line may cut them into single columns.
    """
    group, cols = generated.Group(seed), 64
    group.leadings = [(3,), (5,)]
    group.inputs = [generated.arguments_for(random.Random(0), v, (cols,)) for v in group.leadings]
    for attempt in itertools.count(seed * 100):
        writer = generated.Writer(group, attempt)
        with torch.enable_grad():
            lines = generated.accepted(group, writer.write(), collections.Counter())
        values = [each for each in writer._scopes[0].values() if isinstance(each, Tensor)]
        is_cut_up = re.search(r"split\(|unbind\(", "".join(lines))
        if lines and not is_cut_up and max(each.numel() for each in values) <= 3 * 4 * cols:
            break
    function = group.function(generated.body(lines))
    other = inputs.real(2, rows, inputs.VOCABULARY)[1]
    t, bias = (torch.randn(n, device=inputs.DEVICE) for n in (rows, inputs.VOCABULARY))
    ids = torch.arange(2, device=inputs.DEVICE).repeat(rows, 1)
    numbers = group.inputs[0][5:]
    return lambda x, y, *rest: function(x.float(), y.float(), *rest, *numbers), (
        other,
        t,
        bias,
        ids,
    )


def check(function: Callable[..., Any], given: Sequence[Any], call: Call) -> None:
    """Against eager PyTorch. Entries are compared in sorted order, since ties may move them."""
    with mock.patch.object(programs, "draw", side_effect=lambda logits, _: logits):
        expected = leaves(function(*given))
    for got, wanted in zip(call(given), expected, strict=True):
        got, wanted = (
            each[:CHECKED_ROWS].reshape(len(each[:CHECKED_ROWS]), -1) for each in (got, wanted)
        )
        if wanted.dtype != got.dtype:
            is_outside = wanted.gather(1, got).isneginf() & ~wanted.isneginf().all(-1, keepdim=True)
            assert is_outside.float().mean() <= 0.1, "tokens: outside the filters"
        elif wanted.is_floating_point():
            got, wanted = got.sort().values, wanted.sort().values
            count = (~got.isclose(wanted, 2**-6, 1e-3, equal_nan=True)).sum()
            assert count <= MOST_DIFFERENT * wanted.isfinite().sum(), f"{count} entries differ"


@functools.cache
def _program(make: Callable[[int, str], Program], rows: int, peer: str) -> Program:
    """The function that is timed must be the one that was compiled."""
    return make(rows, peer)


def work(make: Callable[[int, str], Program], rows: int, peer: str) -> Work:
    cols = inputs.VOCABULARY
    function, rest = _program(make, rows, peer)
    # Few rows stay in the cache, for both sides, as they would after the head's product.
    count = min(inputs.copies(rows * cols * 2), 16)
    batches = [(each, *rest) for each in inputs.real(count, rows, cols)]
    fused = samp.jit(function) if peer == SAMP else compiled(function)

    def judge(call: Call) -> None:
        """Inductor fails on some programs, which must show before a graph is captured."""
        check(function, batches[0], call) if peer == SAMP else call(batches[0])

    return Work(batches, {"": lambda given: leaves(fused(*given))}, [timer.device], judge)


def cases(makers: dict[str, Callable[[int, str], Program]]) -> list[Case]:
    return [
        Case(f"{name} {rows}", functools.partial(work, make, rows), (COMPILED,))
        for name, make in makers.items()
        for rows in ROWS
    ]


def formulas() -> dict[str, Callable[[int, str], Program]]:
    choose, found = random.Random("hunt"), {}
    for _ in range(FORMULAS):
        logits, text = laws.drawn(choose, "logits"), laws.drawn(choose, "formula")
        name = text if logits == "pass" else f"{logits}; {text}"
        found[name] = functools.partial(formula, logits, text)
    return {**found}


_SAMPLERS = "top_n_sigma", "typical", "xtc", "dry", "mirostat", "llama_cpp"
SAMPLERS = cases(
    {name: functools.partial(sampler, name) for name in (*_SAMPLERS, "llama_cpp with all stages")}
)
PROCESSORS = cases({name: functools.partial(processor, name) for name in processors.NAMES})
DRAWN = cases(
    {each.__name__: functools.partial(prefix, each) for each in prefixes.FILTERS}
    | formulas()
    | {f"views #{seed}": functools.partial(with_views, seed) for seed in range(GENERATED)}
)
