"""Streams and graphs, which only a GPU has."""

from concurrent.futures import ThreadPoolExecutor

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
