"""What cannot be traced gets a message that has the user's line, and says what to write instead."""

import inspect
import math
import re

import numpy as np
import pytest

import samp

torch = pytest.importorskip("torch")

OUTSIDE, ARRAY = torch.ones(8), np.ones(8)
GIVEN = {
    "x": torch.zeros(3, 8),
    "wide": torch.zeros(3, 5000),
    "t": torch.ones(3),
    "ids": torch.zeros(3, 2, dtype=torch.int64),
    "table": torch.ones(5),
    "k": 2,
}


def adds_in_place(x): x += 1  # fmt: skip


MISTAKES = {
    "a branch": (lambda x: x if x.amax(-1) > 0 else -x, r"samp\.where\(condition, a, b\)"),
    "a branch on a number": (lambda x, k: x if k else -x, "keyword-only"),
    "Python's max": (lambda x: max(x, -x), r"samp\.maximum"),
    "Python's math": (lambda t: math.log(t), r"samp\.log\(x\)"),
    "a branch on the device": (lambda x: x if torch.device("cpu") == x.device else -x, "every dev"),
    "the device's type": (lambda x: x if x.device.type == "cpu" else -x, "every device"),
    "the device's name": (lambda x: x if "cuda" in str(x.device) else -x, "every device"),
    "a very long loop": (lambda x: [x.float() for _ in range(10**8)], "move the loop outside"),
    "one over numbers": (lambda k: [k % 2 for _ in range(10**8)], "move the loop outside"),
    "a run-time k": (lambda x, k: samp.topk(x, k), "k shapes the kernel.*keyword-only"),
    "a run-time k in a method": (lambda x, k: x.topk(k), "keyword-only"),
    "item": (lambda t: t.item(), "holds no data"),
    "multinomial": (lambda x: torch.multinomial(x, 1), r"samp\.sample"),
    "random numbers": (lambda x: x + torch.rand(8), r"samp\.sample"),
    "an unknown function": (lambda x: torch.lgamma(x), "lgamma cannot be traced: docs/fusion.md"),
    "NumPy's function": (lambda x: np.where(x > 0, x, 0), r"samp\.where"),
    "a mask as an index": (lambda x: x[x > 0], r"masked_fill"),
    "a sum down the rows": (lambda x: x.sum(0), "dim=-1"),
    "a sum down the columns": (lambda x: x.sum(0), "each row alone"),
    "one row": (lambda x: x[0], "slot for each row"),
    "a loop over rows": (lambda x: list(x), r"x\.unbind"),
    "the row count": (lambda x: x / x.shape[0], "pass the number as an argument"),
    "a vector along the columns": (lambda x, t: x / t, r"v\[:, None\]"),
    "other columns": (lambda x, ids: x + ids, r"float32\[rows, 8\].*int64\[rows, 2\]"),
    "other rows": (lambda x, table: x * table[:, None], r"3 \(rows of x\) and 5.*table\[slot\]"),
    "a view across rows": (lambda x: x.view(-1, 4), r"x\.view\(-1, groups"),
    "a captured array": (lambda x: x + ARRAY, "pass it as a positional argument"),
    "a write to a captured tensor": (lambda x: OUTSIDE.add_(x), "store it outside"),
    "one after its use": (lambda x: (x + OUTSIDE, OUTSIDE.add_(1))[0], "store it outside"),
    "a tensor of unknown origin": (lambda x: x + torch.Tensor([1]), r"torch\.tensor"),
    "a write to an argument": (adds_in_place, r"x\.clone\(\)"),
    "out= inside": (lambda x, t: samp.logsumexp(x, out=t), "return the result"),
    "float64": (lambda x: x.double(), r"\.float\(\)"),
    "a condition of floats": (lambda x: samp.where(x, x, 0), "mask != 0"),
    "too large a k": (lambda x: samp.topk(x, 9), "topk: k: .*8"),
    "floats as ids": (lambda x: samp.occurrences(x, 8), "occurrences: ids: .*i32"),
    "too few words": (lambda ids: samp.unpack_bits(ids.int(), 100), "unpack_bits: words: .*4"),
    "a result in groups": (lambda x: x.view(-1, 2, 4), r"\.flatten\(1\)"),
    "a result that is a dict": (lambda x: {"x": x}, "tuples"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake(name):
    function, advice = MISTAKES[name]
    line = re.escape(f"{__file__}:{function.__code__.co_firstlineno}: ")
    with pytest.raises((TypeError, ValueError, AttributeError), match=f"^{line}.*{advice}"):
        samp.jit(function)(*[GIVEN[each] for each in inspect.signature(function).parameters])


def test_the_line_is_that_of_the_innermost_function():
    def helper(x):
        y = x + 1
        return y.T

    with pytest.raises(TypeError, match=f":{helper.__code__.co_firstlineno + 2}: T cannot"):
        samp.jit(lambda x: helper(x))(GIVEN["x"])


def test_a_vector_that_happens_to_be_as_long_as_a_row_is_still_caught():
    with pytest.raises(ValueError, match=r"v\[:, None\]"):
        samp.jit(lambda x: x - x.amax(-1))(torch.zeros(4, 4))


@samp.jit
def scaled(x, t, *, power=1):
    return x * t[:, None] ** power


X, T = GIVEN["x"], GIVEN["t"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: scaled(X), TypeError, "scaled: missing the argument t"),
        (lambda: scaled(X, T, 2), TypeError, r"expected the arguments \('x', 't'\), got 3"),
        (lambda: scaled(X, T, t=T), TypeError, "two values for t"),
        (lambda: scaled(X, [1, 2, 3]), TypeError, "t: expected a tensor, a number or None"),
        (lambda: scaled(X, T, power=T), TypeError, "power: keyword-only parameters are static"),
        (lambda: scaled(X, T, power=[2]), TypeError, "power: a static value must be hashable"),
        (lambda: scaled(X.double(), T), ValueError, "x: the type float64 is not supported"),
        (lambda: scaled(X[None], X.long()), ValueError, r"t: .* the leading dimensions \[1, 3\]"),
        (lambda: scaled(X, T[:2]), ValueError, "t: expected 3 rows, as x has, got 2"),
        (lambda: scaled(X.T.contiguous().T, T), ValueError, "x: expected a contiguous last"),
        (lambda: scaled(X, T, out=X), ValueError, "overlaps x"),
        (lambda: scaled(X, T, out=X.int()), ValueError, "expected f32, got i32"),
        (lambda: scaled(X, T, out=()), ValueError, "out: expected 1 tensors, got 0"),
        (lambda: scaled(X, T, out=(X + 0, X + 0)), ValueError, "out: expected 1 tensors, got 2"),
        (lambda: scaled(X, T, out=5), TypeError, "expected a tensor"),
        (lambda: samp.exp(X), TypeError, "only inside a function under samp.jit"),
    ],
)
def test_a_wrong_call(call, error, message):
    scaled(X, T)
    with pytest.raises(error, match=message):
        call()


