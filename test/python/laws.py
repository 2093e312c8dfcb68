"""Formulas that the compiler rewrites, and rows on which a careless rewrite would go wrong.

A formula is a line of PyTorch in the names of PRELUDE. It must give what it does with `fuse=False`,
or else be closer to float64 than that is.
"""

import functools
import math
import random

import torch

import samp
from samp._check.trial import Trial

# Just wide enough to be rewritten, and no multiple of a pack.
COLUMNS = 4099
PRELUDE = """
def program(x0, y0, ids, t):
    x, y, at, t = wide(x0), wide(y0), ids[:, None], t[:, None]
    {logits}
    a, b, p, q = x.log_softmax(-1), y.log_softmax(-1), x.softmax(-1), y.softmax(-1)
    top, mean = x.amax(-1, keepdim=True), x.mean(-1, keepdim=True)
    e = (x - top).exp()
    mass = e.sum(-1, keepdim=True)
    balanced = (torch.arange(x.shape[-1]) % 683 - 341) * (torch.arange(x.shape[-1]) < 4098) / 2**18
    return [{formulas}]
"""

# Each takes one read of x, and at most one of y.
ONE_READ = {
    "order": [
        "p.topk(8)",
        "x0.softmax(-1).topk(3)",
        "(e / mass).topk(70)",
        "(p * t).topk(4)",
        "(x - x.logsumexp(-1, keepdim=True) + t).topk(4, largest=False)",
        "(-a).topk(2)",
        "(p + 1e-10).log().max(-1)",
        "(1 - p).argmin(-1)",
        "(a >= a.gather(-1, at)).sum(-1)",
        "(p.gather(-1, at) < p).float().mean(-1) + (p > p[:, 3:4]).sum(-1)",
        "((a > a.gather(-1, at)) | (a == a.gather(-1, at)) & (y > 0)).sum(-1)",
        "(-a / 2 < -a.gather(-1, at) / 2).sum(-1)",
    ],
    "constant": [
        "draw(b + 1.5 * (a - b), ids)",
        "draw((2.5 * a - 1.5 * b).masked_fill(y < -3, -math.inf), ids, top_k=20, top_p=0.9)",
        "draw(cut(a / 0.7 - b / 4, top_p=0.8), ids)",
        "(a - 0.5 * b).argmax(-1)",
        "(a + b).log_softmax(-1).gather(-1, at)",
        "(a / t).logsumexp(-1)",
        "entropy(x - top - mass.log())",
    ],
    "sum": [
        "-(p * a).sum(-1)",
        "-(p * p.log2()).sum(-1)",
        "(p * (a - y.clamp(-1, 1).amax(-1, keepdim=True) / 3)).sum(-1)",
        "torch.special.entr(p).sum(-1)",
        "torch.where(p > 0, p * a, 0).sum(-1)",
        "(p * a).nan_to_num().sum(-1)",
        "(p * a.masked_fill(a.isinf(), 0)).sum(-1)",
        "(p * x).sum(-1)",
        "(e / mass * (e / mass).log()).sum(-1)",
        "mass",
        "(p * (a - b)).sum(-1)",
        "(q.xlogy(q) - q * a).sum(-1)",
        "(p * (p.log() - q.log())).sum(-1)",
        "((p - q) * (a - b)).sum(-1)",
        "torch.where(y > -math.inf, q * a, 0).sum(-1)",
        "(y.sigmoid() * a).sum(-1) / y.sigmoid().sum(-1)",
        "a.mean(-1)",
        "(balanced * a).sum(-1)",
        "(balanced * (x - top)).sum(-1)",
        "(p * (a * 2)).sum(-1)",
        "(p * p).sum(-1)",
        "(p * q).sqrt().sum(-1)",
        "(p * (p / q).log()).sum(-1)",
        "(p * a.clamp(min=torch.finfo(torch.float32).min)).sum(-1)",
        "(0.5 * (a + b)).exp().sum(-1)",
    ],
    "squares": [
        "x.std(-1) + a.var(-1)",
        "((x - top) ** 2 / t).mean(-1)",
        "torch.where(x > -1e4, (x - x.clamp(-9, 9).mean(-1, keepdim=True)).square(), 0).sum(-1)",
    ],
    "masks": [
        "draw(keep(x, x >= top - 2 * x.std(-1, keepdim=True)), ids)",
        "draw(keep(a, ~(p < 0.02 * t)), ids, temperature=t[:, 0])",
        "draw(keep(x / t, x >= kth(x, 20)), ids, top_p=0.8, top_k=70, min_p=0.1)",
        "draw(keep(x, (x > top - 9) | (t < 1)), ids, top_k=(ids % 70), top_p=0.9)",
        "draw(x.masked_fill((x < top - 9) & (t < 2), -math.inf).where(t > 1, x), ids, top_k=20)",
        "draw(x.masked_fill(-p.log2() > 6, -1e9), ids, temperature=t[:, 0])",
        "keep(x, x >= kth(x, 100)).log_softmax(-1).gather(-1, x.argmax(-1, keepdim=True))",
        "entropy(keep(x, x > top - 3) + y)",
        "keep(y, x >= kth(x, 5)).topk(3)",
        "keep((x - top).floor(), x > top - 6).argmax(-1)",
        "(p * (p > 0.01)).sum(-1) + torch.where(p > 0.05, a, 1e-3).sum(-1)",
        "draw(keep(x, (a + 3).abs() < 2), ids)",
        "torch.where(p >= 0.01, p, 2).amin(-1)",
        "keep(a, (p > 1e-3) & (y > 0)).amax(-1)",
        "draw(cut(cut(x, top_k=30) / t, top_p=0.7), ids)",
        "draw(torch.where(y > 0, cut(x, top_k=9) + 2, cut(x, top_k=9)), ids)",
        "(p >= 0.1 * p.amax(-1, keepdim=True)).sum(-1)",
    ],
    "selections": [
        "draw(torch.full_like(x, -math.inf).scatter(1, *x.topk(50)[::-1]), ids)",
        "draw(keep(x, among(x, p.topk(9).indices)) / t, ids)",
        "torch.zeros_like(x).scatter_add(1, x.topk(5).indices[:, 1:], y[:, :4]).sum(-1)",
        "a.bfloat16().topk(8)",
        "draw(keep(cut(x, top_k=20), cut(x, top_k=20) >= kth(cut(x, top_k=20), 5)), ids)",
        "keep(x, x >= kth(x, 40)).softmax(-1).amax(-1)",
    ],
}


