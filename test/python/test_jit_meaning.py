"""Traced values mean what tensors and numbers do: PyTorch's answer, or a refusal at the line."""

import inspect
import math
import numbers
from typing import NamedTuple

import pytest

import samp

torch = pytest.importorskip("torch")

import eager  # noqa: E402

F = torch.nn.functional


def arguments_of(function, **changed):
    random = torch.Generator().manual_seed(0)
    given = {
        "x": torch.randn(3, 4, generator=random),
        "flat": torch.ones(3, 4),
        "tied": torch.tensor([[2.0, 2, 0, 0], [-1, 0, 0, -1], [math.nan, 1, 1, -1]]),
        "huge": torch.tensor([[1e9, -1e9, 3e38, 16777217], [1e-30, -7.5, 2e20, -math.inf]]),
        "t": torch.tensor([0.5, 1, 2]),
        "bias": torch.randn(4, generator=random),
        "i": torch.tensor([[5, -7, 40, 0]] * 3, dtype=torch.int32),
        "ids": torch.tensor([[1, 1], [2, 0], [3, 3]]),
        "words": torch.tensor([[2**31 + 1, 7]], dtype=torch.uint32),
        "seeds": torch.tensor([2**63 + 2**40, 7], dtype=torch.uint64),
        "batch": torch.randn(2, 4, 4, generator=random),
        "labels": torch.randint(4, (2, 4), generator=random),
        "weights": torch.rand(2, 4, generator=random),
        "keep": 1 - 1e-9,
        "column": -1,
        "most": 2**63 - 1,
        "flag": True,
    } | changed
    return [given[each] for each in inspect.signature(function).parameters]


def a_ratio_to_a_copy_without_gradient(x):
    new = x.log_softmax(-1)[:, 1]
    with torch.no_grad():
        old, column, same = new.clone(), new[:, None], new.float()
    return (new - old).exp(), x * column, same


def a_clip_that_autograd_does_not_see(x):
    y = x * 3
    with torch.no_grad():
        y.clamp_(max=1)
        y[:, 0] = 5
    return y * y


def a_write_through_casts_that_change_nothing(x):
    y = x - 1
    y.float().to(torch.float32).contiguous().mul_(3)
    y.to(torch.float32, copy=True).zero_()
    return y


def views_follow_each_others_writes(x):
    y = x.clone()
    left, pairs = y[:, :2], y.view(-1, 2, 2)
    left += 10
    y[:, 2:] = left
    pairs.select(2, 1).add_(x[:, :2])
    with torch.no_grad():
        pairs.unbind(1)[0].neg_()
    return y, left, pairs.sum(-1)


def a_shape_changed_in_place(t, x):
    v = t * 2
    v.unsqueeze_(-1)
    return x * v


def a_batch_by_way_of_its_rows(batch, labels):
    sequences, positions, cols = batch.shape
    rows = batch.reshape(sequences * positions, cols).log_softmax(1)
    return rows.gather(1, labels.view(-1, 1)).view(sequences, positions)


