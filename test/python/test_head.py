"""Traced functions that start with the head's matrix product."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from beside_eager import (  # noqa: E402
    COLUMNS,
    DEPTH,
    ROWS,
    arguments_of,
    as_batch,
    assert_close,
    compare,
    problem,
    run,
)
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

import samp  # noqa: E402
from samp._staged import chunks, columns  # noqa: E402

CHUNK_ROWS = 5


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "BUFFER_BYTES", CHUNK_ROWS * COLUMNS * 4)


class Products(TorchDispatchMode):
    """Counts them in whole ones, and notes the memory of every chunk of logits."""

    def __init__(self):
        super().__init__()
        self.count, self.buffers, self.widths = 0, set(), set()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        if function.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm):
            a, b = [each for each in arguments if torch.is_tensor(each)][-2:]
            self.count += a.numel() * b.shape[1] / (ROWS * DEPTH * COLUMNS)
            self.widths.add(result.shape[1])
            if result.shape[1] == COLUMNS:
                assert len(result) <= CHUNK_ROWS
                self.buffers.add(result.data_ptr())
        return result


def cross_entropy(h, w, labels):
    return F.cross_entropy(h @ w.T, labels)


def scores(h, w, b, t):
    logprobs = F.linear(h, w, b).float().log_softmax(-1)
    return logprobs.gather(-1, t[..., None])[..., 0], -(logprobs.exp() * logprobs).sum(-1)


def grpo(h, w, b, t, v, mask):
    logprobs, entropies = scores(h, w, b, t)
    ratio = (logprobs + 6).exp()
    gain = torch.minimum(ratio * v, ratio.clamp(0.8, 1.2) * v)
    loss = -(gain * mask).sum() / mask.sum().clamp(min=1) - 0.1 * entropies.mean()
    return loss, entropies.mean(), logprobs.detach()


def distillation(h, w, h2, w2, temperature):
    with torch.no_grad():
        teacher = (torch.matmul(h2, w2.t()) / temperature).log_softmax(-1)
    student = (h @ w.mT / temperature).log_softmax(-1)
    return F.kl_div(student, teacher, reduction="batchmean", log_target=True)


FUNCTIONS = {
    "cross-entropy": cross_entropy,
    "a value for each row": scores,
    "GRPO": grpo,
    "distillation": distillation,
    "two students": lambda h, w, h2, w2: ((h @ w.T) * (h2 @ w2.T).tanh()).mean(),
    "a learned cap, and a later bias": lambda h, w, b, scale: (
        (scale * torch.tanh((h.mm(w.T) + b) / 3)).logsumexp(-1).mean().square()
    ),
    "a ratio of totals": lambda h, w: (logits := h @ w.T).amax(-1).sum() / logits.exp().sum(),
    "work before and after": lambda h, w: (
        (best := (h * h.square().mean(-1, keepdim=True).rsqrt() @ (2 * w).T).amax(-1)) - best.mean()
    ),
    "a chain of products": lambda h, w, w2: ((h @ w.T) @ w2).logsumexp(-1).sum(),
    "columns out of order": lambda h, w, y: ((h @ w.T).tanh().flip(-1)[:, 1:] * y[:, 1:]).sum(),
    "rows that need each other": lambda h, w, t: (h @ w.T)[t % ROWS].amax(-1),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_equals_pytorch(device, name):
    compare(FUNCTIONS[name], problem(device))


@pytest.mark.parametrize("function", [scores, grpo])
def test_on_a_batch(device, function):
    compare(function, as_batch(problem(device)), used=[0])


def by_sequence(h, w, b, t, mask, each):
    """As TRL averages. `each` has an advantage for each sequence."""
    gains = scores(h, w, b, t)[0].exp() * each.unsqueeze(1)
    return -((gains * mask).sum(-1) / mask.sum(-1).clamp(min=1)).mean()


def weighted_sequences(h, w, b, t, each):
    return (scores(h, w, b, t)[0].mean(1) * each + each.square()).mean().exp()


def preference(h, w, b, t, each):
    logprobs = scores(h, w, b, t)[0]
    return (F.logsigmoid(logprobs.sum(-1, keepdim=True) + each[:, None]) * logprobs).sum(-1)


@pytest.mark.parametrize(
    ("function", "count"), [(by_sequence, 3), (weighted_sequences, 3), (preference, 4)]
)
def test_with_values_for_each_sequence(device, function, count):
    given = as_batch(problem(device)) | {"each": problem(device, rows=3)["v"]}
    compare(function, given)
    with Products() as products:
        run(samp.jit(function), arguments_of(function, given | {"mask": given["t"] >= 0}))
    assert products.count == pytest.approx(count)
    with Products() as products, pytest.raises(ValueError, match=r"each: .* 3 sequences, got 12"):
        samp.jit(function)(*arguments_of(function, given | {"each": given["v"].flatten()}))
    assert products.count == 0


@pytest.mark.parametrize("rows", [0, 1])
def test_with_few_rows(device, rows):
    compare(scores, problem(device, rows=rows))


@pytest.mark.parametrize(
    ("function", "frozen", "expected"),
    [
        (grpo, (), 3),
        (grpo, ("w", "b"), 2),
        (grpo, ("h", "w", "b", "v"), 1),
        (scores, (), 4),
        (distillation, (), 3 + (DEPTH + 2) / DEPTH),
    ],
)
def test_how_many_products_it_takes(device, monkeypatch, function, frozen, expected):
    given = problem(device)
    arguments = arguments_of(function, given | {name: given[name].detach() for name in frozen})
    traced = samp.jit(function)
    with Products() as products:
        run(traced, arguments, used=[0]) if expected > 1 else traced(*arguments)
    assert products.count == pytest.approx(expected)
    # One for each head, in the forward and perhaps in the backward.
    assert len(products.buffers) <= (2 if expected > 3 else 1)


def test_the_host_skips_ignored_tokens():
    given = problem()
    with Products() as products:
        run(samp.jit(cross_entropy), arguments_of(cross_entropy, given))
    assert products.count == pytest.approx(3 * given["mask"].float().mean().item())
    compare(cross_entropy, given | {"labels": torch.full((ROWS,), -100)})


def test_a_second_backward_and_accumulation(device):
    given, expected = problem(device), problem(device)
    for function, tensors in (samp.jit(grpo), given), (grpo, expected):
        loss = function(*arguments_of(grpo, tensors))[0]
        (loss / 3).backward(retain_graph=True)
        loss.backward()
    assert_close(*[[each[name].grad for name in "hwbv"] for each in (given, expected)])
    with pytest.raises(RuntimeError, match="a second time"):
        [loss.backward() for loss in [samp.jit(grpo)(*arguments_of(grpo, given))[0]] * 2]


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_checkpointing(device, is_reentrant):
    given, expected = problem(device), problem(device)
    arguments = arguments_of(cross_entropy, given)
    checkpoint(samp.jit(cross_entropy), *arguments, use_reentrant=is_reentrant).backward()
    cross_entropy(*arguments_of(cross_entropy, expected)).backward()
    assert_close(*[[each[name].grad for name in "hw"] for each in (given, expected)])


@pytest.mark.parametrize("function", [cross_entropy, grpo, distillation])
def test_it_compiles_once_for_any_row_count(device, function):
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(samp.jit(function), fullgraph=True, dynamic=True, backend=backend)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows in 12, 21:
            arguments = arguments_of(function, problem(device, rows=rows))
            assert_close(run(compiled, arguments), run(function, arguments))


@pytest.mark.parametrize("function", [cross_entropy, by_sequence])
def test_a_compiled_scalar_takes_three_products(function):
    given = as_batch(problem()) if function is by_sequence else problem()
    given |= {"each": problem(rows=3)["v"], "mask": given["t"] >= 0, "labels": given["t"]}
    arguments = arguments_of(function, given)
    compiled = torch.compile(samp.jit(function), fullgraph=True, backend="aot_eager")
    assert_close(run(compiled, arguments), run(function, arguments))
    # A mode would not see into the operator.
    with torch.profiler.profile(with_flops=True) as profile:
        run(compiled, arguments)
    flops = sum(each.flops for each in profile.events() if each.name.endswith("mm"))
    assert flops == 3 * 2 * ROWS * DEPTH * COLUMNS


class Model(torch.nn.Module):
    """With tied embeddings."""

    def __init__(self, is_traced):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = torch.nn.Embedding(COLUMNS, DEPTH)
        self.body = torch.nn.Linear(DEPTH, DEPTH)
        self.lm_head = torch.nn.Linear(DEPTH, COLUMNS, bias=False)
        self.lm_head.weight = self.embedding.weight
        self.is_traced = is_traced

    def loss(self, hidden, labels):
        return F.cross_entropy(self.lm_head(hidden).flatten(0, 1), labels.flatten())

    traced_loss = samp.jit(loss)

    def forward(self, ids):
        hidden = self.body(self.embedding(ids))[:, :-1]
        return (self.traced_loss if self.is_traced else self.loss)(hidden, ids[:, 1:])


def train(model, ids):
    """A loss and its gradients, in the second step."""
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        optimizer.step()
        optimizer.zero_grad()
        (loss := model(ids)).backward()
    return loss, [each.grad for each in model.parameters()]


def test_a_module_with_tied_embeddings(device):
    ids = torch.randint(COLUMNS, (3, 5), device=device)
    assert_close(*[train(Model(each).to(device), ids) for each in (True, False)])


def test_a_transposed_weight_from_outside_is_not_copied():
    given = problem()
    head = torch.nn.Linear(DEPTH, COLUMNS, bias=False)
    function = lambda h: (h @ head.weight.T).logsumexp(-1)  # noqa: E731
    traced, leaves = samp.jit(function), [given["h"], head.weight]
    assert_close(*[run(each, [given["h"]], leaves=leaves) for each in (traced, function)])
    with torch.profiler.profile(record_shapes=True) as profile:
        traced(given["h"])
    assert not [each for each in profile.events() if each.name == "aten::clone"]


def relative_errors(got, exact):
    return [float((a - b).norm() / b.norm()) for a, b in zip(got, exact, strict=True)]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_with_a_scaled_loss(device, dtype):
    """Without the scale, f16 would lose the logits' gradient."""

    def small(h, w, labels):
        return F.cross_entropy(h @ w.T, labels) * 2**-20

    arguments, errors = arguments_of(small, problem(device)), []
    exact = torch.autograd.grad(small(*arguments) * 2**20, arguments[:2])
    for function in samp.jit(small), small:
        with torch.autocast(device, dtype):
            loss = function(*arguments)
        assert loss.dtype == torch.float32
        errors.append(relative_errors(torch.autograd.grad(loss * 2**20, arguments[:2]), exact))
    assert all(1e-5 < ours < 1.5 * theirs for ours, theirs in zip(*errors, strict=True))


