"""Calling a traced function: what is traced when, and from which libraries and tracers."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pytest

import samp

torch = pytest.importorskip("torch")

import plain  # noqa: E402
from plain import assert_agree, moved  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402


class Best(NamedTuple):
    total: Any
    top: Any


def formula(x, slot, table, shift=0.0, *, k=2):
    y = x * table[slot][:, None] + shift
    return Best(y.logsumexp(-1), y.topk(k))


best = samp.jit(formula)


def batch(rows, device="cpu", slots=5):
    return moved((torch.randn(rows, 48), torch.randint(slots, (rows,)), torch.rand(slots)), device)


def test_only_types_columns_and_static_values_are_traced_again():
    traces = []

    @samp.jit
    def shifted(x, shift, *, scale):
        traces.append(x.shape[-1])
        return (x if shift is None else x + shift) * scale

    def traces_of(*arguments, scale=2):
        before = len(traces)
        shifted.mlir(*arguments, scale=scale)
        return len(traces) - before

    x = torch.zeros(3, 8)
    assert [traces_of(x, 1.5), traces_of(x[:1], 2.5), traces_of(x.numpy(), 0.0)] == [1, 0, 0]
    assert [traces_of(x[:, :4], 1.5), traces_of(x.half(), 1.5)] == [1, 1]
    assert [traces_of(x, None), traces_of(x, 1), traces_of(x, x)] == [1, 1, 1]
    assert [traces_of(x, 1.5, scale=each) for each in (3, 3, 3.0)] == [1, 0, 1]


def test_rows_slots_and_numbers_compile_nothing(device):
    with samp.warm_up(0, 9):
        best(*batch(2, device))
    samp.set_strict(True)
    for rows, slots, shift in (1, 1, 0.5), (9, 30, -2.0), (0, 3, 0.0):
        arguments = *batch(rows, device, slots), shift
        assert_agree(best(*arguments), formula(*arguments))
    with pytest.raises(samp.NotCompiledError, match="formula"):
        best(*batch(2, device), k=7)


def test_each_trace_keeps_its_own_kernel(device):
    add = samp.jit(lambda x, y: x + y)
    x = torch.arange(8, device=device).view(2, 4)
    pairs = [(x, 1), (x, 0.5), (x, True), (x[:, :2], 1), (x.int(), 1), (x[0], 1)]
    for left, right in pairs * 2:
        assert_agree(add(left, right, out=torch.empty_like(left + right)), left + right)
        assert_agree(add(left, right), left + right)


def test_numbers_that_python_computes_are_new_in_each_call(device):
    scaled, x = samp.jit(lambda x, keep: x * (1 - keep)), torch.ones(2, 4, device=device)
    for keep in 0.5, 0.25, 3.0:
        assert_agree(scaled(x, keep, out=torch.empty_like(x)), x * (1 - keep))
        assert_agree(scaled(x, keep / 2), x * (1 - keep / 2))


def test_arguments_may_be_named():
    x, slot, table = batch(3)
    assert_agree(best(x, shift=1.0, table=table, slot=slot), formula(x, slot, table, 1.0))


@pytest.mark.parametrize("fuse", [True, False])
def test_out_takes_the_results(device, fuse):
    function, arguments = samp.jit(fuse=fuse)(formula), batch(3, device)
    total, values, indices = out = [torch.empty_like(each) for each in flat(formula(*arguments))]
    for given in (total, (values, indices)), out, tuple(out):
        arguments, version = batch(3, device), total._version
        results = function(*arguments, out=given)
        assert list(map(id, flat(results))) == list(map(id, out))
        assert total._version > version
        assert_agree(results, formula(*arguments))


def flat(results):
    return results.total, *results.top


def test_a_result_may_have_rows_that_only_python_knows(device):
    @samp.jit
    def spread(x, values, offsets):
        return samp.expand(values, offsets, x.shape[0])

    for tokens in 4, 6:
        arguments = torch.zeros(tokens, 2), torch.tensor([5, 7]), torch.tensor([1, 3])
        assert spread(*moved(arguments, device)).tolist() == [5, 7, 7, 0, 0, 0][:tokens]


@pytest.mark.parametrize("library", ["numpy", "cupy"])
def test_other_libraries_get_their_own_arrays(library):
    if library == "cupy" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    module, tensors = pytest.importorskip(library), batch(3)
    arrays = [module.asarray(each.numpy()) for each in tensors]
    results = best(*arrays, np.float32(0.5))
    assert all(isinstance(each, module.ndarray) for each in flat(results))
    results.total[:] = 0
    best(*arrays, 0.5, out=results)
    assert_agree(list(map(torch.from_dlpack, flat(results))), flat(formula(*tensors, 0.5)))


WITHOUT_PYTORCH = """
import sys
sys.modules["torch"] = None
import numpy as np, samp
step = samp.jit(lambda x: samp.where(samp.arange(3) < 2, np.exp(x), 7).astype(np.int32))
print(step(np.zeros((1, 3), np.float32)).tolist())
"""


def test_pytorch_is_not_needed():
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_PYTORCH], text=True)
    assert printed == "[[1, 1, 7]]\n"


def test_explain_names_the_lines_of_the_function():
    report = best.explain(*batch(3))
    assert report.startswith("formula: 1 launch, 1 read of x")
    assert f"(line {formula.__code__.co_firstlineno + 2})" in report


def test_the_text_is_a_program():
    arguments = *batch(3), 0.5
    text = best.mlir(*arguments)
    program = samp.compile(text)
    assert __file__ not in text
    assert program.input_names == ("x", "slot", "table", "shift")
    assert program.output_names == ("total", "values", "indices")
    assert_agree(program(*arguments), flat(formula(*arguments)))


def test_threads_may_trace_and_warm_up_at_once(device):
    function, arguments = samp.jit(formula), batch(3, device)

    def warm_up(k):
        with samp.warm_up(1, 3):
            return function(*arguments, k=k)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(warm_up, [2, 3] * 2))
    samp.set_strict(True)
    assert_agree(results, [function(*arguments, k=k) for k in [2, 3] * 2])
    assert_agree(results[1], formula(*arguments, k=3))


def test_a_copy_is_the_same_function():
    assert copy.deepcopy(best) is best


def test_a_copy_of_an_object_computes_with_its_own_attributes():
    class Scaled:
        def __init__(self):
            self.scale, self.method, self.whole = 2.0, samp.jit(self.__call__), samp.jit(self)

        def __call__(self, x):
            return x * self.scale

    first, x = Scaled(), torch.ones(1, 2)
    assert first.method(x).tolist() == [[2, 2]]
    second = copy.deepcopy(first)
    second.scale = 3.0
    assert second.method(x).tolist() == second.whole(x).tolist() == [[3, 3]]
    assert first.whole(x).tolist() == [[2, 2]]


def test_a_default_device_changes_nothing(device):
    arguments = batch(3, device)
    with torch.device("meta"):
        results = samp.jit(formula)(*arguments)
    assert_agree(results, formula(*arguments))


def drawn(x, slot, history, position):
    seen = samp.occurrences(history[slot], x.shape[-1]) > 0
    return samp.sample(x - 100 * seen, slot, position).tokens


@pytest.mark.parametrize("dynamic", [None, True])
def test_torch_compile_needs_no_graph_break(device, dynamic):
    # Both are new, so Dynamo meets their first calls.
    first, second, graphs = samp.jit(formula), samp.jit(drawn), []

    def step(x, slot, table, history, position, k):
        total = torch.empty_like(x[:, 0])
        top = x.new_empty(len(x), k), slot.new_empty(len(x), k)
        first(x, slot, table, k=k, out=(total, top))
        return total, first(x + 1, slot, table, k=k).top, second(x, slot, history, position)

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    compiled = torch.compile(step, fullgraph=True, dynamic=dynamic, backend=backend)
    for rows, k in (3, 2), (4, 2), (6, 2), (7, 2), (7, 3):
        x, slot, table = batch(rows, device)
        history = torch.randint(48, (5, 8 * rows), device=device)
        total, top, tokens = compiled(x, slot, table, history, rows, k)
        assert_agree(total, formula(x, slot, table).total)
        assert_agree(top, formula(x + 1, slot, table, k=k).top)
        edited = x.cpu() - 100 * (plain.occurrences(history[slot].cpu(), 48) > 0)
        assert_agree(tokens, plain.sample(edited, slot.cpu(), rows).tokens)
    assert len(graphs) <= 3


def test_a_traced_function_may_itself_be_compiled(device):
    arguments = batch(3, device)
    compiled = torch.compile(
        best, fullgraph=True, backend="inductor" if device == "cuda" else "eager"
    )
    assert_agree(compiled(*arguments), formula(*arguments))


def test_pytorchs_other_tracers_see_one_operator():
    function = samp.jit(formula)
    graph = make_fx(lambda *given: flat(function(*given)), tracing_mode="symbolic")(*batch(3))
    assert graph.code.count("torch.ops.samp.") == 1
    arguments = batch(6)
    assert_agree(graph(*arguments), flat(formula(*arguments)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("fuse", [True, False])
def test_a_cuda_graph_replays_with_new_contents(fuse):
    function, arguments = samp.jit(formula, fuse=fuse), batch(8, "cuda")
    graph = torch.cuda.CUDAGraph()
    # The first call traces and compiles during the capture.
    with torch.cuda.graph(graph):
        first, second = function(*arguments, k=5), function(*arguments, 1.0, k=5)
        function(*arguments, 2.0, k=5, out=second)
    for _ in range(5):
        for each, new in zip(arguments, batch(8), strict=True):
            each.copy_(new)
        graph.replay()
        assert_agree([first, second], [formula(*arguments, each, k=5) for each in (0.0, 2.0)])


@pytest.mark.parametrize("number", [2.0, torch.tensor(2.0)])
def test_a_result_may_be_a_number_in_another_arguments_rows(device, number):
    spread = samp.jit(lambda s, x: (s.expand(x.shape[:-1]), (s + 1).expand(*x.shape[:-1], 2)))
    for rows in (3,), (5,), (2, 3):
        same, more = spread(number, torch.zeros(*rows, 4, device=device))
        assert same.cpu().equal(torch.full(rows, 2.0))
        assert more.cpu().equal(torch.full((*rows, 2), 3.0))