def test_a_traced_value_cannot_outlive_its_trace():
    kept = []
    samp.jit(lambda x: kept.append(x) or x).mlir(X)
    with pytest.raises(TypeError, match="another call"):
        samp.jit(lambda x: x + kept[0]).mlir(X)
    with pytest.raises(TypeError, match=r"value of .*test_jit_errors\.py:\d+ was kept"):
        X * kept[0]


def test_a_refusal_is_not_lost_to_an_except_clause():
    def scaled_down(x):
        try:
            largest = x.amax(-1).item()
        except Exception:
            largest = 1.0
        return x / largest

    with pytest.raises(TypeError, match="holds no data"):
        samp.jit(scaled_down).mlir(X)


def test_row_counts_that_were_compared_stay_equal():
    branching = samp.jit(lambda x, t: (x + 1, t + 1 if x.shape[0] == t.shape[0] else t - 1))
    assert branching(X, T)[1].tolist() == [2, 2, 2]
    assert branching(X[:2], T[:2])[1].tolist() == [2, 2]
    for x in X, X.clone().requires_grad_():
        with pytest.raises(ValueError, match="equal row counts for x and t"):
            branching(x, T[:2])


@pytest.mark.parametrize("turn_on", [torch.enable_grad, lambda: torch.set_grad_enabled(True)])
def test_gradients_cannot_be_turned_on_inside(turn_on):
    def doubled(x):
        with turn_on():
            return x * 2

    x, traced = X.clone().requires_grad_(), samp.jit(doubled)
    assert traced(x).requires_grad
    with torch.no_grad(), pytest.raises(TypeError, match="gradients off"):
        traced(x)


def test_a_device_can_be_passed_on():
    def moved(x, t):
        assert x.device == t.device
        return x.to(t.device) + torch.arange(8, device=x.device).to(x.device, x.dtype)

    assert torch.equal(samp.jit(moved)(X, T), moved(X, T))
