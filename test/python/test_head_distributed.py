"""Heads under DDP and FSDP2, and split by vocabulary, in two processes over Gloo."""

import functools

import pytest

torch = pytest.importorskip("torch")

import torch.distributed as dist  # noqa: E402
from beside_eager import COLUMNS, arguments_of, assert_close, problem, run  # noqa: E402
from ranks import Processes, piece  # noqa: E402
from test_head import Model, cross_entropy, distillation, grpo, relative_errors, scores, train  # noqa: E402
from test_jit_losses import masked_mean  # noqa: E402
from torch.distributed import tensor as dtensor  # noqa: E402
from torch.distributed.device_mesh import init_device_mesh  # noqa: E402
from torch.distributed.fsdp import fully_shard  # noqa: E402

import samp  # noqa: E402
from samp._staged import chunks  # noqa: E402

# The second rank has four columns of padding.
SPANS = (0, 31), (31, 23)
SPLIT = "w", "b", "w2"


@pytest.fixture(scope="module")
def on_ranks(tmp_path_factory):
    pool = Processes([2], tmp_path_factory.mktemp("ranks"))
    yield lambda work, *arguments: pool.run(_with_small_chunks, [(work, *arguments)] * 2)
    pool.close()


def _with_small_chunks(_, work, *arguments):
    chunks.BUFFER_BYTES = 5 * COLUMNS * 2
    work(*arguments)


def _whole(results):
    return torch.utils._pytree.tree_map_only(dtensor.DTensor, lambda v: v.full_tensor(), results)


def _ddp(model):
    return torch.nn.parallel.DistributedDataParallel(model)


def _fsdp(model):
    mesh = init_device_mesh("cpu", (2,))
    fully_shard(model.body, mesh=mesh)
    return fully_shard(model, mesh=mesh, reshard_after_forward=True)


def _train_wrapped(wrap):
    ids = torch.randint(COLUMNS, (3, 5), generator=torch.Generator().manual_seed(dist.get_rank()))
    assert_close(*[_whole(train(wrap(Model(each)), ids)) for each in (True, False)])


@pytest.mark.parametrize("wrap", [_ddp, _fsdp])
def test_data_parallel(on_ranks, wrap):
    on_ranks(_train_wrapped, wrap)


def _own(whole, padding):
    own = piece(whole.detach().movedim(0, -1), *SPANS[dist.get_rank()]).movedim(-1, 0)
    return own.nan_to_num(padding).contiguous()


def _on_shards(function, is_compiled):
    given = problem()
    own = given | {name: _own(given[name], torch.nan).requires_grad_() for name in SPLIT}
    shard = samp.Shard(None, SPANS[dist.get_rank()][0], COLUMNS)
    call = functools.partial(samp.jit(function), shard=shard)
    if is_compiled:
        call = torch.compile(call, fullgraph=True, backend="aot_eager")
    results, gradients = run(function, arguments_of(function, given), used=[0])
    gradients = [_own(v, 0) if v.shape[:1] == (COLUMNS,) else v for v in gradients]
    assert_close(run(call, arguments_of(function, own), used=[0]), (results, gradients))


@pytest.mark.parametrize(
    ("function", "is_compiled"), [(grpo, False), (scores, False), (distillation, True)]
)
def test_a_shard_of_the_weight(on_ranks, function, is_compiled):
    on_ranks(_on_shards, function, is_compiled)


def _in_bf16():
    given, rank = problem(dtype=torch.bfloat16), dist.get_rank()
    own = given | {"w": _own(given["w"], torch.nan).requires_grad_()}
    call = functools.partial(samp.jit(_wide_loss), shard=samp.Shard(None, SPANS[rank][0], COLUMNS))
    of_hidden, of_weight = run(_wide_loss, arguments_of(_wide_loss, given))[1]
    got = run(call, arguments_of(_wide_loss, own))[1]
    assert max(relative_errors(got, [of_hidden, _own(of_weight, 0)])) < 0.01


def _wide_loss(h, w, labels):
    return torch.nn.functional.cross_entropy((h @ w.T).float(), labels)


def test_a_shard_in_bf16(on_ranks):
    on_ranks(_in_bf16)


def _close_on_logits():
    given, (first, width) = problem(), SPANS[dist.get_rank()]
    call = functools.partial(samp.jit(masked_mean), shard=samp.Shard(None, first, COLUMNS))
    results, [gradient] = run(masked_mean, [given["x"], given["mask"]])
    own = piece(given["x"].detach(), first, width).requires_grad_()
    expected = results, [piece(gradient, first, width).nan_to_num(0)]
    assert_close(run(call, [own, given["mask"]]), expected)


def test_a_mean_over_shards_of_logits(on_ranks):
    on_ranks(_close_on_logits)


def _refuse_computed_weight():
    given, shard = problem(), samp.Shard(None, SPANS[dist.get_rank()][0], COLUMNS)
    scaled = samp.jit(lambda h, w, scale: (h @ (w * scale).T).amax(-1))
    with pytest.raises(ValueError, match="may only convert or detach a weight"):
        scaled(given["h"], _own(given["w"], 0), given["scale"], shard=shard)


def test_a_shard_is_not_computed_on(on_ranks):
    """Each rank would have only its own share of the scale's gradient."""
    on_ranks(_refuse_computed_weight)


def _tensor_parallel(function):
    given, mesh = problem(), init_device_mesh("cpu", (2,))
    placements = {"h": dtensor.Replicate(), "w": dtensor.Shard(0), "b": dtensor.Shard(0)}
    spread = {k: dtensor.distribute_tensor(given[k], mesh, [v]) for k, v in placements.items()}
    traced = samp.jit(function)
    with torch.profiler.profile(record_shapes=True) as profile:
        got = run(lambda *v: _whole(traced(*v)), arguments_of(function, given | spread))
    assert_close(_whole(got), run(function, arguments_of(function, given)))
    assert got[1][1].placements == (dtensor.Shard(0),)
    shapes = [v for each in profile.events() if "mm" in each.name for v in each.input_shapes]
    assert shapes
    assert all(COLUMNS not in each for each in shapes)


def _logprobs(h, w, b):
    return torch.nn.functional.linear(h, w, b).log_softmax(-1)


@pytest.mark.parametrize("function", [cross_entropy, _logprobs])
def test_a_dtensor_stays_split(on_ranks, function):
    on_ranks(_tensor_parallel, function)


def _sharded_parameter():
    batches = [problem(seed=each) for each in range(2)]
    own, whole = batches[dist.get_rank()], batches[0]["w"]
    weight = dtensor.distribute_tensor(whole, init_device_mesh("cpu", (2,)), [dtensor.Shard(0)])
    samp.jit(cross_entropy)(own["h"], weight, own["labels"]).backward()
    mean = sum(cross_entropy(each["h"], whole, each["labels"]) for each in batches) / 2
    of_hidden, of_weight = torch.autograd.grad(mean, [own["h"], whole])
    assert_close((own["h"].grad, weight.grad.full_tensor()), (2 * of_hidden, of_weight))


def test_a_dtensor_beside_each_ranks_own_batch_gets_the_mean_gradient(on_ranks):
    on_ranks(_sharded_parameter)
