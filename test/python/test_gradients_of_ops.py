"""No gradient is dropped: an op has one, and anything else raises in the backward."""

import math

import pytest

import samp

torch = pytest.importorskip("torch")

from test_gradients import assert_same_gradients, batch, entropy_of  # noqa: E402


def drawn(x):
    return samp.sample(x.detach().float(), 7, 0, logprobs=2).ids


# Each with what it is in PyTorch. They take logits and a token for each row.
OPS = {
    "logsumexp": (lambda x, _: samp.logsumexp(x), lambda x, _: x.logsumexp(-1)),
    "log_softmax": (lambda x, _: samp.log_softmax(x), lambda x, _: x.log_softmax(-1)),
    "entropy": (lambda x, _: samp.entropy(x), lambda x, _: entropy_of(x)),
    "topk": (lambda x, _: samp.topk(x, 3).values, lambda x, _: x.topk(3).values),
    "gather": (samp.gather, lambda x, t: x.gather(-1, t[..., None])[..., 0]),
    "gather_logprobs": (
        lambda x, t: samp.gather_logprobs(x, t, 2).logprobs,
        lambda x, t: x.log_softmax(-1).gather(-1, torch.cat([t[..., None], x.topk(2)[1]], -1)),
    ),
    "sample": (
        lambda x, _: samp.sample(x, 7, 0, logprobs=2).logprobs,
        lambda x, _: x.log_softmax(-1).gather(-1, drawn(x)),
    ),
    "truncate": (
        lambda x, _: samp.truncate(x, top_k=3).exp(),
        lambda x, _: x.exp() * (x >= x.topk(3).values[..., 2:]),
    ),
    "add_at": (
        lambda x, t: samp.add_at(x, t[..., None], x[..., :1] * 2),
        lambda x, t: x.scatter_add(-1, t[..., None], x[..., :1] * 2),
    ),
}


@pytest.mark.parametrize("name", OPS)
def test_an_op_called_directly(device, name):
    assert_same_gradients(*OPS[name], *batch(device, 3, 12))


def test_an_op_takes_the_same_shapes_with_gradients(device):
    ours, theirs = OPS["gather"]
    assert_same_gradients(ours, theirs, *batch(device, 12))
    x, tokens = batch(device, 2, 4, 12)
    assert_same_gradients(
        lambda x: ours(x[:, :-1], tokens[:, 1:].flatten()),
        lambda x: theirs(x[:, :-1], tokens[:, 1:]),
        x,
    )
    with pytest.raises(ValueError, match=r"^topk: k: "):
        samp.topk(x.requires_grad_(), 13)


def test_the_ops_that_copy_rows(device):
    slots, offsets = torch.tensor([[2, 0, 2], [1, 1, 4]], device=device)
    table = torch.randn(3, 4, device=device)
    assert_same_gradients(lambda v: samp.take_rows(v, slots), lambda v: v[slots], table)
    assert_same_gradients(
        lambda v: samp.expand(v, offsets, 5, replace_from=2, replace_to=7),
        lambda v: torch.cat([v[:1] * 0 + 7, v[2:].repeat(3), v[:1] * 0]),
        torch.tensor([2.0, 3.0, 4.0], device=device),
    )


@pytest.mark.parametrize("wrap", [samp.jit, lambda plain: plain], ids=["traced", "direct"])
def test_a_filter_has_the_gradient_of_its_kept_set(device, wrap):
    x = torch.tensor([[0.5, 0.3, 0.15, 0.05]], device=device).log().requires_grad_()
    second = wrap(lambda x: samp.truncate(x, top_p=0.7).log_softmax(-1)[:, 1])(x)
    assert second.item() == pytest.approx(math.log(0.375), abs=1e-5)
    [[found]] = torch.autograd.grad(second, x)
    assert found.tolist() == pytest.approx([-0.625, 0.625, 0, 0], abs=1e-5)


@samp.jit
def swapped(x):
    return x.logsumexp(-1), x.exp()[x.argmax(-1) * 0].sum(-1)


@pytest.fixture(params=["out", "traced out", "program", "no rule"])
def without_gradient(request, split_program):
    """A function of logits, and what its backward says."""
    program = samp.compile(split_program)
    return {
        "out": (lambda x: samp.logsumexp(x, out=x.new_empty(2)), "logsumexp: a call with out="),
        "traced out": (lambda x: swapped(x, out=(x.new_empty(2), x.new_empty(2)))[0], "out="),
        "program": (lambda x: program(x), "best: this call has no gradient"),
        "no rule": (lambda x: swapped(x)[1], rf"{__file__}:\d+: swapped: .* this take_rows"),
    }[request.param]


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_a_loss_that_has_no_gradient_raises(without_gradient, compiled):
    function, message = without_gradient

    def step(x):
        return function(x), samp.logsumexp(x)

    if compiled:
        torch.compiler.reset()
        step = torch.compile(step, fullgraph=True, dynamic=True, backend="aot_eager")
    x = torch.randn(2, 50, requires_grad=True)
    lost, kept = step(x)
    torch.testing.assert_close(lost, function(x.detach()))
    torch.testing.assert_close(torch.autograd.grad(kept.sum(), x)[0], x.softmax(-1))
    with pytest.raises(RuntimeError, match=message):
        sum(step(x)).sum().backward()


class Scores(torch.nn.Module):
    def forward(self, x):
        return samp.logsumexp(x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["export", "jit.trace"])
def test_a_graph_of_the_forward_alone_raises(name):
    x = torch.randn(2, 50)
    if name == "export":
        graph = torch.export.export(Scores(), (x,), strict=False).module()
    elif hasattr(torch.jit, "trace"):
        graph = torch.jit.trace(Scores(), x)
    else:
        pytest.skip("this PyTorch has no TorchScript")
    with pytest.raises(RuntimeError, match="record no gradient"):
        graph(x.requires_grad_()).sum().backward()


def test_what_out_held_before_gets_no_gradient():
    weight, x = torch.ones(2, 2, requires_grad=True), torch.randn(2, 50)
    whole, parts = weight[0] * 2, weight * 3
    samp.logsumexp(x, out=whole)
    samp.logsumexp(x, out=parts[0])
    (whole.sum() + parts.sum()).backward()
    assert weight.grad.tolist() == [[0, 0], [3, 3]]
