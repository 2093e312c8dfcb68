"""Gradients of `token_logprobs` and of traced functions, against float64 PyTorch."""

import math
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import samp
from samp._token_logprobs import _function as traced_token_logprobs

torch = pytest.importorskip("torch")

from ranks import Processes, firsts_of, piece  # noqa: E402

F = torch.nn.functional

ROOT = Path(__file__).resolve().parents[2]
ROUNDING = {torch.float32: 2e-5, torch.float16: 2**-10, torch.bfloat16: 2**-7}


def entropy_of(x):
    logprobs = x.log_softmax(-1)
    return -(logprobs.exp() * logprobs.masked_fill(logprobs.isinf(), 0)).sum(-1)


def plain(logits, tokens, temperature=None, entropy=False):
    if temperature is not None:
        temperature = torch.as_tensor(temperature, dtype=logits.dtype, device=logits.device)
        logits = logits / temperature[..., None]
    ids = tokens if tokens.ndim == logits.ndim else tokens[..., None]
    picked = logits.log_softmax(-1).gather(-1, ids.clamp(0)).where(ids >= 0, 0).view(tokens.shape)
    return (picked, entropy_of(logits)) if entropy else picked


def gradients(function, arguments, widen=False):
    """The results, and the floating-point arguments' gradients under seeded weights."""
    arguments = list(arguments)
    places = [i for i, v in enumerate(arguments) if torch.is_tensor(v) and v.is_floating_point()]
    for i in places:
        copy = arguments[i].double() if widen else arguments[i].clone()
        arguments[i] = copy.detach().requires_grad_()
    results = function(*arguments)
    results = [results] if torch.is_tensor(results) else list(results)
    random = torch.Generator().manual_seed(1)
    weights = [torch.randn(v.shape, generator=random).bfloat16().to(v) for v in results]
    found = torch.autograd.grad(results, [arguments[i] for i in places], weights)
    return [each.detach() for each in results], found


def assert_same_gradients(function, reference, *arguments):
    results, found = gradients(function, arguments)
    expected_results, expected = gradients(reference, arguments, widen=True)
    for got, wanted in zip([*results, *found], [*expected_results, *expected], strict=True):
        # Terms as large as the largest cancel in f32.
        floor = 2e-6 * max(1, wanted.abs().max().item()) if wanted.numel() else 0
        torch.testing.assert_close(got.double(), wanted, rtol=ROUNDING[got.dtype], atol=floor)
    return found


def both(**settings):
    return (
        lambda x, tokens: samp.token_logprobs(x, tokens, **settings),
        lambda x, tokens: plain(x, tokens, settings.get("temperature"), settings.get("entropy")),
    )


def batch(device, *shape, dtype=torch.float32):
    logits = 3 * torch.randn(shape, device=device)
    return logits.to(dtype), torch.randint(1, shape[-1], shape[:-1], device=device)


# token_logprobs


@pytest.mark.parametrize(
    ("dtype", "cols"), [(torch.float32, 50), (torch.float16, 50), (torch.bfloat16, 5003)], ids=str
)
def test_masks_ignored_tokens_and_rows_far_from_zero(device, dtype, cols):
    x, tokens = batch(device, 8, cols, dtype=dtype)
    x[0, ::2], x[1, :-1], x[2, ::2] = -math.inf, -math.inf, torch.finfo(dtype).min
    x[3] += 3000
    x[4] -= 60000
    tokens[:3] = torch.tensor([1, cols - 1, 3])
    tokens[5:] = torch.tensor([-100, -1, 1 - 2**32])
    [found] = assert_same_gradients(*both(entropy=True), x, tokens)
    assert not found[x == -math.inf].any()


def test_an_ignored_row_may_hold_anything(device):
    x, tokens = batch(device, 5, 50)
    x[0], x[1, 3], x[2, 3], x[3, 3] = -math.inf, math.nan, math.inf, math.nan
    tokens[:3] = -100
    [logprobs], [found] = gradients(samp.token_logprobs, (x, tokens))
    assert not logprobs[:3].any()
    assert not found[:3].any()
    # A loss scaler must see an overflow in a row that counts.
    assert found[3].isnan().all()
    assert found[4].isfinite().all()