@pytest.mark.parametrize("is_scalar", [True, False])
def test_the_weights_gradient_is_as_accurate_as_without_chunks(device, monkeypatch, is_scalar):
    """The sum over 60 chunks would have four times the error in bf16."""

    def loss(logits, t, v):
        each = F.cross_entropy(logits, t, reduction="none") * v
        return each.mean() if is_scalar else each

    def function(h, w, t, v):
        return loss((h @ w.T).float(), t, v)

    monkeypatch.setattr(chunks, "BUFFER_BYTES", 4 * 2100 * 2)
    given = problem(device, torch.bfloat16, rows=240, depth=64, columns=2100)
    h, w, t, v = arguments = arguments_of(function, given)
    logits = (h @ w.T).detach().double().requires_grad_()
    exact = [run(loss, [logits, t, v])[1][0].T @ h.detach().double()]
    ours, theirs = (run(each, arguments)[1][1:2] for each in (samp.jit(function), function))
    assert relative_errors(ours, exact)[0] < 1.1 * relative_errors(theirs, exact)[0]


@pytest.mark.parametrize(
    ("function", "by_columns"),
    [
        (scores, True),
        (lambda h, w: (h @ w.T).float().tanh().log_softmax(-1).topk(3).values, True),
        (lambda h, w, classes: ((h @ w.T).float() * classes).logsumexp(-1), False),
    ],
)
def test_a_backward_over_blocks_of_columns(device, monkeypatch, function, by_columns):
    monkeypatch.setattr(chunks, "BUFFER_BYTES", 5 * 300 * 2)
    monkeypatch.setattr(columns, "MOST_COLUMNS", 128)
    arguments = arguments_of(function, problem(device, torch.bfloat16, columns=300))
    with Products() as products:
        got = run(samp.jit(function), arguments)[1]
    assert max(relative_errors(got, run(function, arguments)[1])) < 0.01
    assert (128 in products.widths) == by_columns


