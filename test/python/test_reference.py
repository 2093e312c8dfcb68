"""The reference that ships accepts what the kernels give, and finds faults planted in that."""

import itertools
import re
from math import inf, nan
from pathlib import Path

import pytest

import samp

torch = pytest.importorskip("torch")

from samp._check.compare import Expected  # noqa: E402
from samp._check.reference import TYPES, elementwise, evaluate, integers, knows  # noqa: E402
from samp._check.reference.race import Numbers  # noqa: E402
from samp._check.rows import hard_rows  # noqa: E402

ROOT = Path(__file__).parents[2]


class Run:
    """A program, or a function to trace, with what its kernels give for some inputs."""

    def __init__(self, device, source, *inputs, rows=None, **statics):
        self.inputs = [x.to(device) if torch.is_tensor(x) else x for x in inputs]
        text = source if isinstance(source, str) else samp.jit(source).mlir(*inputs, **statics)
        self.program = samp.compile(text)
        results = self.program(*self.inputs, rows=rows)
        self.results = list(results) if isinstance(results, tuple) else [results]
        self.expected = Expected(self.program, self.inputs)

    def fault(self, place=None, planted=None):
        results = [planted if at == place else x for at, x in enumerate(self.results)]
        return self.expected.fault_in(results)

    def share_unknown(self, place):
        rows = [len(x) for x in self.results]
        values = evaluate(self.program._ops(), self.inputs, rows, is_careful=True)
        return values[place].unknown().float().mean()


def sampler_inputs(rows, cols, dtype=torch.float32):
    logits, *settings = hard_rows(rows, cols, dtype, "cpu", seed=cols)
    seed, position = torch.randint(-(2**62), 2**62, (2, rows))
    return logits, seed, position, *settings


