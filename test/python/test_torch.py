"""The package with PyTorch: on the emulator, and on a GPU if there is one."""

import subprocess
import sys

import pytest

import samp

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close


def vocabulary(device):
    return 50257 if device == "cuda" else 257


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_ops_agree_with_torch(device, dtype):
    x = (3 * torch.randn(5, vocabulary(device), device=device)).to(dtype)
    tokens = torch.randint(x.shape[1], (5,), device=device)
    ordered = x.sort(descending=True, stable=True)
    chosen, logs = x.gather(1, tokens[:, None]), x.double().log_softmax(1).float()

    assert_same(tuple(samp.topk(x, 8)), (ordered.values[:, :8], ordered.indices[:, :8]))
    assert_same(samp.argmax(x), ordered.indices[:, 0])
    assert_same(samp.gather(x, tokens[:, None]), chosen)
    assert_same(samp.count_ge(x, chosen), (x >= chosen).sum(1))
    assert_close(samp.logsumexp(x), x.double().logsumexp(1).float())
    assert_close(samp.log_softmax(x), logs)

    ids, logprobs, ranks = samp.gather_logprobs(x, tokens, 20)
    assert_same(ids, torch.cat([tokens[:, None], ordered.indices[:, :20]], 1))
    assert_close(logprobs, logs.gather(1, ids))
    assert_same(ranks, (x >= chosen).sum(1))


def test_out_is_written_in_place(device):
    x = torch.randn(4, 2, 100, device=device)[:, -1, :99]
    out = (x.new_empty(4, 3), x.new_empty(4, 3, dtype=torch.int32))
    assert samp.topk(x, 3, out=out).indices is out[1]
    assert_same(out, (x.topk(3).values, x.topk(3).indices.int()))


@pytest.mark.skipif(torch.__version__ < "2.10", reason="it does not export that stride")
def test_a_warm_up_on_one_row_keeps_its_stride(device):
    x = torch.randn(4, 89, device=device)[:, :88]
    with samp.warm_up(1, 4):
        samp.argmax(x[:1])
    samp.set_strict(True)
    assert_same(samp.argmax(x), x.argmax(1))


@pytest.mark.parametrize("way", ["op", "program", "operator", "numpy first"])
def test_autograd_notices_a_write_to_out(way, split_program):
    x, out, weight = torch.randn(3, 50), torch.ones(3), torch.ones(3, requires_grad=True)
    loss = (weight * out).sum()
    {
        "op": lambda: samp.logsumexp(x, out=out),
        "program": lambda: samp.compile(split_program, fuse=False)(x, out=out),
        "operator": lambda: torch.ops.samp.logsumexp_into(x, [out]),
        "numpy first": lambda: samp.logsumexp(x.numpy(), out=out),
    }[way]()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_out_may_be_an_inference_tensor():
    with torch.inference_mode():
        x, out = torch.randn(3, 50), torch.empty(3)
        assert_close(samp.logsumexp(x, out=out), x.logsumexp(1))


def test_the_negative_bit_counts(device, split_program):
    x = torch.randn(3, 50, device=device)
    negated = torch._neg_view(x)
    assert_same(samp.argmax(negated), x.argmin(1))
    assert_same(samp.argmax(negated, out=x.new_zeros(3, dtype=torch.int64)), x.argmin(1))
    program = samp.compile(split_program)
    assert_same(program(negated), program(-x))
    y = torch.complex(x[:, 0], x[:, 1]).conj().imag
    assert_same(samp.count_ge(x, y), (x >= -x[:, 1:2]).sum(1))
    with pytest.raises(ValueError, match="y: cannot write to a tensor whose negative bit is set"):
        samp.logsumexp(x, out=y)


def test_parameters_in_other_forms(device):
    x = torch.randn(3, 100, device=device)
    seeds = torch.tensor([-5, 2, 3], device=device)
    mask = torch.tensor([[-(2**31), 5, 6, 7]] * 3, dtype=torch.int32, device=device)
    expected = samp.sample(x, seeds, -1, temperature=4, top_k=5, bitmask=mask)
    drawn = samp.sample(
        x,
        seeds.view(torch.uint64)[:, None],
        2**64 - 1,
        temperature=torch.tensor(4.0, device=device),
        top_k=torch.tensor(5),
        bitmask=mask.view(torch.uint32),
    )
    assert_same(drawn, expected)
    assert_same(samp.topk(x, torch.tensor(2)).indices, x.topk(2).indices)


