"""Tensors that a traced function takes from a closure, a global or `self`."""

import dataclasses
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import samp

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close

ROWS, COLS = 3, 8
BIAS = None


def randn(*shape, device="cpu"):
    return torch.randn(shape).to(device)


@dataclasses.dataclass
class State:
    bias: object


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.randn(COLS))
        self.log_scale = torch.nn.Parameter(torch.tensor(0.3))
        self.register_buffer("is_allowed", torch.arange(COLS) % 3 > 0)

    @property
    def scale(self):
        return self.log_scale.exp()

    def plain(self, x):
        return torch.where(self.is_allowed, x * self.scale + self.bias, -9).logsumexp(-1)

    forward = samp.jit(plain)


def by_closure(bias):
    def put(new):
        nonlocal bias
        bias = new

    return lambda: bias, put


def by_global(bias):
    def put(new):
        global BIAS
        BIAS = new

    put(bias)
    return lambda: BIAS, put


def by_attribute(bias):
    holder = SimpleNamespace(parts={"last": State(bias)})
    return lambda: holder.parts["last"].bias, lambda new: setattr(holder.parts["last"], "bias", new)


def by_new_holder(bias):
    holder = SimpleNamespace(state=State(bias))
    return lambda: holder.state.bias, lambda new: setattr(holder, "state", State(new))


def by_loop(bias):
    biases = [(bias,)]
    return lambda: next(v for (v,) in biases), lambda new: biases.__setitem__(0, (new,))


@pytest.mark.parametrize(
    ("way", "traces"),
    [(by_closure, 1), (by_global, 1), (by_attribute, 1), (by_new_holder, 3), (by_loop, 3)],
)
def test_writes_and_new_tensors_are_followed(device, way, traces):
    x, runs = randn(ROWS, COLS, device=device), []
    get, put = way(randn(COLS, device=device))
    traced = samp.jit(lambda x: (runs.append(None), x + get())[1])
    for change in (
        lambda: get().mul_(2),
        lambda: get().data.add_(1),
        # An equal tensor is another one all the same.
        lambda: put(get().clone()),
        lambda: get().neg_(),
        lambda: put(randn(COLS, device=device)),
        lambda: None,
    ):
        assert_close([traced(x), traced(x, out=torch.empty_like(x))], [x + get()] * 2)
        change()
    assert len(runs) == traces
    put(randn(1, device=device).half())
    assert_close(traced(x), x + get())


def test_two_names_of_one_tensor_may_part():
    x, holder = randn(ROWS, COLS), SimpleNamespace()
    holder.a = holder.b = randn(COLS)
    traced = samp.jit(lambda x: x * holder.a + holder.b)
    for _ in range(2):
        assert_close(traced(x), x * holder.a + holder.b)
        holder.b = randn(COLS)


def test_a_state_for_each_row_follows_the_batch():
    state, runs = SimpleNamespace(), []
    traced = samp.jit(lambda x: (runs.append(None), x - state.level[:, None].half())[1])
    plain = samp.jit(lambda x: (runs.append(None), x.amax(-1) - state.level)[1])
    for rows in 2, 3, 1, 5:
        x, state.level = randn(rows, COLS), randn(rows)
        assert_close(traced(x), x - state.level[:, None].half())
        assert_close(plain(x), x.amax(-1) - state.level)
    assert len(runs) == 4


def written_copy(x, w):
    copy = w.clone()
    copy[2:4] = -1
    copy[0] += w[5]
    return x * copy


def without_gradient(x, w):
    with torch.no_grad():
        fixed, best = w * 2, w.max()
    return x * fixed + w - best


