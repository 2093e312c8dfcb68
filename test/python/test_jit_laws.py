"""Rewrites save a read, and change no result by more than rounding."""

import functools
import re

import pytest

pytest.importorskip("torch")

import eager
import laws
import torch

import samp
from samp._check.trial import Trial

FORMULAS = [each for formulas in laws.ONE_READ.values() for each in formulas]
# So many share a kernel, and still have room for their fallbacks.
BATCHES = [each[at : at + 4] for each in laws.ONE_READ.values() for at in range(0, len(each), 4)]
TYPES = torch.float32, torch.bfloat16, torch.float16
rows = functools.cache(laws.hard_rows)


def explained(formulas, dtype=torch.bfloat16, **options):
    return samp.jit(laws.program(formulas), **options).explain(*rows(dtype))


def most_reads(text):
    return max(map(int, re.findall(r"(\d+) reads? of", text)))


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_takes_one_read(formula):
    text = explained([formula])
    assert most_reads(text) == 1
    assert re.search(r"^rewrite: .+ \(line \d+\)$", text, re.MULTILINE)


@pytest.mark.parametrize("number", range(len(BATCHES)))
def test_hard_rows_get_what_they_do_unfused(device, number):
    formulas, dtype = BATCHES[number], TYPES[number % len(TYPES)]
    assert most_reads(explained(formulas, dtype)) == 1
    assert not laws.faults(formulas, rows(dtype), device)


def test_drawn_formulas(device):
    counts, failures = laws.run_group(0, device, size=4)
    assert not failures, "\n".join(failures)
    assert counts["formulas rewritten"] >= 3


def test_every_schedule_gives_the_bits_that_the_reference_allows(device):
    formulas = ["p.topk(8)", "(p * (a - b)).sum(-1)", "x.std(-1)", "draw(2 * a - b, ids)"]
    function = samp.jit(laws.program(formulas))
    arguments = [each.to(device) for each in rows(torch.bfloat16)]
    assert function.explain(*arguments).count("rewrite: ") == len(formulas)
    with samp.warm_up(1, 1000):
        function(*arguments)
    assert Trial.of(functools.partial(function, *arguments)).first_fault() is None


@pytest.mark.parametrize(
    "formulas",
    [
        # The second pass stays.
        ["(p * a).sum(-1)", "(p * (p + 1e-10).log()).sum(-1)"],
        ["(p * a).sum(-1)", "p"],
        ["(a <= a.gather(-1, at) - y).sum(-1)"],
        # These masks leave most of a row.
        ["draw(keep(x, x < top - 1), ids)"],
        ["torch.where(p > 1e-9, (p + q).log(), 0).sum(-1)"],
        # Most rows would be in doubt.
        ["((p - q) ** 2).sum(-1)"],
    ],
)
def test_what_gains_nothing_stays_as_written(formulas):
    assert "rewrite" not in explained(formulas)


LOWEST = "torch.finfo(torch.float32).min"


@pytest.mark.parametrize(
    "formula",
    [
        f"(p * (a.masked_fill(y > 0, {LOWEST}) - b.masked_fill(y > 0, {LOWEST}))).sum(-1)",
        "(a.clamp(min=-1e30) - b.clamp(min=-1e30)).mean(-1)",
        "(a - b).exp().mean(-1)",
        "(a - b).argmax(-1)",
        "(t * a - t * b).logsumexp(-1)",
        "(a - y).var(-1)",
    ],
)
def test_masks_of_the_lowest_number_cancel_as_they_do_in_pytorch(device, formula):
    x, y, ids, t = (each[:2].clone() for each in rows(torch.float32))
    y = x + 5 + y / 30
    for each in x, y:
        each[0, ::3], each[1, ::3] = torch.finfo(torch.float32).min, -torch.inf
    assert not laws.faults([formula], (x, y, ids, t), device)


def test_a_cold_temperature_does_not_undo_a_subtracted_maximum(device):
    x = torch.zeros(2, laws.COLUMNS)
    x[:, :2] = 30
    y = (torch.arange(laws.COLUMNS) == 1) * torch.full((2, 1), 0.7)
    formulas = [f"((x - top) / {t} + y).logsumexp(-1)" for t in (1e-4, 1e-6)]
    assert not laws.faults(formulas, (x, y, torch.zeros(2).long(), torch.ones(2)), device)


def test_small_weights_survive_beside_a_large_one_that_is_masked(device):
    x = torch.zeros(1, laws.COLUMNS)
    x[0, 0], x[0, 1:3] = 39, -70
    formula = "torch.where(x < 0, (x - mean).exp(), 0).sum(-1).log()"
    assert not laws.faults([formula], (x, x, torch.zeros(1).long(), torch.ones(1)), device)