def test_out_dtype_keeps_the_logits_wide(device):
    arguments = arguments_of(lambda h, w: 0, problem(device, torch.bfloat16))
    wide = samp.jit(lambda h, w: torch.mm(h, w.T, out_dtype=torch.float32).logsumexp(-1))
    got = run(wide, arguments)
    expected = run(lambda h, w: (h.float() @ w.float().T).logsumexp(-1), arguments)
    assert_close(got[0], expected[0])
    assert max(relative_errors(got[1], expected[1])) < 0.01


def test_the_ops_work_on_chunks(device):
    def after(logits, seeds):
        tokens = samp.sample(logits, seeds, 3, top_p=0.9).tokens
        return tokens, samp.gather_logprobs(logits, tokens, 4)

    h, w, seeds = (problem(device)[name].detach() for name in "hwt")
    with Products() as products:
        got = samp.jit(lambda h, w, seeds: after(h @ w.T, seeds))(h, w, seeds)
    assert products.count == pytest.approx(1)
    assert_close(got, after(h @ w.T, seeds))


def test_the_trainer_agrees_with_the_rollout_over_its_kept_set(device):
    path = Path(__file__).parents[2] / "examples" / "kept_set.py"
    example, given = SimpleNamespace(**runpy.run_path(str(path))), problem(device, columns=90)
    h, w = given["h"], 0.3 * given["w"]
    with torch.no_grad():
        rollout = example.roll_out(h, w, given["t"], 0)
        logits = h @ w.T / example.TEMPERATURE
    kept = samp.truncate(logits, top_k=example.TOP_K, top_p=example.TOP_P).log_softmax(-1)
    assert (rollout.kept >= 0).sum(-1).equal(kept.isfinite().sum(-1))
    assert_close(rollout.logprobs, kept.gather(-1, rollout.tokens[:, None].long())[:, 0])

    arguments = h, w, *rollout, given["v"]
    got = run(example.policy_loss, arguments)
    assert_close(got[0][1], rollout.logprobs)
    assert_close(got, run(example.policy_loss.__wrapped__, arguments))