def test_a_label_past_the_vocabulary_is_nan(device):
    x, _ = batch(device, 4, 50)
    logprobs, entropies = samp.token_logprobs(
        x, torch.tensor([50, 2**32 + 1, -100, 49], device=device), entropy=True
    )
    assert logprobs.isnan().tolist() == [True, True, False, False]
    torch.testing.assert_close(entropies, entropy_of(x))


@pytest.mark.parametrize("listed", [False, True])
def test_a_nearly_certain_token_keeps_its_digits(device, listed):
    x, tokens = batch(device, 8, 50)
    x[:2] = -math.inf
    x[0, 0], x[3] = 0, x[3] + 3000
    rows, leads = torch.arange(8), torch.tensor([20, 5, 12, 25, 40, 60, 1, -30], device=device)
    x[rows, tokens] = x.amax(-1).nan_to_num(neginf=0) + leads
    if listed:
        tokens = torch.stack([tokens * 0, tokens, tokens * 0 - 100], -1)
    # Even float64 loses them in a sum with the best token's mass.
    below = x.double() - x.amax(-1, keepdim=True)
    exact = below - below.exp().where(below < 0, 0).sum(-1, keepdim=True).log1p()
    ids = tokens.view(8, -1)
    expected = exact.gather(-1, ids.clamp(0)).where(ids >= 0, 0).view(tokens.shape)
    entropies = -(exact.exp() * exact.nan_to_num(neginf=0)).sum(-1)
    got = [each.double() for each in samp.token_logprobs(x, tokens, entropy=True)]
    torch.testing.assert_close(got, [expected, entropies], rtol=2e-5, atol=0)
    assert got[0][0].view(-1)[int(listed)].item() == pytest.approx(-2.0612e-9, rel=1e-4)


def test_rows_without_a_softmax(device):
    inf, nan = math.inf, math.nan
    rows = [[inf, 0], [0, inf], [nan, 0], [0, nan], [-inf, -inf], [-inf, 0], [0, -inf]]
    x = torch.tensor(rows, device=device)
    got = samp.token_logprobs(x, x.new_zeros(7).long(), entropy=True)
    torch.testing.assert_close(got, (x.log_softmax(-1)[:, 0], entropy_of(x)), equal_nan=True)


def test_temperatures(device):
    x, tokens = batch(device, 4, 50)
    x[:, 0] = -math.inf
    assert_same_gradients(*both(temperature=0.7, entropy=True), x, tokens)

    def learned(x, tokens, temperature):
        masked = x.masked_fill(mask, -math.inf)
        return samp.token_logprobs(masked, tokens, temperature=temperature, entropy=True)

    mask = x.isinf()
    for temperature in torch.tensor(0.7, device=device), torch.rand(4, device=device) + 0.5:
        assert_same_gradients(
            learned,
            lambda x, tokens, t: plain(x[:, 1:], tokens - 1, t, True),
            *(x.nan_to_num(neginf=0), tokens, temperature),
        )


@pytest.mark.parametrize("shape", [(50,), (0, 50), (2, 3, 50), (2, 0, 50), (2, 2, 3, 50)], ids=str)
def test_any_leading_dimensions(device, shape):
    assert_same_gradients(*both(entropy=True), *batch(device, *shape))


def test_several_tokens_for_each_row(device):
    x, _ = batch(device, 1, 2, 50)
    assert_same_gradients(*both(), x, torch.tensor([[[3, 3, -100], [0, 49, 7]]], device=device))


def test_a_result_that_the_loss_leaves_out(device):
    assert_same_gradients(
        lambda x, tokens: samp.token_logprobs(x, tokens, entropy=True)[1],
        lambda x, tokens: entropy_of(x),
        *batch(device, 4, 50),
    )


def test_numpy_needs_no_autograd():
    x, tokens = batch("cpu", 2, 3, 50)
    got = samp.token_logprobs(x.numpy()[:, :-1], tokens.numpy()[:, 1:])
    torch.testing.assert_close(torch.from_numpy(got), plain(x[:, :-1], tokens[:, 1:]))