AGREE = {
    "a ratio to a copy without gradient": a_ratio_to_a_copy_without_gradient,
    "a clip that autograd does not see": a_clip_that_autograd_does_not_see,
    "casts that change nothing": a_write_through_casts_that_change_nothing,
    "views follow each other's writes": views_follow_each_others_writes,
    "a shape changed in place": a_shape_changed_in_place,
    "torch.tensor detaches": lambda x: (x * torch.tensor(x), x * torch.as_tensor(x)),
    "a tensor is one": lambda x, t: x / t[:, None] if isinstance(t, torch.Tensor) else x,
    "a number is none": lambda x, keep: (
        -x if torch.is_tensor(keep) or hasattr(keep, "shape") else x
    ),
    "a number has its class": lambda x, keep, column, flag: [
        x + isinstance(each, kind)
        for each in (keep, column, flag, flag + flag, column / 2, keep > 0)
        for kind in (float, bool, numbers.Integral)
    ],
    "an attribute that cannot be traced is there": lambda x: x + hasattr(x, "lgamma"),
    "the deviation of a constant row": lambda flat: flat.std(-1),
    "equal extremes": lambda tied: (
        *(tied.amax(-1), tied.amin(-1), tied.max(-1).values, tied.min(-1).values),
        *(tied.view(-1, 2, 2).amax(-1), tied.view(-1, 2, 2).amin(1)),
    ),
    "equal probabilities": lambda flat, x: (flat * x[:, :1]).softmax(-1).amax(-1) + flat.amax(-1),
    "kinks": lambda tied: (tied.clamp(0, 1), tied.relu(), tied.clamp(tied * 0, tied * 0)),
    "xlogy of zero": lambda tied, flat: torch.xlogy(tied, flat * 2),
    "a list of bools": lambda x: (x[:, [False, True, True, False]], x[:, [False] * 4]),
    "a number from the end": lambda x, column: (x[:, column], x.select(1, column - 1)),
    "a range that starts later": lambda x, bias: x[:, :1] * torch.arange(2, bias.shape[0]),
    "banning by scatter_add": lambda x, ids: x.scatter_add(
        1, ids, torch.full_like(ids, -math.inf, dtype=x.dtype)
    ),
    "values of scatter_add": lambda x, ids: x.scatter_add(1, ids, x[:, 2:] * 2),
    "remainders of large numbers": lambda huge: [(huge % by).detach() for by in (3.0, -1.7)],
    "a remainder by a tensor": lambda huge: (huge % huge.flip(-1).clamp(-9, 1e-20)).detach(),
    "a remainder's gradient": lambda x, bias: x * 9 % bias,
    "floor division of infinity": lambda huge: huge.detach() // 2,
    "shifts past the width": lambda i: (i << i, i >> i, i << 32, i >> 32),
    "a comparison with a large number": lambda i, most: i < most,
    "unsigned types": lambda words, seeds: (
        *(words.long(), words.float(), words[:, 0].long(), words.int(), (words * 2).long()),
        *(words == 2**31 + 1, seeds.float(), seeds.long()),
    ),
    "bools add as Python's do": lambda x, flag: (x * (flag + flag), x * ~flag, x * (flag & flag)),
    "floats subtract as Python's do": lambda x, keep: (x / (1 - keep), x * (keep < 1)),
    "a float that fills integers": lambda i, keep: i.masked_fill(i > 0, keep * 2**24 + 1.5),
    "integers do not wrap": lambda i, most: i + most * 4 % 1000003,
    "a batch's dimensions": lambda batch, labels, weights, bias: (
        *(batch.softmax(2), batch.sum(dim=2), batch[..., -1], batch[:, :, 1:], batch + batch.ndim),
        batch.gather(2, labels.unsqueeze(2)).squeeze(2) * weights,
        batch * weights[:, :, None] + bias[None, None] + bias[labels][..., None],
        batch.view(*batch.shape[:2], 2, -1).amax(3),
        torch.stack([weights, -weights], 2),
    ),
    "a batch by way of its rows": a_batch_by_way_of_its_rows,
}


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("name", AGREE)
def test_it_agrees(device, name):
    function, arguments = AGREE[name], arguments_of(AGREE[name])
    got, expected = (
        eager.outcome(samp.jit(function), arguments, device),
        eager.outcome(function, arguments),
    )
    eager.assert_same(got, expected)
    if "remainder" in name:
        torch.testing.assert_close(got[0], expected[0], rtol=0, atol=0, equal_nan=True)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(_, x): return x.clone()  # fmt: skip

    @staticmethod
    def backward(_, gradient): return -gradient  # fmt: skip


class Options(NamedTuple):
    flip: bool


def negated(x, options): return -x if options.flip is not False else x  # fmt: skip


def matched(x, flag):
    match flag:
        case True:
            return -x
    return x


def written_twice(x):
    y = x * 1
    y[:, :2].contiguous().add_(1)
    return y


def maybe_a_copy(x):
    with torch.no_grad():
        y = x.contiguous()
    return y * 2


def test_code_that_knows_of_tracers_may_ask_for_the_type():
    def sign(x):
        return x if type(x) is torch.Tensor or torch.compiler.is_compiling() else -x

    assert samp.jit(sign)(torch.ones(1, 2)).tolist() == [[-1, -1]]


