"""Streams and graphs, which only a GPU has."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import samp

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("no CUDA device", allow_module_level=True)


def test_a_call_waits_for_the_current_stream():
    x = torch.zeros(4, 32000, device="cuda")
    samp.argmax(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x[:, 123] = 1
        assert samp.argmax(x).tolist() == [123] * 4


def test_a_graph_replays_with_changing_inputs():
    x = torch.randn(8, 128256, device="cuda")
    tokens = torch.zeros(8, dtype=torch.int64, device="cuda")
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    # These shapes are new, so the capture also compiles.
    with torch.cuda.graph(graph):
        top = samp.topk(x, 8)
        ranks = samp.gather_logprobs(x, tokens, 5).ranks

    wrong = torch.zeros((), dtype=torch.int64, device="cuda")
    for _ in range(10_000):
        x.normal_()
        tokens.random_(x.shape[1])
        graph.replay()
        wrong += (top.values != x.topk(8).values).sum()
        wrong += (top.values != x.gather(1, top.indices)).sum()
        wrong += (ranks != (x >= x.gather(1, tokens[:, None])).sum(1)).sum()
    assert wrong.item() == 0


def test_a_graph_draws_anew_as_its_positions_advance():
    x = torch.randn(16, 32000, device="cuda")
    seeds, positions = torch.arange(16, device="cuda"), torch.zeros(16, device="cuda").long()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tokens, _ = samp.sample(x, seeds, positions, temperature=0.8125, top_p=0.9375)
        positions += 1
    draws = set()
    for position in range(20):
        graph.replay()
        expected, _ = samp.sample(x, seeds, position, temperature=0.8125, top_p=0.9375)
        assert torch.equal(tokens, expected)
        draws.add(tuple(tokens.tolist()))
    assert len(draws) == 20


def test_eight_threads_on_eight_streams_give_the_serial_results():
    inputs = [torch.randn(1 + 9 * i, 151936, device="cuda").bfloat16() for i in range(8)]
    tokens = torch.arange(64, device="cuda")
    torch.cuda.synchronize()

    def work(x):
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            results = [samp.gather_logprobs(x, tokens[: len(x)], 20) for _ in range(200)]
        stream.synchronize()
        return results

    with ThreadPoolExecutor(8) as pool:
        threaded = list(pool.map(work, inputs))
    for x, results in zip(inputs, threaded, strict=True):
        serial = samp.gather_logprobs(x, tokens[: len(x)], 20)
        assert all(all(map(torch.equal, result, serial)) for result in results)


def test_compile_with_cuda_graphs():
    compiled = torch.compile(lambda x: samp.topk(x * 2, 4), fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        x = torch.randn(3, 32000, device="cuda")
        assert torch.equal(compiled(x).values, (x * 2).topk(4).values)


def test_operands_on_two_devices_are_refused():
    with pytest.raises(ValueError, match="y: "):
        samp.count_ge(torch.zeros(2, 8, device="cuda"), torch.zeros(2))


def test_cupy_uses_its_current_stream():
    cupy = pytest.importorskip("cupy")
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        x = cupy.zeros((4, 32000), cupy.float32)
        out = samp.argmax(x)
        assert isinstance(out, cupy.ndarray)
        # Only a launch on this stream is captured.
        stream.begin_capture()
        samp.argmax(x, out=out)
        graph = stream.end_capture()
        x[:, 77] = 1
        graph.launch(stream)
        assert out.tolist() == [77] * 4


class Silent:
    """An array of a library that does not tell its stream."""

    def __init__(self, array):
        self.shape, self.dtype, self.array = array.shape, array.dtype, array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.fixture
def streams():
    """Gives PyTorch and CuPy a current stream each. PyTorch can queue work on either."""
    cupy = pytest.importorskip("cupy")
    theirs = cupy.cuda.Stream(non_blocking=True)
    both = {"torch": torch.cuda.Stream(), "cupy": torch.cuda.ExternalStream(theirs.ptr)}
    with theirs, torch.cuda.stream(both["torch"]):
        yield {**both, "silent": both["cupy"]}
    torch.cuda.synchronize()


def as_array_of(library, tensor):
    if library == "torch":
        return tensor
    array = pytest.importorskip("cupy").from_dlpack(tensor)
    return array if library == "cupy" else Silent(array)


@pytest.mark.parametrize("late", [0, 1, 2], ids=["late x", "late y", "late out"])
@pytest.mark.parametrize(
    "libraries", list(itertools.product(["torch", "cupy", "silent"], repeat=3)), ids="-".join
)
def test_mixed_libraries_stay_in_order(streams, libraries, late):
    x, y = torch.full((4, 32000), 2.0, device="cuda"), torch.ones(4, device="cuda")
    tensors = x, y, torch.zeros(4, dtype=torch.int64, device="cuda")
    arrays = list(map(as_array_of, libraries, tensors))
    copy = torch.zeros_like(tensors[2])
    # Loading a kernel may wait for the whole GPU, which would hide a race.
    samp.count_ge(*arrays[:2], out=arrays[2])
    torch.cuda.synchronize()
    tensors[late].fill_([0, 3, -1][late])
    copy.copy_(tensors[2].fill_(-1))
    torch.cuda.synchronize()

    # The count is 0 with the early value of x or y, and -1 if out is written or read too soon.
    with torch.cuda.stream(streams[libraries[late]]):
        torch.cuda._sleep(100_000_000)
        tensors[late].fill_([2, 1, -1][late])
    samp.count_ge(*arrays[:2], out=arrays[2])
    with torch.cuda.stream(streams[libraries[2]]):
        copy.copy_(tensors[2])
    torch.cuda.synchronize()
    assert copy.tolist() == [32000] * 4


@pytest.mark.parametrize(("first", "second"), [("cupy", "torch"), ("torch", "cupy")])
def test_the_first_operand_decides_the_stream(streams, first, second):
    x, seeds = torch.zeros(4, 32000, device="cuda"), torch.arange(4, device="cuda")
    operands = as_array_of(first, x), as_array_of(second, seeds), 0
    out = samp.sample(*operands, temperature=0)
    assert type(out.tokens) is type(operands[0])
    torch.cuda.synchronize()
    # Only a launch on the first operand's stream is captured.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(streams[first]):
        graph.capture_begin()
    samp.sample(*operands, temperature=0, out=out)
    with torch.cuda.stream(streams[first]):
        graph.capture_end()
        x[:, 77] = 1
        graph.replay()
    torch.cuda.synchronize()
    assert out.tokens.tolist() == [77] * 4


@pytest.mark.parametrize("convert", [Silent, np.from_dlpack], ids=["silent", "numpy"])
def test_managed_memory_is_waited_for(convert):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        managed = cupy.zeros((4, 32000), cupy.float32), cupy.zeros(4, cupy.int64)
    x, out = map(convert, managed)
    host_x, host_out = map(np.from_dlpack, managed)
    samp.argmax(x, out=out)
    managed[0][:, 77] = 1
    torch.cuda.synchronize()
    assert (host_x[0, 77], host_out[0]) == (1, 0)
    torch.cuda._sleep(200_000_000)
    samp.argmax(x, out=out)
    assert host_out.tolist() == [77] * 4


def test_cupy_has_bf16():
    cupy, bfloat16 = pytest.importorskip("cupy"), pytest.importorskip("ml_dtypes").bfloat16
    x = cupy.asarray(np.arange(200, dtype=np.float32).reshape(2, 100).astype(bfloat16))
    values, indices = samp.topk(x, 2)
    assert values.dtype == bfloat16
    assert values.get().astype(np.float32).tolist() == [[99, 98], [199, 198]]
    assert indices.tolist() == [[99, 98]] * 2