@pytest.mark.parametrize("temperature", [None, 0.7])
def test_each_way_is_one_launch_and_one_read(temperature):
    x, tokens = batch("cpu", 2, 151936, dtype=torch.bfloat16)
    given, statics = (x, tokens, temperature), {"_wanted": (0,)}
    traced = traced_token_logprobs._specialize(given, {"entropy": True})
    forward, backward = traced.forward, traced.backward
    _, saved = forward(x.to("meta"), tokens.to("meta"), temperature, **statics)
    assert [each.shape for each in saved] == [(2,)] * 3
    given_back = (*given, *saved, torch.ones(2), torch.ones(2))
    for report in (
        forward.explain(*given, **statics),
        backward.explain(*given_back, _count=3, _asked=(0,), **statics),
    ):
        assert report.partition("\n")[0].endswith(": 1 launch, 1 read of logits")
        assert "phase 2" not in report
        # Each would take an exponential of every column.
        phase = report.splitlines()[2]
        assert sum(map(phase.count, ("log-sum", "entropy (", "softmax mean"))) <= 1


X, TOKENS = torch.zeros(2, 3, 50), torch.zeros(2, 3, dtype=torch.int64)


@pytest.mark.parametrize(
    ("arguments", "settings", "error", "message"),
    [
        ((X[:, :-1], TOKENS), {}, ValueError, r"tokens: .* \[2, 2, 50\], got the shape \[2, 3\]"),
        ((X, 3), {}, TypeError, "tokens: expected a tensor, got int"),
        ((X, TOKENS.float()), {}, ValueError, "floating-point logits and integer tokens"),
        ((X.double(), TOKENS), {}, ValueError, "logits: the type float64 is not supported"),
        ((X, TOKENS), {"temperature": 0}, ValueError, "temperature: expected more than 0"),
        ((X, TOKENS), {"temperature": X[0, 0]}, ValueError, "temperature: expected a number, or"),
    ],
)
def test_a_wrong_call(arguments, settings, error, message):
    with pytest.raises(error, match=message):
        samp.token_logprobs(*arguments, **settings)


def test_there_is_no_second_derivative():
    x = X.clone().requires_grad_()
    with pytest.raises(RuntimeError, match="create_graph=True is not supported"):
        torch.autograd.grad(samp.token_logprobs(x, TOKENS).sum(), x, create_graph=True)


@pytest.mark.filterwarnings("ignore")
def test_tracers_that_keep_no_backward():
    x, tokens = batch("cpu", 4, 50)
    # PyTorch 2.16 has none.
    if trace := getattr(torch.jit, "trace", None):
        traced = trace(lambda x: samp.token_logprobs(x, tokens), x.flip(0).requires_grad_())
        torch.testing.assert_close(traced(x), plain(x, tokens))
    with pytest.raises(TypeError, match=r"use torch\.autograd"):
        torch.func.grad(lambda x: samp.token_logprobs(x, tokens).sum())(x)


@pytest.mark.filterwarnings("ignore")
def test_tangents_and_batched_gradients_are_refused():
    x, tokens = batch("cpu", 4, 50)
    x, out, mode = x.detach(), torch.empty(4), torch.autograd.forward_ad
    total = samp.jit(lambda x: x.sum(-1))
    calls = [total, samp.logsumexp, lambda x: samp.token_logprobs(x, tokens)]
    for call in *calls, lambda x: total(x, out=out), lambda x: samp.logsumexp(x, out=out):
        expected = call(x).clone()
        with mode.dual_level():
            dual = mode.make_dual(x, torch.ones_like(x))
            assert torch.equal(call(dual.detach()), expected)
            with pytest.raises(TypeError, match="forward-mode"):
                call(dual)
        with pytest.raises(TypeError, match="forward-mode"):
            torch.func.jacfwd(call)(x)
    with pytest.raises(RuntimeError, match="cannot be batched"):
        torch.autograd.functional.jacobian(total, x, vectorize=True)


