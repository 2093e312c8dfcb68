"""Spellings that PyTorch's own samples do not reach, and the library's ops on groups."""

import math

import pytest

import samp

torch = pytest.importorskip("torch")

import eager  # noqa: E402

F = torch.nn.functional
ROWS, GROUPS, COLS = 3, 4, 12


def banned_by_spare_column(x, ids):
    spare = F.pad(x, (0, 1), value=3.0) * 2
    return spare.scatter(1, ids.masked_fill(ids > 5, COLS), -1.0)[:, :COLS]


def assigned_to_columns(x, ids):
    y = x * 1
    y[:, [4, 0]] = x[:, :2] * 2
    y[:, [7, 8]] = x.new_tensor([1.5, 2.5])
    return y


def assigned_to_few(x, ids):
    y = x * 1
    y[:, 1:8:3] *= x[:, :3]
    y[:, -2:], y[:, 4:4] = x[:, :1], x[:, :0]
    y.view(-1, 4, 3)[:, 1::2, -1] = 5
    return y


def written_stack(x, ids):
    y = x * 2
    first, last = torch.stack([x, y]), torch.stack([x, y], -1)
    y += 1
    last[..., 0] = 3
    return first.sum(0), last.sum(-1)


SPELLINGS = {
    "isin of the columns": lambda x, ids: x * torch.isin(torch.arange(COLS), torch.tensor([1, 40])),
    "isin in every row": lambda x, ids: torch.isin(
        torch.arange(COLS).expand_as(x), torch.tensor([3, 3, -1] * 3), invert=True
    ),
    "isin of a long list": lambda x, ids: torch.isin(ids, torch.arange(0, 40, 3)),
    "isin of a token": lambda x, ids: torch.isin(ids[:, 0], torch.arange(0, COLS, 2)),
    "a spare column": banned_by_spare_column,
    "values for a list of columns": assigned_to_columns,
    "values for a few columns": assigned_to_few,
    "a distribution": lambda x, ids: torch.distributions.Categorical(logits=x).entropy(),
    "windows": lambda x, ids: x.unfold(-1, 3, 2).roll(1, -2).amax(-1),
    "a scatter that adds": lambda x, ids: x.detach().scatter(1, ids, 1.5, reduce="add"),
    "counts under a mask": lambda x, ids: (x * 0).long().scatter_add(1, ids, (x[:, :5] > 0).long()),
    "a mixture": lambda x, ids: torch.logsumexp(torch.stack([x, x * x - 1]) - 0.7, dim=0),
    "an ensemble": lambda x, ids: torch.stack([x, 2 * x, -x]).softmax(-1).mean(0).log(),
    "stacked rows": lambda x, ids: torch.stack([x[:, 0], x[:, 1], x[:, 2]]).std(dim=0),
    "a stack with ties": lambda x, ids: torch.stack([x, x.abs(), x.relu()], 1).amax(1, True)[:, 0],
    "a stack that is reshaped": lambda x, ids: torch.stack([x, -x], 1).view(-1, 6, 4).amin(1),
    "a stack that is written to": written_stack,
    "a median with a NaN": lambda x, ids: x.scatter(1, ids[:, :1], x[:, :1].sqrt()).median(-1),
    "the norm of zeros": lambda x, ids: F.normalize(x * (x[:, :1] > 0)) + (x * 0).norm(2, 1, True),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling(device, name):
    arguments = torch.randn(ROWS, COLS), torch.randint(COLS, (ROWS, 5))
    got = eager.outcome(samp.jit(SPELLINGS[name]), arguments, device)
    eager.assert_same(got, eager.outcome(SPELLINGS[name], arguments))


@pytest.mark.parametrize(
    "function",
    [
        lambda s, x: s,
        lambda s, x: s + x,
        lambda s, x: x * s,
        lambda s, x: s.sum(),
        lambda s, x: s[0],
    ],
)
def test_a_stack_in_front_of_the_rows_is_only_reduced(function):
    with pytest.raises(TypeError, match="a stack along dimension 0"):
        samp.jit(lambda x: function(torch.stack([x, x]), x)).mlir(torch.zeros(2, COLS))


def test_wide_rows_need_neither_groups_nor_a_sort(device):
    def program(x):
        mixed = torch.stack([x, x / 2], -1).logsumexp(-1)
        return (
            mixed.sum(-1),
            x.median(-1).values,
            x.kthvalue(3000).values,
            F.cosine_similarity(x, mixed),
        )

    given = [torch.randn(2, 4100)]
    report = samp.jit(program).explain(*given)
    assert ": 1 launch," in report
    assert "group" not in report
    eager.assert_same(
        eager.outcome(samp.jit(program), given, device), eager.outcome(program, given)
    )


# Too many ids for the gradient of a plain gather.
WIDE = {
    "flip": lambda x: x.flip(-1),
    "a stride": lambda x: x[:, 1::2],
    "unfold": lambda x: x.unfold(-1, 5, 2).flatten(1),
    "unfold with gaps": lambda x: x.unfold(-1, 3, 4).flatten(1),
    "repeat": lambda x: x.repeat(1, 2),
    "across groups": lambda x: x.view(-1, 4, 2100)[:, :, 7:].softmax(1).flatten(1),
    "a sort of groups": lambda x: x.view(-1, 84, 100).topk(60).values.flatten(1),
    "quantile": lambda x: x.quantile(0.3, -1),
}


@pytest.mark.parametrize("name", WIDE)
def test_the_gradient_of_a_wide_row(device, name):
    given = [torch.randperm(2 * 8400).view(2, -1) / 1024]
    got = eager.outcome(samp.jit(WIDE[name]), given, device)
    eager.assert_same(got, eager.outcome(WIDE[name], given))


def test_vmap_is_refused():
    with pytest.raises(TypeError, match=r"words.py:\d+: vmap cannot be traced"):
        samp.jit(lambda x: torch.vmap(torch.neg, 1, 1)(x)).mlir(torch.zeros(2, COLS))


def test_a_write_under_a_window_is_refused():
    def stale(x):
        y = x * 1
        windows = y.unfold(-1, 2, 1)
        y += 1
        return windows.sum(-1)

    with pytest.raises(ValueError, match="may share its memory"):
        samp.jit(stale).mlir(torch.zeros(2, COLS))


def test_a_new_tensor_that_is_stored_is_real():
    class Lazy:
        bias = None

        def __call__(self, x):
            if self.bias is None:
                self.bias = torch.zeros(x.shape[-1], device=x.device)
                self.bias[[1, 2]] = torch.tensor([3.0, 4.0])
            return x + self.bias

    x, lazy = torch.randn(ROWS, COLS), Lazy()
    traced = samp.jit(lambda x: lazy(x))
    torch.testing.assert_close([traced(x), traced(x), lazy(x)], [Lazy()(x)] * 3)


# Each takes groups, a token for each, and a share for each.
OPS = {
    "topk": lambda x, at, p: samp.topk(x, 3, largest=False, index_type="i32"),
    "topk with lengths": lambda x, at, p: samp.topk(x, 2, lengths=at),
    "argmax": lambda x, at, p: samp.argmax(x),
    "count_ge": lambda x, at, p: samp.count_ge(x, p),
    "logsumexp": lambda x, at, p: samp.logsumexp(x),
    "log_softmax": lambda x, at, p: samp.log_softmax(x),
    "entropy": lambda x, at, p: samp.entropy(x),
    "gather": lambda x, at, p: (samp.gather(x, at), samp.gather(x, torch.stack([at, at - 1], -1))),
    "gather_logprobs": lambda x, at, p: samp.gather_logprobs(x, at, 2),
    "sample": lambda x, at, p: samp.sample(x, at, 5, top_p=p, top_k=6),
    "truncate": lambda x, at, p: samp.truncate(x, top_p=p),
    "add_at": lambda x, at, p: samp.add_at(x, at[..., None], p[..., None]),
}


@pytest.mark.parametrize("name", OPS)
def test_an_op_takes_groups_as_it_takes_a_batch(device, name):
    def program(x, at, p):
        results = eager.leaves(OPS[name](x.view(-1, GROUPS, COLS), at, p))
        return [each.flatten(1) for each in results]

    x = torch.randn(ROWS, GROUPS, COLS).mul(2).round()
    x[0, 0, :5], x[0, 1], x[1, 2, 3], x[1, 3, 4] = -math.inf, -math.inf, math.inf, math.nan
    at = torch.randint(-1, COLS + 1, (ROWS, GROUPS))
    arguments = x.flatten(1), at, torch.rand(ROWS, GROUPS)
    got = eager.outcome(samp.jit(program), arguments, device)
    eager.assert_same(got, eager.outcome(program, arguments, device))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: samp.truncate(x.view(-1, 2, 65), top_p=x[:, 0]), r"a number or \[rows, 2\]"),
        (lambda x: samp.truncate(x.view(-1, 65, 2), top_p=0.5), "at most 64"),
        (lambda x: samp.topk(x.view(-1, 65, 2), 3), "topk: k: .*2"),
    ],
)
def test_groups_that_do_not_fit(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        samp.jit(function).mlir(torch.zeros(2, 130))


def test_explain_counts_the_reads_of_groups():
    report = samp.jit(lambda x: x.view(-1, 8, 1000).logsumexp(-1)).explain(torch.zeros(2, 8000))
    assert ": 1 launch, 2 reads of x\n" in report


@pytest.mark.parametrize("shape", [(2,), (2, 3)])
def test_explain_shows_the_backward(shape):
    weight = torch.ones(5000, requires_grad=True)

    @samp.jit
    def kl(x, y, t):
        a, b = (x / t).log_softmax(-1), (y * weight).log_softmax(-1)
        return (a.exp() * (a - b)).sum(-1), x.argmax(-1)

    x, before = torch.zeros(*shape, 5000, requires_grad=True), samp.statistics()
    report = kl.explain(x, x.detach(), 0.5)
    assert report.startswith("kl: 1 launch, 1 read of x, 1 read of y")
    assert "\nrewrite: a row's constants factor out of a sum" in report
    assert "\nkl_backward: 1 launch, 1 read of x, 1 read of y" in report
    assert samp.statistics().misses == before.misses
    with torch.no_grad():
        assert "backward" not in kl.explain(x, x, 0.5)