def hard_rows(dtype, seed=0):
    """The arguments of a program. Each kind of row is in x, in y, and in both."""
    random = torch.Generator().manual_seed(seed)

    def kinds():
        def row(spread=3):
            return spread * torch.randn(COLUMNS, generator=random)

        def filled(value, share):
            return row().masked_fill(torch.rand(COLUMNS, generator=random) < share, value)

        def spot(value):
            return row().index_fill(0, torch.randint(COLUMNS, (1,), generator=random), value)

        lowest = torch.finfo(dtype).min
        return torch.stack(
            [
                *(row(), row(0.01), row(30), row().round(), row() * 0 + 2, spot(40)),
                *(row() + 50, row() - 200, row() + 1e4),
                *(filled(-math.inf, 0.5), filled(-math.inf, 0.9995), row() - math.inf),
                *(filled(lowest, 0.7), filled(-1e4, 0.7), row() * 0 + lowest),
                *(spot(-math.inf), spot(math.inf), spot(math.nan)),
            ]
        )

    both = kinds()
    plain = 3 * torch.randn(2, *both.shape, generator=random)
    near = both + 0.1 * torch.randn(both.shape, generator=random)
    x, y = torch.cat([kinds(), plain[0], both]), torch.cat([plain[1], kinds(), near])
    ids = torch.randint(COLUMNS, (len(x),), generator=random)
    t = torch.tensor([0.5, 1.25, 2, 0.75, -1, 1, 0])[(torch.arange(len(x)) + seed) % 7]
    return x.to(dtype), y.to(dtype), ids, t


def program(formulas, logits="pass", in_float64=False):
    """Eager PyTorch has no part in draws, and gives -1 for them."""

    def entropy(x):
        return torch.special.entr(x.softmax(-1)).sum(-1)

    names = {"math": math, "torch": torch, "keep": lambda x, kept: x.masked_fill(~kept, -math.inf)}
    names["kth"] = lambda x, k: x.topk(k).values[:, -1:]
    names["among"] = lambda x, ids: torch.zeros_like(x, dtype=torch.bool).scatter(1, ids, True)
    if in_float64:
        names |= {"wide": torch.Tensor.double, "entropy": entropy, "cut": lambda x, **_: x}
        names["draw"] = lambda x, seed, **_: seed * 0 - 1
    else:
        names |= {"wide": lambda x: x.float(), "entropy": samp.entropy, "cut": samp.truncate}
        names["draw"] = lambda x, seed, **filters: samp.sample(x, seed, 0, **filters).tokens
    exec(PRELUDE.format(logits=logits, formulas=", ".join(formulas)), names)
    return names["program"]


def _agree(got, expected):
    if not got.is_floating_point():
        return got == expected
    share = max(2e-5, 2 * torch.finfo(got.dtype).eps)
    return torch.isclose(got.double(), expected.double(), share, 2e-5, equal_nan=True)


def faults(formulas, arguments, device, logits="pass", may_round=False):
    """A line for each formula that is wrong in some row.

    Some formulas magnify their own rounding. If they `may_round`, the reference bounds that.
    """
    function, given = program(formulas, logits), [each.to(device) for each in arguments]
    outcomes = [samp.jit(function, fuse=fuse)(*given) for fuse in (True, False)]
    outcomes.append(program(formulas, logits, in_float64=True)(*arguments))

    @functools.cache
    def is_as_accurate_as_documented():
        return Trial.of(functools.partial(samp.jit(function), *given)).first_fault() is None

    found = []
    for formula, *results in zip(formulas, *outcomes, strict=True):
        parts = [each if isinstance(each, tuple) else (each,) for each in results]
        for part in zip(*parts, strict=True):
            got, unfused, exact = (each.cpu().reshape(len(each), -1) for each in part)
            is_right = _agree(got, unfused)
            are_finite = got.isfinite() & unfused.isfinite()
            is_right |= are_finite & ((got - exact).abs() < (unfused - exact).abs())
            if may_round and not is_right.all() and is_as_accurate_as_documented():
                is_right |= are_finite
            for row in (~is_right).any(1).nonzero()[:1, 0].tolist():
                values = (each[row, :8].tolist() for each in (got, unfused, exact))
                found.append(
                    "{}: row {} is {}, unfused {}, exactly {}".format(formula, row, *values)
                )
    return found