# In place


def test_the_gradient_takes_the_place_of_the_logits(device):
    x, tokens = batch(device, 8, 5003, dtype=torch.bfloat16)
    _, [expected] = gradients(both(entropy=True)[0], (x, tokens))
    logits = []

    def in_place(x, tokens):
        logits.append(x)
        return samp.token_logprobs(x, tokens, entropy=True, in_place_backward=True)

    _, [found] = gradients(in_place, (x, tokens))
    assert found.data_ptr() == logits[0].data_ptr()
    assert torch.equal(found, expected)


def test_in_place_on_a_slice_with_a_learned_temperature(device):
    hidden, weight = torch.randn(2, 4, 8, device=device), torch.randn(50, 8, device=device)
    labels, kept = torch.randint(50, (2, 4), device=device), []

    def ours(hidden, weight, t):
        kept.append(F.linear(hidden, weight))
        kept.append(kept[0].detach().clone())
        settings = {"temperature": t, "in_place_backward": True}
        return samp.token_logprobs(kept[0][:, :-1], labels[:, 1:], **settings)

    assert_same_gradients(
        ours,
        lambda hidden, weight, t: plain(F.linear(hidden, weight)[:, :-1], labels[:, 1:], t),
        *(hidden, weight, torch.tensor(1.3, device=device)),
    )
    assert (kept[0] == kept[1]).all(-1).tolist() == [[False, False, False, True]] * 2


def test_autograd_protects_those_who_still_need_the_logits():
    x, tokens = batch("cpu", 4, 50)
    x.requires_grad_()
    loss = samp.token_logprobs(x * 1, tokens, in_place_backward=True).sum()
    loss.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="there can be no second"):
        loss.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        samp.token_logprobs(x.tanh(), tokens, in_place_backward=True).sum().backward()
    with pytest.raises(ValueError, match="would overwrite a Parameter"):
        samp.token_logprobs(torch.nn.Parameter(x)[:2], tokens[:2], in_place_backward=True)


def test_logits_are_kept_where_autograd_could_not_protect_them():
    from torch.utils.checkpoint import checkpoint

    ours, reference = both(in_place_backward=True)
    x, tokens = batch("cpu", 4, 50)
    assert_same_gradients(
        lambda x: checkpoint(lambda x: ours(x.tanh(), tokens), x, use_reentrant=False),
        lambda x: reference(x.tanh(), tokens),
        x,
    )
    twice = torch.stack([tokens, tokens.flip(0)])
    assert_same_gradients(
        lambda x: ours(x.expand(2, 4, 50), twice), lambda x: reference(x.expand(2, 4, 50), twice), x
    )


# Traced functions


def clipped_objective(x, ids, old, advantage):
    ratio = (x.log_softmax(-1).gather(-1, ids[:, :1])[:, 0] - old * 0.1 + 4).exp()
    return torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)


def capped_with_z_loss(x, ids, scale, _):
    z = 5 * torch.tanh(x * scale[:, None] / 5)
    return z.gather(-1, ids) - z.logsumexp(-1, keepdim=True), z.logsumexp(-1) ** 2


def masked_divergence(x, ids, shift, _):
    allowed = torch.arange(x.shape[-1], device=x.device) % 3 > 0
    p, q = (v.masked_fill(~allowed, -math.inf) for v in (x, x * x / 9))
    gap = torch.where(allowed, p.log_softmax(-1) - q.log_softmax(-1) + shift[:, None], 0)
    return (p.softmax(-1) * gap).sum(-1)


def math_functions(x, ids, a, b):
    x, size = x[:, :8] / 4, x[:, 8:16].abs() + 0.5
    logs = size.log() + size.log2() + size.log10() + size.log1p() + size.sqrt() + size.rsqrt()
    powers = x.exp2() + x.expm1() + size ** a[:, None] + x.erf() + x.sigmoid() + x.floor()
    return logs * powers / size, F.softplus(-x).mean(-1) * b.copysign(a) + a % 0.3


