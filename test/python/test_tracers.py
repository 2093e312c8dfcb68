"""Every PyTorch tracer and mode sees a call. test_torch.py has `torch.compile`."""

import numpy as np
import pytest

import samp

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

SHIFTED = samp.compile("""
func.func @shifted(%shift: tensor<?xf32>, %x: tensor<?x50xf32>) -> tensor<?xf32> {
  %best = samp.max %x : (tensor<?x50xf32>) -> tensor<?xf32>
  %y = arith.addf %best, %shift : tensor<?xf32>
  return %y : tensor<?xf32>
}""")


class Step(torch.nn.Module):
    def forward(self, x):
        total, best = x.new_zeros(x.shape[0]), x.new_zeros(x.shape[0])
        samp.logsumexp(x, out=total)
        SHIFTED(1, x, out=best)
        tokens, _ = samp.sample(x, 2**64 - 1, x.shape[0], temperature=0.5)
        return samp.argmax(x), tokens, SHIFTED(0.5, x), total + best


def export(module, x):
    rows = {0: torch.export.Dim("rows")}
    return torch.export.export(module, (x,), dynamic_shapes=(rows,), strict=False).module()


# Each with the rows that its graph is then given.
TRACERS = {
    "make_fx": (lambda module, x: make_fx(module)(x), 3),
    "fake": (lambda module, x: make_fx(module, tracing_mode="fake")(x), 3),
    "symbolic": (lambda module, x: make_fx(module, tracing_mode="symbolic")(x), 5),
    "pre_dispatch": (lambda module, x: make_fx(module, pre_dispatch=True)(x), 3),
    "export": (export, 5),
    "compile": (lambda module, _: torch.compile(module, fullgraph=True, backend="aot_eager"), 5),
}
# PyTorch 2.16 has none.
if hasattr(torch.jit, "trace"):
    TRACERS["jit.trace"] = torch.jit.trace, 5


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", TRACERS)
def test_a_traced_graph_computes_from_new_inputs(device, name):
    trace, rows = TRACERS[name]
    graph = trace(Step(), torch.randn(3, 50, device=device))
    x = torch.randn(rows, 50, device=device)
    torch.testing.assert_close(graph(x), Step()(x), rtol=0, atol=0)


def test_symbolic_columns_are_held_constant():
    compiled = torch.compile(samp.log_softmax, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in (2, 3, 50), (4, 5, 50), (2, 3, 64):
        x = torch.randn(shape)
        torch.testing.assert_close(compiled(x), x.log_softmax(-1))


def test_compile_takes_numpys_numbers():
    def draw(x):
        return samp.sample(x, np.int64(3), 0, temperature=np.float32(2)).tokens

    x = torch.randn(3, 50)
    assert torch.equal(torch.compile(draw, fullgraph=True, backend="aot_eager")(x), draw(x))


def test_compile_runs_a_call_with_numpys_attributes_outside_its_graph():
    k, x = np.int64(2), torch.randn(3, 50)
    compiled = torch.compile(lambda x: samp.topk(x, k).indices, backend="eager")
    assert torch.equal(compiled(x), x.topk(2).indices)


class Recording:
    def __init__(self):
        super().__init__()
        self.seen = []

    def record(self, function, types, args=(), kwargs=None):
        self.seen.append(str(function))
        return function(*args, **kwargs or {})


class DispatchMode(Recording, TorchDispatchMode):
    __torch_dispatch__ = Recording.record


class FunctionMode(Recording, torch.overrides.TorchFunctionMode):
    __torch_function__ = Recording.record


@pytest.mark.parametrize("kind", [DispatchMode, FunctionMode])
def test_a_mode_sees_the_operators(kind):
    x, out = torch.randn(3, 50), torch.zeros(3, dtype=torch.int64)
    with kind() as mode:
        counts = samp.count_ge(x, np.zeros(3, np.float32))
        samp.argmax(x, out=out)
    ours = [name for name in mode.seen if name.startswith("samp.")]
    assert ours == ["samp.count_ge.default", "samp.argmax_into.default"]
    assert torch.equal(counts, (x >= 0).sum(1))
    assert torch.equal(out, x.argmax(1))


def test_a_subclass_is_seen_in_any_place():
    seen = []

    class Spy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.append(str(function))
            return super().__torch_function__(function, types, args, kwargs)

    x, y = torch.randn(3, 50), torch.zeros(3).as_subclass(Spy)
    counts = samp.count_ge(x, y, out=torch.zeros(3, dtype=torch.int64))
    assert "samp.count_ge_into.default" in seen
    assert torch.equal(counts, (x >= 0).sum(1))


def test_meta_tensors_get_their_shapes():
    results = Step()(torch.empty(3, 50, device="meta"))
    assert [(each.is_meta, each.shape) for each in results] == [(True, (3,))] * 4


def test_functorch_unwraps_its_tensors():
    x = torch.randn(3, 50)
    assert torch.equal(torch.func.functionalize(lambda x: samp.argmax(x + 1))(x), x.argmax(1))
    gradient = torch.func.grad(lambda x: x.gather(1, samp.argmax(x)[:, None]).sum())(x)
    assert torch.equal(gradient.argmax(1), x.argmax(1))


@pytest.mark.parametrize(
    ("trace", "error", "message"),
    [
        (lambda x: torch.fx.symbolic_trace(lambda x: samp.argmax(x)), TypeError, "use make_fx"),
        (lambda x: torch.vmap(samp.argmax)(x), RuntimeError, "samp::argmax"),
        (make_fx(lambda x: samp.count_ge(np.eye(3, dtype="f4"), x[:, 0])), TypeError, "first"),
        (make_fx(lambda x: samp.sample(x, 0.5, 0)), ValueError, "seed: expected an integer"),
    ],
    ids=["symbolic_trace", "vmap", "NumPy first", "a fraction as a seed"],
)
def test_what_cannot_be_traced_is_refused(trace, error, message):
    with pytest.raises(error, match=message):
        trace(torch.randn(3, 50))