def test_count_ge_rounds_a_number_to_bf16(device):
    x = torch.arange(250, 270, device=device).bfloat16()[None]
    for y in 255.4, 255.6, 257, 257.1, 259, -1e39, 3.4e38:
        assert samp.count_ge(x, y) == (x >= torch.tensor(y).bfloat16()).sum(), y


def step(x, tokens, offsets):
    """Uses every kind of attribute, between ops that the compiler fuses."""
    values, indices = samp.topk(x * 2, 3, largest=False)
    logprobs = samp.gather_logprobs(x, tokens, 2, index_type="i32")
    spread = samp.expand(offsets.float(), offsets, x.shape[0], replace_from=1, replace_to=0.5)
    verified = samp.reject_greedy(tokens, logits=x, bonus=offsets, offsets=offsets, max_draft=8)
    drawn = samp.sample(x, tokens, x.shape[0], temperature=0.7, top_k=2**40, top_p=0.9, logprobs=1)
    random = samp.reject_random(tokens, x, offsets, offsets, 3, offsets, top_k=9, max_draft=8)
    counts = samp.count_ge(x, 0.25) + samp.argmax(x)
    return values + 1, indices, *logprobs, spread, verified, counts, *drawn, *random


def step_inputs(rows, device):
    offsets = torch.tensor([1, rows], dtype=torch.int32, device=device)
    return torch.randn(rows, 64, device=device), torch.arange(rows, device=device), offsets


def backend(device):
    """Inductor needs a C++ compiler for the host, and minutes; tracing is the same without it."""
    return "inductor" if device == "cuda" else "aot_eager"


def test_compile_takes_dynamic_rows_in_one_graph(device):
    torch.compiler.reset()
    compiled = torch.compile(step, fullgraph=True, dynamic=True, backend=backend(device))
    compiled(*step_inputs(5, device))
    with torch.compiler.set_stance("fail_on_recompile"):
        for rows in 4, 7:
            inputs = step_inputs(rows, device)
            assert_same(compiled(*inputs), step(*inputs))


def test_compile_sees_writes_to_out(device, split_program):
    program = samp.compile(split_program, fuse=False)

    def fill(x, values, indices, best):
        samp.topk(x + 1, 2, out=(values, indices))
        program(x, out=best)
        return values.sum(1), best + program(x)

    x = torch.randn(3, 50, device=device)
    out = (x.new_zeros(3, 2), x.new_zeros(3, 2, dtype=torch.int64), x.new_zeros(3))
    total, doubled = torch.compile(fill, fullgraph=True, backend=backend(device))(x, *out)
    assert_same(out[:2], tuple((x + 1).topk(2)))
    assert_close(total, out[0].sum(1))
    assert_close(doubled, 2 * x.log_softmax(1).amax(1))


def test_operators_meet_torchs_own_checks(device):
    x = torch.randn(3, 50, device=device)
    out = (x.new_zeros(3, 2), x.new_zeros(3, 2, dtype=torch.int64))
    for operator, rest in (torch.ops.samp.topk, "i64"), (torch.ops.samp.topk_into, list(out)):
        results = torch.library.opcheck(operator.default, (x, None, 2, True, True, rest))
        assert set(results.values()) == {"SUCCESS"}


TRITON_PROGRAM = """
import {}
import {}
import torch, triton.language as tl

@triton.jit
def negate(pointer):
    place = pointer + tl.arange(0, 256)
    tl.store(place, -tl.load(place))

def use_triton():
    if x.is_cuda:
        negate[(1,)](x)
    else:
        target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
        triton.compile(triton.compiler.ASTSource(negate, {{"pointer": "*fp32"}}), target=target)
        x.neg_()

x = torch.arange(256.0, device="{}")[None]
assert samp.argmax(x).item() == 255
use_triton()
assert samp.topk(x, 2).indices.tolist() == [[0, 1]]
"""


@pytest.mark.parametrize("order", [("triton", "samp"), ("samp", "triton")], ids="-".join)
def test_both_copies_of_llvm_work_in_one_process(device, order, tmp_path, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("SAMP_CACHE_DIR", str(tmp_path / "samp-cache"))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton-cache"))
    script = tmp_path / "script.py"
    script.write_text(TRITON_PROGRAM.format(*order, device))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_entropy_is_an_op_like_the_others():
    x = torch.randn(3, 100)
    expected = torch.distributions.Categorical(logits=x).entropy()
    assert_close(samp.entropy(x), expected)
    assert_close(torch.compile(samp.entropy, fullgraph=True, backend="aot_eager")(x), expected)