def ties(x, *_):
    x = x.round().detach() + (x - x.detach())
    return x.relu() * 2 + torch.maximum(x, -x) + F.softplus(x)


def selections(x, *_):
    return x.topk(3).values.softmax(-1), x.max(-1).values - x.amin(-1) * x.std(-1)


def groups(x, *_):
    return torch.cat([x.view(-1, 5, 10).logsumexp(-1), x[:, 3:4], x.log_softmax(-1)], -1)


def many_paths(x, *_):
    for _ in range(12):
        x = x + 0.1 * x.tanh()
    return x.logsumexp(-1)


def held_still(x, ids, a, _):
    with torch.no_grad():
        weight = x.softmax(-1)
    return (weight * x).sum(-1) * a.detach() + a


FORMULAS = clipped_objective, capped_with_z_loss, masked_divergence, math_functions
FORMULAS += ties, selections, groups, many_paths, held_still


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda each: each.__name__)
def test_a_traced_function(device, formula):
    x, ids = batch(device, 6, 50)[0], torch.randint(50, (6, 3), device=device)
    a, b = torch.randn(2, 6, device=device)

    def using_all(function):
        def call(x, a, b):
            results = function(x, ids, a, b)
            return *([results] if torch.is_tensor(results) else results), a + b

        return call

    assert_same_gradients(using_all(samp.jit(formula)), using_all(formula), x, a, b)


def test_what_all_rows_share_gets_the_sum(device):
    def formula(x, bias, scale, table, slot):
        z = x * scale.exp() + 2 * bias.to(x.dtype) + table[slot]
        return z.logsumexp(-1)

    def reference(x, bias, scale, table, slot):
        return formula(x, bias, scale, F.pad(table, (0, 0, 0, 1)), slot)

    x, slot = batch(device, 4, 50)[0], torch.tensor([2, -1, 0, 2], device=device)
    shared = [torch.randn(shape, device=device) for shape in (50, (), (3, 50))]
    shared[0] = shared[0].bfloat16()
    assert_same_gradients(samp.jit(formula), reference, x, *shared, slot)


def test_a_sum_under_the_softmax_needs_no_second_read():
    @samp.jit
    def tempered(x, tokens, t):
        return samp.gather(samp.log_softmax(x / t[:, None]), tokens)

    given = *batch("cpu", 2, 5000), torch.ones(2)
    report = tempered._specialize(given, {}).forward.explain(*given, _wanted=(0, 2))
    assert report.startswith("tempered: 1 launch, 1 read of x")


def test_a_sampler_takes_logits_that_require_a_gradient():
    @samp.jit
    def step(x, seed):
        tokens, _ = samp.sample(x, seed, 0)
        filtered = samp.logsumexp(samp.truncate(x, top_k=3))
        return tokens, samp.gather_logprobs(x, tokens, 2), filtered

    x = batch("cpu", 4, 50)[0].requires_grad_()
    tokens, top, filtered = step(x, 7)
    assert torch.equal(tokens, samp.sample(x, 7, 0).tokens)
    [found] = torch.autograd.grad(top.logprobs.sum() + filtered.sum(), x)
    loss = plain(x, top.ids).sum() + x.topk(3).values.logsumexp(-1).sum()
    torch.testing.assert_close(found, torch.autograd.grad(loss, x)[0])


# torch.compile


@pytest.mark.skipif(torch.__version__ < "2.8", reason="torch.compile needs PyTorch 2.8")
def test_under_torch_compile(device):
    objective = samp.jit(lambda logprobs, weight: (logprobs.exp() * weight).sum(-1))

    def ours(x, labels, weight):
        settings = {"temperature": 0.7, "entropy": True, "in_place_backward": True}
        logprobs, entropies = samp.token_logprobs(x[:, :-1], labels[:, 1:], **settings)
        return logprobs, entropies, objective(x, weight)

    def reference(x, labels, weight):
        return *plain(x[:, :-1], labels[:, 1:], 0.7, True), (x.exp() * weight).sum(-1)

    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    for shape in (2, 4), (3, 5), (4, 7):
        weight = torch.randn(50, device=device)
        with torch.compiler.set_stance("fail_on_recompile" if shape == (4, 7) else "default"):
            assert_same_gradients(compiled, reference, *batch(device, *shape, 50), weight)