def random_words(rows, cols):
    return torch.randint(-(2**31), 2**31, (rows, -(-cols // 32)), dtype=torch.int32)


def test_every_op_is_known():
    dialect = (ROOT / "dialect/Samp/SampOps.td").read_text()
    names = [f"samp.{name}" for name in re.findall(r'Samp_Op<"(\w+)"', dialect)]
    page = (ROOT / "docs/ops.md").read_text().partition("## Elementwise ops")[2]
    prefix = None
    for kind, listed in re.findall(r"^\| ?(`\w+`[^|]*)?\| ((?:`\w+` )+)\|", page, re.MULTILINE):
        prefix = kind.split("`")[1] if kind else prefix
        names += [f"{prefix}.{name}" for name in re.findall(r"\w+", listed)]
    assert {"samp.sample", "arith.addf", "math.powf"} < set(names)
    assert [name for name in names if not knows(name)] == []


def test_philox_gives_its_published_words():
    def uniform(seed, position, stream, contender):
        numbers = Numbers(torch.tensor([seed]), torch.tensor([position]), stream)
        return numbers.uniform(torch.tensor([contender])).item()

    assert uniform(0, 0, 0, 0) == pytest.approx(0x6627E8D5 / 2**32, rel=1e-7)
    assert uniform(-1, -1, 2**32 - 1, 2**32 - 1) == pytest.approx(0x408F276D / 2**32, rel=1e-7)


def example_input(name, argument):
    dtype, shape = TYPES[argument["type"]], [size or 8 for size in argument["shape"]]
    if name == "offsets":
        return torch.tensor([2, 2, 3, 5, 4, 6, 8, 9], dtype=dtype)
    if not dtype.is_floating_point:
        return torch.randint(-1, 4, shape, dtype=dtype)
    if len(shape) == 2:
        return hard_rows(*shape, dtype, "cpu").logits
    return torch.rand(shape, dtype=dtype)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.mlir")), ids=lambda path: path.stem)
def test_an_example(device, path):
    program = samp.compile(path.read_text())
    inputs = map(example_input, program.input_names, program._ops()["arguments"])
    run = Run(device, path.read_text(), *inputs)
    assert run.fault() is None
    assert run.fault(0, run.results[0] + 1) is not None


def draw(logits, seed, position, t, k, p, m, words, *, joint):
    filters = {"top_k": k, "top_p": p, "min_p": m, "joint": joint}
    return samp.sample(logits, seed, position, temperature=t, bitmask=words, logprobs=3, **filters)


@pytest.mark.parametrize(
    ("rows", "cols", "dtype", "joint"),
    [(300, 50, "f16", False), (300, 700, "f32", True), (200, 4500, "bf16", False)],
)
def test_draws_are_exact(device, rows, cols, dtype, joint):
    inputs = sampler_inputs(rows, cols, TYPES[dtype])
    run = Run(device, draw, *inputs, random_words(rows, cols), joint=joint)
    assert run.fault() is None
    assert run.share_unknown(0) < 0.02

    off = [torch.zeros_like(x) + value for x, value in zip(run.inputs[4:7], (0, 1, 0), strict=True)]
    unfiltered = run.program(*run.inputs[:4], *off, run.inputs[7])[0]
    first = int((unfiltered != run.results[0]).nonzero()[0])
    planted = run.results[0].clone()
    planted[first] = unfiltered[first]
    assert run.fault(0, planted).endswith(
        f"in 1 of {rows} rows: [{first}] is {planted[first]}, expected {run.results[0][first]}"
    )
    assert run.fault(3, run.results[3] + 1e-3) is not None


def test_an_invalid_rows_token_is_zero(device):
    logits = torch.tensor([[0, 1, nan, nan], [-inf, 1, nan, 2], [0, nan, 1, nan], [-inf] * 4])
    words = torch.tensor([[15], [15], [12], [14]], dtype=torch.int32)
    run = Run(device, lambda x, words: samp.sample(x, 1, 2, bitmask=words), logits, words)
    assert run.fault(0, torch.tensor([0, 2, 3, 0])) is not None
    assert run.fault() is None


def truncated(logits, seed, position, t, k, p, m):
    kept = samp.truncate(logits, top_k=k, top_p=p)
    tokens, _ = samp.sample(kept, seed, position, temperature=t, min_p=m)
    return kept, tokens, samp.gather_logprobs(kept, tokens, 2), samp.entropy(kept)


def test_kept_sets(device):
    run = Run(device, truncated, *sampler_inputs(60, 4200))
    assert run.fault() is None
    assert run.share_unknown(1) < 0.05
    logits, kept = run.inputs[0], run.results[0]
    one_more, one_fewer = kept.clone(), kept.clone()
    best_dropped = logits[0].masked_fill(kept[0] > -inf, -inf).argmax()
    one_more[0, best_dropped] = logits[0, best_dropped]
    one_fewer[0, kept[0].masked_fill(kept[0] == -inf, inf).argmin()] = -inf
    assert run.fault(0, one_more) is not None
    assert run.fault(0, one_fewer) is not None


def test_a_token_at_the_boundary_may_fall_on_either_side():
    program = samp.compile(samp.jit(lambda x: samp.truncate(x, top_p=0.5)).mlir(torch.zeros(1, 8)))
    expected = Expected(program, [torch.zeros(1, 8)])
    cuts = [torch.tensor([[0.0] * count + [-inf] * (8 - count)]) for count in range(9)]
    assert [count for count in range(9) if expected.fault_in([cuts[count]]) is None] == [4, 5]


def selections(x, lengths, starts):
    groups = x.view(x.shape[0], 4, -1)
    return (
        samp.topk(samp.log_softmax(x), 5),
        samp.topk(x, 70, lengths=lengths, starts=starts, largest=False, sorted=False),
        groups.topk(2).indices.flatten(1),
        groups.sum(-1),
        (x.softmax(-1) * x.clamp(-9, 9)).sum(-1),
    )


def test_selection_and_ties(device):
    logits = hard_rows(100, 200, torch.float32, "cpu").logits
    logits[0], logits[1, :3] = 0, torch.tensor([-0.0, 0.0, -nan])
    run = Run(device, selections, logits, *torch.randint(-20, 220, (2, 100)))
    assert run.fault() is None
    swapped = run.results[1].clone()
    swapped[0, :2] = swapped[0, :2].flip(0)
    assert run.fault(1, swapped).endswith("[0, 0] is 1, expected 0")


def edited(x, slot, ids, values, history, lengths, words, bias):
    x = samp.add_at(x + bias, ids[slot], values[slot], lengths=lengths[slot])
    counts = samp.occurrences(history[slot], 40, starts=slot - 2, lengths=lengths[slot])
    return (x - 0.3 * counts).masked_fill(samp.unpack_bits(words[slot], 40), -inf)


def test_edits(device):
    ids, history = torch.randint(-2, 43, (2, 5, 30))
    tables = ids, 1e3 * torch.randn(5, 30), history, torch.randint(-2, 35, (5,))
    inputs = torch.randn(8, 40), torch.arange(-1, 7), *tables, random_words(5, 40), torch.randn(40)
    run = Run(device, edited, *inputs)
    assert run.fault() is None
    assert run.fault(0, run.results[0].nextafter(run.results[0] + 1)) is not None


def approximate(x, seed, position, t, k, p, m):
    capped = 30 * (x / 30).tanh()
    tokens, _ = samp.sample(capped, seed, position, temperature=t, top_k=k, top_p=p, min_p=m)
    change = (capped.exp().log() - capped).abs().sum(-1)
    return tokens, capped.logsumexp(-1) - capped.amax(-1), change, samp.topk(capped, 3)


def test_approximate_values_are_passed_on(device):
    run = Run(device, approximate, *sampler_inputs(100, 300))
    assert run.fault() is None
    assert run.fault(0, run.results[0].roll(1)) is not None
    assert run.fault(1, run.results[1] + 1e-3) is not None


def verify(draft, logits, q, bonus, offsets, seed, position, t, k, p, m, *, drafter):
    options = {"temperature": t, "top_k": k, "top_p": p, "min_p": m, drafter: q}
    return samp.reject_random(draft, logits, bonus, offsets, seed, position, max_draft=3, **options)


@pytest.mark.parametrize(("drafter", "cols"), [("draft_probs", 90), ("draft_logits", 2100)])
def test_rejection_is_exact(device, drafter, cols):
    offsets = torch.randint(5, (60,)).cumsum(0)
    logits = hard_rows(int(offsets[-1]), cols, torch.float32, "cpu").logits
    q = (logits + torch.randn_like(logits))[:, :-7].contiguous()
    draft = torch.where(torch.rand(len(q)) < 0.9, q.argmax(1), torch.randint(-1, 99, (len(q),)))
    q = q.softmax(1) if drafter == "draft_probs" else q
    per_request = torch.arange(60), offsets, *sampler_inputs(60, cols)[1:]
    run = Run(device, verify, draft, logits, q, *per_request, drafter=drafter)
    assert run.fault() is None
    assert run.share_unknown(0) < 0.05
    assert (run.results[0][:, 1] >= 0).any()


def test_rows_that_an_op_does_not_write_are_not_compared(device):
    def skipping(draft, logits, offsets, is_greedy):
        return samp.reject_greedy(
            draft, logits=logits, bonus=offsets, offsets=offsets, is_greedy=is_greedy, max_draft=1
        )

    inputs = torch.tensor([0, 0]), torch.eye(2), torch.tensor([1, 2]), torch.tensor([True, False])
    run = Run(device, skipping, *inputs)
    assert run.fault() is None
    assert run.fault(0, torch.tensor([[0, 1], [7, 7]], dtype=torch.int32)) is None
    assert run.fault(0, torch.tensor([[0, 7], [-1, -1]], dtype=torch.int32)) is not None


def test_numbers_stand_for_every_row(device):
    def spread(x, offsets, number):
        return samp.expand(x + number, offsets, num_tokens=5) * 2

    run = Run(device, spread, torch.tensor([1.0, 2.0]), torch.tensor([2, 5]), 0.5)
    assert run.fault() is None
    assert "expected torch.float32 [5]" in run.fault(0, run.results[0].double())


def edge_values(name):
    dtype = TYPES[name]
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if dtype.is_floating_point:
        sizes = [0, 1e-40, 1e-7, 0.5, 1, 1.5, 2.5, 3.3, 88, 100, 2**31, 2**63, 3e38, inf, nan]
        return torch.tensor([sign * size for size in sizes for sign in (1, -1)]).to(dtype)
    info = torch.iinfo(dtype)
    return torch.tensor([0, 1, -1, 7, -7, 33, 64, 2**24 + 1, info.max, info.min], dtype=dtype)


def elementwise_lines(name):
    """Each op on `%a` and `%b` of a type, with the type of its result."""
    if name[0] == "i":
        yield from (
            (f"{op} %a, %b : !t", name)
            for op in integers.FUNCTIONS
            if op[:6] == "arith." and op[6:9] not in ("ext", "tru")
        )
        yield "math.absi %a : !t", name
        signs = itertools.product("su", ("lt", "le", "gt", "ge"))
        for predicate in "eq", "ne", *map("".join, signs):
            yield f"arith.cmpi {predicate}, %a, %b : !t", "i1"
        casts = [("sitofp", "f32"), ("uitofp", "f32"), ("sitofp", "bf16")]
        casts += (
            [("trunci", "i32"), ("trunci", "i1")]
            if name == "i64"
            else [("extsi", "i64"), ("extui", "i64")]
        )
    else:
        for op in sorted(elementwise.NAMES - set(integers.FUNCTIONS)):
            short = op.partition(".")[2]
            if short in ("addf", "subf", "mulf", "divf", "copysign", "powf") or short[:3] in (
                "max",
                "min",
            ):
                yield f"{op} %a, %b : !t", name
            elif short == "fma":
                yield f"{op} %a, %b, %a : !t", name
            elif op.startswith("math.") or short == "negf":
                yield f"{op} %a : !t", "i1" if short.startswith("is") else name
        for predicate in "oeq", "one", "olt", "oge", "ord", "ueq", "une", "ule", "ugt", "uno":
            yield f"arith.cmpf {predicate}, %a, %b : !t", "i1"
        casts = list(itertools.product(("fptosi", "fptoui"), ("i32", "i64")))
        casts += [("truncf", "f16"), ("bitcast", "i32")] if name == "f32" else [("extf", "f32")]
    yield from ((f"arith.{op} %a : !t to tensor<?x{to}>", to) for op, to in casts)


@pytest.mark.parametrize("name", TYPES)
def test_elementwise_ops_on_edge_values(device, name):
    lines = list(elementwise_lines(name))
    types = [f"tensor<?x{result}>" for _, result in lines]
    labels = [
        f'{each} {{samp.name = "{line}"}}' for each, (line, _) in zip(types, lines, strict=True)
    ]
    text = "\n".join(
        [
            f"!t = tensor<?x{name}>",
            f"func.func @each(%a: !t, %b: !t) -> ({', '.join(labels)}) {{",
            *(f"%{at} = {line}" for at, (line, _) in enumerate(lines)),
            f"return {', '.join(f'%{at}' for at in range(len(lines)))} : {', '.join(types)} }}",
        ]
    )
    values = edge_values(name)
    a, b = values.repeat_interleave(len(values)), values.repeat(len(values))
    assert Run(device, text, a, b).fault() is None