# Each has the function, a part of the line that is blamed, and a part of the message.
REFUSED = {
    "is True": (lambda x, flag: -x if flag is True else x, "is True", "keyword-only"),
    "in a helper": (lambda x, flag: negated(x, Options(flag)), "is not False", "keyword-only"),
    "a match": (matched, "case True", "keyword-only"),
    "Python's float as a type": (lambda i: i.to(float), "float", "float64"),
    "the type of a number": (lambda x, keep: x + (type(keep) is float), "type(", "isinstance"),
    "the type of a tensor": (lambda x: x + (type(x) is torch.Tensor), "type(", "isinstance"),
    "requires_grad": (lambda x: x + getattr(x, "requires_grad", 0), "getattr", "cannot be traced"),
    "a custom backward": (lambda x: Reversed.apply(x), "x.clone()", "autograd.Function"),
    "a write that strides decide": (written_twice, "add_(1)", r"clone\(\)"),
    "a gradient that strides decide": (maybe_a_copy, "x.contiguous()", r"clone\(\)"),
    "a write to an argument's view": (lambda x: x[:, 0].add_(1), "add_", r"x\.clone\(\)"),
    "a write to an expansion": (lambda x: (x * 1)[:, :1].expand(-1, 4).mul_(2), "mul_", "clone"),
    "a flag where dim is": (lambda x: x.var(True), "var", "one dimension"),
    "squeeze of all": (lambda x: x[:, :1].squeeze(), "squeeze", r"squeeze\(-1\)"),
    "a bool as an index": (lambda x: x[:, True], "True", "adds a dimension"),
    "lists in step": (lambda x: x.view(-1, 2, 2)[:, [0, 1], [1, 0]], "[1, 0]", "one dimension at"),
    "a bound beyond the type": (lambda i, most: i.clamp(max=most), "clamp", "not a value of int32"),
    "a choice beyond the type": (lambda i, most: i.where(i > 0, most), "where", "of int32"),
    "a constant beyond the type": (lambda i: i < 2**40, "2**40", "not a value of int32"),
    "the order of unsigned values": (lambda words: words > 7, "words", r"\.long\(\)"),
    "an unsigned result": (lambda words: words[:, :1], "words", r"\.long\(\)"),
    "the last position": (lambda batch: batch[:, -1], "-1", r"x\[\.\.\., -1\]"),
    "a softmax over positions": (lambda batch: batch.softmax(1), "softmax", "dim=-1"),
    "a sum over sequences": (lambda weights, batch: weights.sum(0), "sum", "dim=-1"),
    "a row along the columns": (lambda batch, weights: batch * weights, "*", r"v\[\.\.\., None\]"),
    "a value for each position": (lambda batch, bias: batch * bias[:, None], "*", "expand it"),
    "a batch's first size": (lambda batch: batch.view(batch.shape[0], -1), "view", "x.shape"),
    "a batch made flat": (lambda batch: batch.view(-1, 4) + 1, "view", r"\.view\(\*x\.shape"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_at_its_line(name):
    function, blamed, advice = REFUSED[name]
    with pytest.raises((TypeError, ValueError), match=advice) as raised:
        samp.jit(function)(*arguments_of(function))
    assert eager.is_refusal(raised.value, __file__)
    line = int(str(raised.value).removeprefix(__file__).split(":")[1])
    assert blamed in inspect.getsourcelines(inspect.getmodule(arguments_of))[0][line - 1]


def test_python_computes_the_numbers_of_each_call(device):
    def formula(x, keep, column):
        return x[:, column] / (1 - keep)

    function, x = samp.jit(formula), torch.randn(3, 4, device=device)
    for keep, column in (0.5, 0), (1 - 1e-12, -4), (2.0, 3):
        out = torch.empty_like(x[:, 0])
        for given in function(x, keep, column), function(x, keep, column, out=out):
            torch.testing.assert_close(given, formula(x, keep, column))
    with pytest.raises(IndexError, match=f"{__file__}:.*index 4 is outside 4 columns"):
        function(x, 0.5, 4)


@pytest.mark.skipif(torch.__version__ < "2.8", reason="torch.compile needs PyTorch 2.8")
def test_so_it_does_under_torch_compile():
    def formula(x, keep, column):
        return x[:, column] / (1 - keep)

    compiled = torch.compile(samp.jit(formula), fullgraph=True, backend="aot_eager")
    for keep, column in (0.5, 0), (1 - 1e-9, -1), (0.25, -2):
        arguments = torch.randn(3, 4), keep, column
        eager.assert_same(eager.outcome(compiled, arguments), eager.outcome(formula, arguments))


def test_a_batch_and_a_matrix_do_not_share_a_trace():
    function = samp.jit(lambda x: x.sum(1))
    for _ in range(2):
        assert function(torch.ones(2, 4)).tolist() == [4, 4]
        with pytest.raises(TypeError, match="across the rows of a batch"):
            function(torch.ones(2, 3, 4))


@pytest.mark.parametrize("leading", [(2, 1), (1, 1), (2, 1, 1)], ids=str)
def test_a_batch_of_one_position_keeps_that_dimension(device, leading):
    def formula(x, t):
        return x.logsumexp(-1), t * 2, torch.ones_like(x[..., :1])

    function, arguments = samp.jit(formula), (torch.randn(*leading, 4), torch.randn(leading))
    expected = eager.outcome(formula, arguments)
    eager.assert_same(eager.outcome(function, arguments, device), expected)
    out = [torch.empty_like(each, device=device) for each in expected[0]]
    function(*[each.to(device) for each in arguments], out=out)
    torch.testing.assert_close(out, expected[0], check_device=False)


def test_another_default_type_is_refused_where_it_would_count():
    x = torch.ones(2, 4)
    torch.set_default_dtype(torch.float64)
    try:
        assert samp.jit(lambda x: x / 2 + x.int().float())(x).dtype == torch.float32
        with pytest.raises(TypeError, match=f"{__file__}:.*div would give PyTorch's default type"):
            samp.jit(lambda x: x.int() / 2)(x)
    finally:
        torch.set_default_dtype(torch.float32)


def test_unsigned_seeds_draw_as_their_bits_do(device):
    @samp.jit
    def draw(x, seeds, slot):
        return samp.sample(x, samp.take_rows(seeds, slot), seeds[slot] + 1).tokens

    x, slot = torch.randn(6, 50, device=device), torch.arange(6, device=device) % 2
    seeds = torch.tensor([-5, 7], device=device)
    expected = samp.sample(x, seeds[slot], seeds[slot] + 1).tokens
    assert draw(x, seeds.view(torch.uint64), slot).equal(expected)


def test_an_id_in_a_tensor_still_pads(device):
    function = samp.jit(lambda x, ids: (x.gather(1, ids), x.scatter(1, ids, 9)))
    x, ids = torch.ones(1, 2, device=device), torch.tensor([[-1, 2]], device=device)
    picked, scattered = function(x, ids)
    assert picked.isnan().all()
    assert scattered.equal(x)


def test_autocast_widens_what_it_does_in_pytorch():
    """Fake tensors have a GPU's rules for types, and need none."""
    from torch._subclasses import FakeTensorMode

    unary = "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal square tanh erf sigmoid abs"
    along = "sum mean var std cumsum logsumexp softmax log_softmax amax"

    def formula(x):
        return (
            *[getattr(x, each)() for each in unary.split()],
            *[getattr(x, each)(-1) for each in along.split()],
            *(F.softplus(x), F.logsigmoid(x), x**2, 2**x, 1 / x, x / 2, x.logaddexp(x)),
            *(x.xlogy(x), x.sum(-1, dtype=x.dtype), x.clone().exp_()),
        )

    with FakeTensorMode():
        x = torch.empty(2, 4, dtype=torch.bfloat16, device="cuda")
        torch.set_autocast_enabled("cuda", True)
        try:
            got, expected = samp.jit(formula)(x), formula(x)
        finally:
            torch.set_autocast_enabled("cuda", False)
    assert [each.dtype for each in got] == [each.dtype for each in expected]
    assert {each.dtype for each in got} == {torch.float32, torch.bfloat16}


@pytest.mark.parametrize("by", [-0.7, 1e-38])
def test_a_remainder_whose_quotient_overflows(device, by):
    """PyTorch's vectorised one gives NaN, so NumPy is the reference."""
    huge = torch.tensor([[3e38, -3e38, 1e30, -1e10]])
    got = samp.jit(lambda x: x % by)(huge.to(device))
    assert got.tolist() == (huge.numpy() % torch.tensor(by).numpy()).tolist()


def test_ties_have_the_installed_pytorchs_gradients(device):
    def clamped(x, low, high):
        by_tensors = x.clamp(low, high), x.clamp(min=low), x.clamp(max=high)
        by_tensors += (
            x.fmax(low),
            x.fmin(high),
            x.where(x > 0, math.nan).fmax(low.where(low > 0, math.nan)),
        )
        return *by_tensors, x.clamp(0, 1), x.clamp(0, 0), x.clamp(min=0), x.clamp(max=1)

    given = torch.cartesian_prod(*[torch.tensor([-1.0, 0, 1, 2])] * 3).T[:, None]
    eager.assert_same(
        eager.outcome(samp.jit(clamped), given, device), eager.outcome(clamped, given)
    )
