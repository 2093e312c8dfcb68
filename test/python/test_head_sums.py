"""The accuracy of a head's weight gradient, which chunks add to, and the memory that it takes."""

import math

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402

import samp  # noqa: E402
from samp._staged import chunks, sums  # noqa: E402

TOKENS, DEPTH, COLUMNS = 600, 255, 300


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(sums, "SCRATCH_BYTES", 128 * DEPTH * 4)


def cut_into(monkeypatch, count):
    monkeypatch.setattr(chunks, "BUFFER_BYTES", TOKENS // count * COLUMNS * 2)


def like_a_model(device, dtype=torch.bfloat16):
    """Hidden states with a common direction and outlier dimensions, and probabilities to 1e-12.

    The first tokens are rare ones, whose rows then get a tiny term from every chunk.
    """
    torch.manual_seed(0)
    sizes = torch.ones(DEPTH).index_put((torch.tensor([3, 100, 254]),), torch.tensor([300.0]))
    h = (torch.randn(TOKENS, DEPTH) + torch.randn(DEPTH)) * sizes
    # With one term, a logit is the same however BLAS orders its sums.
    w = F.one_hot(torch.arange(COLUMNS) % DEPTH) / sizes
    b = torch.linspace(0, -25, COLUMNS)
    t = torch.multinomial(b.softmax(0), TOKENS, replacement=True)
    t[:100] = torch.arange(50, 250, 2)
    return *[each.to(device, dtype) for each in (h, w, b)], t.to(device), sizes.to(device)


def each_token(h, w, b, t):
    return F.cross_entropy((h @ w.T).float() + b, t, reduction="none") * 0.7


def total(h, w, b, t):
    return each_token(h, w, b, t).sum()


def gradient_of(function, h, w, *rest, factor=1.0):
    w = w.detach().requires_grad_()
    return torch.autograd.grad(function(h, w, *rest).sum() * factor, w)[0].double() / factor


def error_ratios(ours, theirs, exact, sizes):
    """For each row. The outliers would hide the other dimensions."""
    return ((ours - exact) / sizes).norm(dim=1) / ((theirs - exact) / sizes).norm(dim=1)


@pytest.mark.parametrize(
    ("function", "count", "dtype", "is_compiled"),
    [
        (total, 150, torch.bfloat16, False),
        (total, 1, torch.bfloat16, False),
        (total, 10, torch.bfloat16, True),
        (each_token, 30, torch.bfloat16, False),
        (total, 30, torch.float16, False),
    ],
)
def test_each_row_is_as_accurate_as_without_chunks(
    device, monkeypatch, function, count, dtype, is_compiled
):
    cut_into(monkeypatch, count)
    h, w, b, t, sizes = like_a_model(device, dtype)
    traced = samp.jit(function)
    if is_compiled:
        backend = "inductor" if device == "cuda" else "aot_eager"
        traced = torch.compile(traced, fullgraph=True, backend=backend)
    # A factor that comes only with the backward must not cost a second rounding.
    is_late = function is total and dtype == torch.bfloat16
    ours = gradient_of(traced, h, w, b, t, factor=0.3 if is_late else 1.0)
    theirs = gradient_of(function, h, w, b, t)
    logits = ((h @ w.T).double() + b).requires_grad_()
    F.cross_entropy(logits, t, reduction="sum").backward()
    exact = 0.7 * logits.grad.T @ h.double()

    ratios = error_ratios(ours, theirs, exact, sizes)
    assert ratios.mean() < 1.03
    # With another factor, other entries round badly.
    assert ratios.max() < (1.5 if is_late else 1.15)


def weighted(h, w, y):
    """`y` is the gradient of the logits."""
    return ((h @ w.T).float() * y).sum()


def test_many_tiny_terms_after_a_large_one_are_not_lost(device, monkeypatch):
    cut_into(monkeypatch, 150)
    h, w, *_, sizes = like_a_model(device)
    y = torch.logspace(-4, -6, COLUMNS, device=device).bfloat16().float().repeat(TOKENS, 1)
    y[0] = 0.69921875
    both = [gradient_of(each, h, w, y) for each in (samp.jit(weighted), weighted)]
    assert error_ratios(*both, y.double().T @ h.double(), sizes).max() < 1.15


def test_zeros_and_extremes_stay_in_their_rows_and_columns(device, monkeypatch):
    cut_into(monkeypatch, 5)
    h, w, *_ = like_a_model(device)
    y = torch.randn(TOKENS, COLUMNS, device=device).bfloat16().float()
    h[:, 7] = 0
    y[:, 0], y[200:, 1], y[:400, 2] = 0, 0, 0
    y[:, 3:5] *= torch.tensor([2.0**-100, 2.0**100], device=device)
    y[0, -3], y[300, -2], y[-1, -1] = math.nan, math.inf, -math.inf
    got, exact = gradient_of(samp.jit(weighted), h, w, y), y.double().T @ h.double()
    assert not got[-3:].isfinite().any()
    assert not got[0].any()
    assert not got[:-3, 7].any()
    assert ((got - exact).norm(dim=1) / exact.norm(dim=1))[1:-3].max() < 2**-8


def test_no_tokens_give_zeros(device):
    h, w, b, t, _ = like_a_model(device)
    assert not gradient_of(samp.jit(total), h[:0], w, b, t[:0]).any()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("function", [total, each_token])
@pytest.mark.parametrize(("tokens", "depth"), [(4096, 2048), (49152, 2048), (81920, 512)])
def test_it_takes_at_most_700_mib(monkeypatch, function, tokens, depth):
    monkeypatch.undo()
    options = {"device": "cuda", "dtype": torch.bfloat16}
    h, w = (torch.randn(each, depth, **options).requires_grad_() for each in (tokens, 151936))
    b, t = torch.zeros(len(w), **options), torch.arange(tokens, device="cuda")
    # BLAS keeps a workspace for each thread.
    torch.autograd.grad((h @ h[:8].T).sum(), h)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    samp.jit(function)(h, w, b, t).sum().backward()
    assert torch.cuda.max_memory_allocated() - before - h.nbytes - w.nbytes < 700 << 20