def test_a_result_without_a_gradient_says_so():
    traced = samp.jit(lambda h, w, y, t: (h @ w.T).amax(-1) + y.exp()[t].amax(-1))
    given = problem()
    with pytest.raises(RuntimeError, match="no gradient can pass through this take_rows"):
        traced(given["h"], given["w"], given["y"][:7], given["t"] % 7).sum().backward()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("w", lambda w: w.T, "cannot multiply .* write hidden @ weight.T"),
        ("w", lambda w: w.bfloat16(), "expected one type for a product"),
        ("w", lambda w: w.to("meta"), "w: expected the device cpu, got meta"),
        ("h", lambda h: h.long(), "expected a floating-point tensor as the hidden states"),
        ("h", lambda h: h[0], "a row for each token"),
        ("b", lambda b: b[1:], "expected a bias for each of 50 columns"),
        ("t", lambda t: t.repeat(2), "t: expected 12 rows, as h has, got 24"),
        ("t", lambda t: t.float(), "gather"),
        ("t", lambda t: t.numpy(), "t: .* needs PyTorch's tensors"),
    ],
)
def test_a_bad_argument_is_refused_before_any_product(name, change, message):
    given, traced = problem(), samp.jit(scores)
    traced(*arguments_of(scores, given))
    given[name] = change(given[name].detach())
    with Products() as products, pytest.raises((TypeError, ValueError), match=message):
        traced(*arguments_of(scores, given))
    assert products.count == 0
