"""Reductions over all rows, and the losses of torch.nn.functional, on plain logits."""

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from beside_eager import as_batch, assert_close, compare, problem, run  # noqa: E402

import samp  # noqa: E402


def masked_mean(x, mask):
    loss = x.logsumexp(-1)
    return (loss * mask).sum() / mask.sum().clamp(min=1), loss, loss.max().detach(), mask.any()


def normalised(x, v):
    advantages = (v - v.mean()) / v.std()
    loss = x.logsumexp(-1) * advantages
    return (loss - loss.mean()).square().sum(-1) / x.shape[0], advantages


FUNCTIONS = {
    "a masked mean with metrics": masked_mean,
    "totals that rows use": normalised,
    "cross-entropy": lambda x, labels: F.cross_entropy(x, labels),
    "its options": lambda x, t, labels, classes: (
        F.cross_entropy(x, labels, classes, label_smoothing=0.2),
        F.cross_entropy(x, t, ignore_index=13, reduction="none", label_smoothing=0.1),
        F.nll_loss(x, labels, classes, reduction="sum"),
    ),
    "soft targets": lambda x, y, classes: F.cross_entropy(x, y, classes, label_smoothing=0.1),
    "KL": lambda x, y: (
        F.kl_div(x, y.exp(), reduction="sum"),
        F.kl_div(x, y, reduction="batchmean", log_target=True),
    ),
}
ON_BATCHES = {
    "flattened": lambda x, labels: F.cross_entropy(x.view(-1, x.size(-1)), labels.view(-1)),
    "transposed": lambda x, labels: F.cross_entropy(x.transpose(1, 2), labels, reduction="none"),
    "counts": lambda x, y, v: (
        F.kl_div(x, y, reduction="batchmean", log_target=True),
        v.sum((0, 1)) / v.numel(),
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_equals_pytorch(device, name):
    compare(FUNCTIONS[name], problem(device))


@pytest.mark.parametrize("name", ON_BATCHES)
def test_on_a_batch(device, name):
    compare(ON_BATCHES[name], as_batch(problem(device)))


@pytest.mark.parametrize("rows", [0, 12])
def test_with_no_token_that_counts_the_mean_is_nan_and_its_gradient_zero(rows):
    given = problem(rows=rows)
    compare(FUNCTIONS["cross-entropy"], given | {"labels": torch.full((rows,), -100)})


def test_the_logits_are_read_once():
    given = problem()
    report = samp.jit(masked_mean).explain(given["x"], given["mask"])
    assert report.count("read x") == 1


def test_it_compiles_for_any_row_count():
    function = FUNCTIONS["cross-entropy"]
    compiled = torch.compile(samp.jit(function), fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in 5, 12:
        arguments = [problem(rows=rows)[name] for name in ("x", "labels")]
        assert_close(run(compiled, arguments), run(function, arguments))


def test_out_takes_a_scalar():
    x, out = problem()["x"].detach(), torch.empty(())
    assert samp.jit(lambda x: x.sum())(x, out=out) is out
    assert_close(out, x.sum())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, t: F.cross_entropy(x, t), "the classes are dimension 1"),
        (lambda x, t: F.nll_loss(x.mT, t, reduction="avg"), "reduction: expected one of"),
        (lambda x, t: F.nll_loss(x.mT, t > 0), "expected an integer target"),
        (lambda x, t: F.cross_entropy(x.flatten(0, 1), t.flatten().float()), "or integer targets"),
        (lambda x, t: t.mean(), "mean needs floats"),
        (lambda x, t: x.sum(-1).sum(0).mean(), "across the rows of a batch"),
    ],
)
def test_a_mistake(function, message):
    given = as_batch(problem())
    with pytest.raises((TypeError, ValueError), match=message):
        samp.jit(function)(given["x"], given["t"])


def test_other_arrays_and_mlir_are_refused():
    total, x = samp.jit(lambda x: x.sum()), torch.ones(2, 3)
    with pytest.raises(TypeError, match=r"x: .* needs PyTorch's tensors, got ndarray"):
        total(x.numpy())
    with pytest.raises(TypeError, match="is no single program"):
        total.mlir(x)