@pytest.mark.parametrize("fuse", [True, False])
def test_a_subnormal_probability_still_has_a_logarithm(device, fuse):
    x = torch.linspace(0, -100, laws.COLUMNS)[None]

    def program(x):
        p = x.softmax(-1)
        tiny = (x * 1.4).exp2()
        return (p * p.log()).sum(-1), (p > 0).sum(-1), tiny[:, -1].log(), (0.4**-x)[:, -1].log()

    results = samp.jit(program, fuse=fuse)(x.to(device) * 0.95)
    for got, expected in zip(results, program(x * 0.95), strict=True):
        torch.testing.assert_close(got.cpu(), expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize(
    "formula",
    [
        "torch.ones_like(x).scatter(1, x[:, :-2].topk(9).indices, 5.0).sum(-1)",
        "torch.ones_like(x[:, 2:]).scatter(1, x.topk(9).indices, 5.0).sum(-1)",
        "x.scatter(1, *x[:, :-2].sort(-1)[::-1]).amax(-1)",
        "draw(keep(x, x >= kth(x, 30)), ids, top_k=100, top_p=0.9)",
    ],
)
def test_a_list_stands_only_for_what_it_can(device, formula):
    x, y, ids, t = (each[:1].expand(16, *each.shape[1:]) for each in rows(torch.float32))
    assert not laws.faults([formula], (x, y, ids + torch.arange(16), t), device)


def test_without_fusion_nothing_is_rewritten():
    assert "rewrite" not in explained(["p.topk(8)"], fuse=False)


def test_fallbacks_never_cost_a_launch():
    formulas = [f"(p * {scale}).topk(1000)" for scale in (2, 3)]
    assert explained(formulas).startswith("program: 1 launch,")


def test_entries_that_only_rounding_makes_equal_rank_by_their_logits(device):
    x = torch.full((1, laws.COLUMNS), -1.0, device=device)
    x[0, 5], x[0, 9] = 0, 1e-9

    @samp.jit
    def rank(x, ids):
        logp = x.log_softmax(-1)
        return (logp >= logp.gather(-1, ids)).sum(-1), *logp.exp().topk(2)

    count, values, indices = rank(x, torch.tensor([[9]], device=device))
    assert values[0, 0] == values[0, 1]
    assert (indices.tolist(), count.tolist()) == ([[9, 5]], [1])


@pytest.mark.parametrize(
    "formula", ["(p * (p / q).log()).sum(-1)", "-(q * a).sum(-1) + x.var(-1) + (p * p).sum(-1)"]
)
def test_the_forward_of_a_loss_takes_one_read_too(device, formula, monkeypatch):
    reports, start = [], samp.Program.__init__

    def record(self, *arguments, **options):
        start(self, *arguments, **options)
        reports.append(self.explain())

    monkeypatch.setattr(samp.Program, "__init__", record)
    x, y, ids, t = (each[[0, 1, 3, 6, 7]] for each in rows(torch.float32))
    got = eager.outcome(samp.jit(laws.program([formula])), (x, y, ids, t), device)
    exact = eager.outcome(laws.program([formula], in_float64=True), (x, y, ids, t))
    eager.assert_same(got, [[each.float() for each in part] for part in exact])
    assert len(reports) >= 2
    assert [most_reads(each) for each in reports] == [1] * len(reports)


def test_a_fallback_sees_lists_and_tables(device):
    def step(x, y, ids, t, table):
        edited = samp.add_at(x + table[ids % 3 - 1], ids[:, None], t[:, None])
        seen = samp.occurrences(ids[:, None].expand(-1, 20) + torch.arange(20), x.shape[-1]) > 0
        logp = edited.masked_fill(seen & (y > 0), -2.0).log_softmax(-1)
        return *logp.exp().topk(3), (logp.exp() * y).sum(-1)

    table = torch.randn(2, laws.COLUMNS)
    arguments = [each.to(device) for each in (*rows(torch.float32), table)]
    function = samp.jit(step)
    assert function.explain(*arguments).count("rewrite: ") == 2
    assert Trial.of(functools.partial(function, *arguments)).first_fault() is None


@pytest.mark.parametrize("size", [2, 32])
def test_integer_sums_of_groups_come_from_a_masks_list(device, size):
    def program(x):
        is_kept = x > x.amax(-1, keepdim=True) - 3
        bits = torch.where(is_kept, 1 << torch.arange(x.shape[-1], device=x.device).int() % 32, 0)
        return bits.view(x.shape[0], -1, size).sum(-1, dtype=torch.int32)

    x = rows(torch.bfloat16)[0].repeat(1, 2)[:, :4160].contiguous()
    # Neighbours share a group, and these lie at the ends of the row and of a word.
    x[0, [0, 1, 31, 32, 4158, 4159]] = 50
    function = samp.jit(program)
    assert most_reads(function.explain(x)) == 1
    assert torch.equal(function(x.to(device)).cpu(), program(x))