FORMULAS = {
    "on the left": lambda x, w: (w - x) / (1 - w.sigmoid()) ** 2 + (w > x) * w ** x.round(),
    "reduced": lambda x, w: x * w.softmax(0) - w.norm() + w.topk(2).values[1],
    "as a row": lambda x, w: x * w[None] + w.view(1, -1).to(x.device, x.dtype),
    "strided": lambda x, w: x[:, :4] * w[::2],
    "a table": lambda x, w: w.view(4, 2)[x.argmax(-1) % 4] + w[x.argmin(-1)][:, None],
    "of one row": lambda x, w: w[None][x.argmax(-1) * 0],
    "in groups": lambda x, w: (x.view(-1, 2, 4) * w.view(2, 4)).sum(-1),
    "shaped by data": lambda x, w: x[:, (w > 0).nonzero()[:, 0]],
    "asked for a number": lambda x, w: x * (w * 2).max().item() + w,
    "a written copy": written_copy,
    "no_grad": without_gradient,
    "constants": lambda x, w: (
        x[:, torch.tensor([5, 0], device=x.device)] * torch.tensor([[2.0, 3.0]]).to(x.device) + w[0]
    ),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_what_is_first_done_with_it_alone(device, name):
    x, w = randn(ROWS, COLS, device=device), torch.nn.Parameter(randn(COLS, device=device))
    formula = FORMULAS[name]
    traced = samp.jit(lambda x: formula(x, w))
    for _ in range(2):
        got, expected = traced(x), formula(x, w)
        assert_close(got, expected, equal_nan=True)
        assert got.requires_grad == expected.requires_grad
        if got.requires_grad:
            assert_close(*[torch.autograd.grad(v.square().sum(), w) for v in (got, expected)])
        with torch.no_grad():
            w.copy_(w.flip(0) - 0.5)


def test_arrays_and_random_numbers():
    x, array, w = torch.zeros(ROWS, COLS), np.ones(COLS, np.float32), torch.ones(COLS)
    shifted = samp.jit(lambda x: x + torch.from_numpy(array) + torch.tensor(array))
    for _ in range(2):
        assert_close(shifted(x), x + 2 * torch.from_numpy(array))
        array += 1
    noisy = samp.jit(lambda x: x + torch.rand_like(w))
    assert not torch.equal(noisy(x), noisy(x))


@pytest.mark.parametrize("batch", [(ROWS,), (2, ROWS)])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_module_is_trained(device, batch, is_compiled):
    head, x = Head().to(device), randn(*batch, COLS, device=device).requires_grad_()
    call = torch.compile(head, fullgraph=True, backend="aot_eager") if is_compiled else head
    for step in range(3):
        wanted = [x, *head.parameters()]
        got, expected = call(x), head.plain(x)
        assert_close(got, expected)
        gradients = torch.autograd.grad(got.sum(), wanted)
        assert_close(gradients, torch.autograd.grad(expected.sum(), wanted))
        head.bias.data -= gradients[1]
        if step:
            head.log_scale = torch.nn.Parameter(head.log_scale - 0.1)
            head.is_allowed = ~head.is_allowed
    assert "1 launch" in head.forward.explain(x.detach())


def by_buffer(bias):
    module = torch.nn.Module()
    module.register_buffer("bias", bias)
    return lambda: module.bias, lambda new: setattr(module, "bias", new)


@pytest.mark.parametrize("way", [by_closure, by_global, by_attribute, by_new_holder, by_buffer])
def test_torch_compile_sees_steps_and_its_own_assignments(way):
    torch.compiler.reset()
    x, (get, put) = randn(ROWS, COLS), way(randn(COLS))

    def plain(x):
        return x * get().softmax(0)[None].to(x.device) + torch.tensor([1.0] * COLS)

    def twice(step):
        first = step(x)
        put(get() * 2)
        return first, step(x)

    traced = samp.jit(plain)
    compiled = torch.compile(lambda: twice(traced), backend="eager")
    assert_close(torch.compile(lambda: traced(x), fullgraph=True, backend="eager")(), plain(x))
    for _ in range(2):
        before, expected = get(), twice(plain)
        put(before)
        assert_close(compiled(), expected)


def test_a_graph_reads_the_tensor_again(device):
    if device == "cpu":
        pytest.skip("CUDA graphs need a GPU")
    x, w = randn(ROWS, COLS, device=device), randn(COLS, device=device)
    traced = samp.jit(lambda x: x * w.softmax(0) + torch.tensor([2.0] * COLS, device=x.device))
    traced(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = traced(x)
    w.normal_()
    graph.replay()
    assert_close(y, x * w.softmax(0) + 2)


def test_a_module_and_its_old_tensors_are_freed():
    head, x = Head(), randn(ROWS, COLS)
    head.forward.mlir(x)
    references = [weakref.ref(head.bias), weakref.ref(head), weakref.ref(head.log_scale)]
    head.bias = torch.nn.Parameter(randn(COLS))
    gc.collect()
    assert references[0]() is None
    del head
    gc.collect()
    assert [each() for each in references] == [None] * 3