# Shards


@samp.jit
def distilled(student, teacher):
    logprobs = student.log_softmax(-1)
    return (teacher.softmax(-1) * logprobs).sum(-1), samp.entropy(student)


def on_a_shard(group, first, x, teacher, labels):
    shard = samp.Shard(group, first, 50)

    def scores(x, in_place=False):
        settings = {"temperature": 0.7, "entropy": True, "in_place_backward": in_place}
        return samp.token_logprobs(x[:, :-1], labels[:, 1:], shard=shard, **settings)

    ways = [scores, lambda x: scores(x, in_place=True)]
    if torch.__version__ >= "2.8":
        ways.append(torch.compile(scores, fullgraph=True, backend="aot_eager"))
    own = gradients(lambda *given: distilled(*given, shard=shard), (x, teacher))
    return own, *[gradients(each, (x,)) for each in ways]


def test_two_processes_with_a_shard_each(tmp_path):
    torch.manual_seed(0)
    (x, labels), (teacher, _) = batch("cpu", 2, 4, 50), batch("cpu", 2, 4, 50)
    x[1, 1] += 3000
    labels[0, 1:] = torch.tensor([-100, 30, 31])
    # The second is padded.
    widths = [31, 24]
    spans = list(zip(firsts_of(widths), widths, strict=True))
    ranks = Processes((2,), tmp_path)
    try:
        jobs = [(span[0], piece(x, *span), piece(teacher, *span), labels) for span in spans]
        by_rank = ranks.run(on_a_shard, jobs)
    finally:
        ranks.close()

    scores = gradients(
        lambda x: both(temperature=0.7, entropy=True)[0](x[:, :-1], labels[:, 1:]), (x,)
    )
    wholes = [gradients(distilled, (x, teacher)), *[scores] * 3]
    for ways, (first, width) in zip(by_rank, spans, strict=True):
        for (results, found), (expected_results, expected) in zip(ways, wholes, strict=False):
            torch.testing.assert_close(results, expected_results)
            own = [F.pad(each, (0, 5))[..., first : first + width] for each in expected]
            torch.testing.assert_close(list(found), own)


# The example and the manual


def load_example():
    pytest.importorskip("transformers")
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / "policy_gradient.py")))


def test_the_example_teaches_a_tiny_model(device):
    example, transformers = load_example(), pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=50, n_embd=32, n_layer=1, n_head=2)
    model = transformers.GPT2LMHeadModel(config).to(device)
    settings = example.Settings(steps=12, completions=16, learning_rate=0.02)
    steps = list(example.train(model, [1, 2], lambda new: (new < 10).float().mean(1), settings))
    assert steps[0][0] < 0.4
    assert steps[-1][0] > 0.7


def test_the_example_runs_on_distilgpt2(capsys):
    try:
        load_example().main(["Red", "--steps", "1", "--completions", "2", "--new-tokens", "2"])
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    line = capsys.readouterr().out
    assert line.startswith("step 1: ")
    assert 0 < float(line.split()[-1]) < math.log(50257)


def test_the_manual_runs():
    from test_docs import run_page

    page = run_page("docs/training.md")
    expected = torch.autograd.grad(page.grpo.__wrapped__(*page.batch)[0], page.head.weight)
    torch.testing.assert_close(page.head.weight.grad, expected[0])
    assert page.hidden.grad[:, :-1].all()
    assert not page.hidden.grad[:, -1].any()
    assert page.student.grad.sum(-1).abs().max() < 1e-5

    student, teacher = torch.randn(2, 4, 900)
    assert_same_gradients(
        lambda *given: page.distillation(
            *[F.pad(v, (0, 100), value=-math.inf) for v in given], 2.0
        ),
        lambda s, t: -((t / 2).softmax(-1) * (s / 2).log_softmax(-1)).sum(-1),
        *(student, teacher),
    )