# For drawing formulas. Each name in braces stands for any of its entries.
GRAMMAR = {
    "formula": [
        "({monotone}).{selection}",
        "({summand}).sum(-1)",
        "({summand}).sum(-1)",
        "(lambda z: (z {relation} z.gather(-1, at)).sum(-1))({monotone})",
        "draw({linear}, ids)",
        "({linear}).logsumexp(-1)",
        "({linear}).var(-1)",
        "draw({masked}, ids)",
        "draw({masked}, ids, top_k=ids % 70, top_p=0.9)",
        "({masked}).{reduction}",
    ],
    "masked": [
        *("keep({linear}, {kept})", "keep({linear}, {kept})", "keep({masked}, {kept})"),
        "(lambda z: keep(z, z >= kth(z, 5)))({masked})",
        *(
            "({masked} {by} {factor})",
            "({masked} + y)",
            "torch.where(t < 1, x, x.masked_fill((x < top - 9) & (t < 2), -math.inf))",
            "cut({masked}, top_k=20)",
            "x.masked_fill(~{kept}, -1e30)",
        ),
    ],
    "kept": [
        *("(x >= kth(x, 9))", "(x > top - 3)", "(p >= 0.01 * t)", "~(-a > 5)", "(a * t > -4)"),
        *("among(x, x.topk(9).indices)", "among(x, ({monotone}).topk(3).indices)"),
        *("({kept} & {kept})", "({kept} | {kept})", "({kept} & ({guard}))", "(b > -5)"),
        *("(x > top - 9)", "({kept} | (t < 1))"),
    ],
    "reduction": ["logsumexp(-1)", "exp().sum(-1)", "max(-1)", "topk(3)", "isinf().sum(-1)"],
    "monotone": ["{log}", "{weight}", "{weight}", "({monotone}) {by} {factor}", "-({monotone})"],
    "selection": ["topk(3)", "topk(2, largest=False)", "max(-1)", "argmin(-1)"],
    "relation": [">", ">=", "<", "=="],
    "by": ["*", "/"],
    "factor": ["2", "-0.5", "t"],
    "log": ["a", "a", "b", "(x - top)", "(x - top - mass.log())"],
    "weight": [
        *("p", "p", "p", "q", "q", "e", "(e / mass)"),
        "({log} / 2).exp()",
        "{log}.exp2()",
        "({weight} / q)",
        "{weight}.pow(0.75)",
    ],
    "linear": [
        *("{log}", "{log}", "({log} {plus} {linear})", "({linear} {by} {factor})"),
        *("({log} + y)", "{log}.masked_fill(y < -2, -math.inf)"),
    ],
    "plus": ["+", "-"],
    "summand": [
        *("{weight}", "{weight} * {linear}", "{weight} * {linear}", "{weight} * {weight}"),
        *("{weight} * {weight}.log()", "({summand}) {by} {factor}", "{summand} + {summand}"),
        *("({summand}).nan_to_num(0, 0, 0)", "torch.where({guard}, {summand}, 0)"),
        *("{weight}.xlogy({weight})", "{weight} * torch.where({guard}, {linear}, 0)"),
    ],
    "guard": ["p > 0", "q != 0", "a.isfinite()", "b > -math.inf", "y > 0", "~(p == 0)"],
    "logits": ["pass", "pass", "x = x / 0.5", "x = x.masked_fill(y < -5, -math.inf)"],
}


def drawn(choose, name):
    words = {key: Drawn(choose, key) for key in GRAMMAR}
    return choose.choice(GRAMMAR[name]).format(**words)


class Drawn:
    """Anew in each place."""

    def __init__(self, choose, name):
        self._choose, self._name = choose, name

    def __format__(self, _):
        return drawn(self._choose, self._name)


def run_group(number, device, size=10):
    """As in generated.py."""
    choose = random.Random(f"laws {number}")
    arguments = hard_rows(choose.choice([torch.float32, torch.bfloat16, torch.float16]), number)
    logits = drawn(choose, "logits")
    formulas = [drawn(choose, "formula") for _ in range(size)]
    rewritten = [
        each
        for each in formulas
        if "rewrite: " in samp.jit(program([each], logits)).explain(*arguments)
    ]
    # Together, one that needs a second read would leave the others as they are.
    found = [
        line
        for each in rewritten
        for line in faults([each], arguments, device, logits, may_round=True)
    ]
    counts = {"formulas drawn": size, "formulas rewritten": len(rewritten)}
    return counts, [f"group {number}, {arguments[0].dtype}, {logits}: {each}\n" for each in found]
