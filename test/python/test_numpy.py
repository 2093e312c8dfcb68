"""The package with NumPy arrays, on the emulator."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import samp

DRAFT = np.array([4, 9, 7], np.int32)
TARGET = np.array([4, 5, 7])
BONUS = np.array([[10], [11], [12]], np.int32)
OFFSETS = np.array([2, 2, 3], np.int32)


def best(x, k):
    return np.argsort(-x, axis=-1, kind="stable")[..., :k]


def log_softmax(x):
    return x - np.logaddexp.reduce(x.astype(np.float64), axis=-1, keepdims=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("shape", [(40,), (3, 40), (2, 3, 40), (0, 40), (2, 0, 40)])
def test_topk_keeps_the_leading_dimensions(logits, shape, dtype):
    x = logits(*shape).astype(dtype)
    result = samp.topk(x, 4)
    assert_array_equal(result.indices, best(x, 4), strict=True)
    assert_array_equal(result.values, np.take_along_axis(x, best(x, 4), -1), strict=True)


def test_attributes_reach_the_kernel(logits):
    x = logits(3, 40)
    _, indices = samp.topk(x, np.int64(2), largest=False, index_type="i32")
    assert_array_equal(indices, best(-x, 2).astype(np.int32), strict=True)
    assert samp.topk(x, 0).values.shape == (3, 0)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, -1],
        lambda x: x[0, :, 1:],
        lambda x: x[:, :, :40],
        lambda x: np.broadcast_to(x[0, 0], (5, 41)),
    ],
    ids=["last position", "offset", "padded", "read-only broadcast"],
)
def test_views_are_read_in_place(logits, view):
    x = view(logits(2, 3, 41))
    assert_array_equal(samp.argmax(x), x.argmax(-1), strict=True)


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 1), (6,)])
def test_count_ge(logits, shape):
    x, y = logits(2, 3, 40), logits(*shape)
    assert_array_equal(samp.count_ge(x, y), (x >= y.reshape(2, 3, 1)).sum(-1), strict=True)


def test_log_probabilities(logits):
    x, tokens = logits(3, 40), np.array([0, 39, 7], np.int32)
    chosen = x[[0, 1, 2], tokens]
    assert_allclose(samp.log_softmax(x), log_softmax(x), atol=2e-5)
    assert_allclose(samp.logsumexp(x), (x - log_softmax(x))[:, 0], atol=2e-5)
    assert_array_equal(samp.gather(x, tokens), chosen, strict=True)
    assert_array_equal(samp.gather(x, best(x, 2).copy()), -np.sort(-x)[:, :2], strict=True)

    ids, logprobs, ranks = samp.gather_logprobs(x, tokens, 2)
    assert_array_equal(ids, np.hstack([tokens[:, None], best(x, 2)]), strict=True)
    assert_allclose(logprobs, np.take_along_axis(log_softmax(x), ids, -1), atol=2e-5)
    assert_array_equal(ranks, (x >= chosen[:, None]).sum(-1), strict=True)
    assert_array_equal(samp.gather_logprobs(x, tokens, 0, normalize=False).logprobs[:, 0], chosen)


def test_reject_greedy():
    expected = np.array([[4, 5, -1], [11, -1, -1], [7, 12, -1]], np.int32)
    tokens = samp.reject_greedy(DRAFT, TARGET, BONUS, OFFSETS, max_draft=2)
    assert_array_equal(tokens, expected, strict=True)
    logits = np.eye(16, dtype=np.float32)[TARGET]
    tokens = samp.reject_greedy(DRAFT, logits=logits, bonus=BONUS, offsets=OFFSETS, max_draft=2)
    assert_array_equal(tokens, expected, strict=True)


def test_rows_that_are_not_greedy_stay_untouched():
    operands = (DRAFT, TARGET, BONUS, OFFSETS, np.array([False, True, False]))
    assert samp.reject_greedy(*operands, max_draft=2)[:, 0].tolist() == [-1, 11, -1]
    out = np.full((3, 3), 99)
    assert samp.reject_greedy(*operands, max_draft=2, out=out) is out
    assert out[:, 0].tolist() == [99, 11, 99]


def test_topk_stops_at_each_length(logits):
    x = logits(2, 40)
    _, indices = samp.topk(x, 3, lengths=np.array([10, 1]))
    assert indices.tolist() == [best(x[0, :10], 3).tolist(), [0, -1, -1]]


@pytest.mark.parametrize("shape", [(6,), (2, 3), (), (0,)])
def test_a_number_draws_what_a_tensor_of_it_draws(logits, shape):
    x = logits(*shape, 100)
    numbers = {"seed": 2**40, "position": 3, "temperature": 2, "top_k": 30, "top_p": 0.9}
    types = {"temperature": np.float32, "top_p": np.float32}
    tensors = {name: np.full(shape, value, types.get(name)) for name, value in numbers.items()}
    tokens, valid = samp.sample(x, **numbers)
    assert_array_equal(tokens, samp.sample(x, **tensors).tokens, strict=True)
    assert_array_equal(valid, np.ones(shape, bool), strict=True)


def test_an_unsigned_seed_keeps_its_bits():
    flat = np.zeros((1, 1000), np.float32)
    assert samp.sample(flat, 2**64 - 5, 0).tokens == samp.sample(flat, -5, 0).tokens


def test_sample_takes_a_bitmask_and_gives_logprobs(logits):
    x, bitmask = logits(2, 40), np.array([[0, 1 << 3], [0, 0]], np.int32)
    drawn = samp.sample(x, np.int64(1), 0, min_p=np.float32(0.5), bitmask=bitmask, logprobs=2)
    assert (drawn.tokens.tolist(), drawn.valid.tolist()) == ([35, 0], [True, False])
    for ours, expected in zip(drawn[2:], samp.gather_logprobs(x, drawn.tokens, 2), strict=True):
        assert_allclose(ours, expected, atol=1e-5)


def test_reject_random_with_one_possible_token_is_greedy():
    logits = np.eye(16, dtype=np.float32)[TARGET]
    tokens, valid = samp.reject_random(DRAFT, logits, BONUS, OFFSETS, 1, 0, top_k=1, max_draft=2)
    greedy = samp.reject_greedy(DRAFT, TARGET, BONUS, OFFSETS, max_draft=2)
    assert_array_equal(tokens, greedy, strict=True)
    assert valid.tolist() == [True] * 3


def test_reject_tree_greedy():
    tree = np.array([[[0, 5, 6, 7]], [[6, 1, 7, 8]], [[1, -1, 3, -1]], [[-1, 2, -1, -1]]])
    path = samp.reject_tree_greedy(*tree, max_draft=3)
    assert (path.tokens.tolist(), path.nodes.tolist()) == ([[6, 7, 8, -1]], [[0, 2, 3, -1]])


def test_expand():
    x = np.array([2**62 + 1, 5, 2**62])
    y = samp.expand(x, OFFSETS, 4, replace_from=2**62, replace_to=-1)
    assert y.tolist() == [2**62 + 1, 2**62 + 1, -1, 0]
    assert samp.expand(x, OFFSETS, out=np.full(4, 8))[2:].tolist() == [2**62, 8]


def test_out_may_be_a_strided_view(logits):
    x, wide = logits(3, 40), np.zeros((3, 5), np.int32)
    out = (np.empty((3, 2), np.float32), wide[:, 1:3])
    result = samp.topk(x, 2, out=out)
    assert result.values is out[0]
    assert_array_equal(wide, np.pad(best(x, 2), ((0, 0), (1, 2))))


X = np.zeros((3, 8), np.float32)
ROWS = np.zeros(3, np.float32)
BAD_CALLS = {
    "k: expected 0 to the number of columns, 8, got 9": lambda: samp.topk(X, 9),
    "k: expected an integer": lambda: samp.topk(X, 2.0),
    "x: the type float64 is not supported": lambda: samp.argmax(X.astype(float)),
    "y: the type float64 is not supported": lambda: samp.logsumexp(X, out=np.zeros(3)),
    "x: expected f32, f16 or bf16, got i32": lambda: samp.argmax(X.astype(np.int32)),
    "x: expected a contiguous last dimension": lambda: samp.argmax(X.T),
    "rank 0": lambda: samp.argmax(np.array(1, np.float32)),
    "y: expected 3 rows": lambda: samp.count_ge(X, ROWS[:2]),
    "index_type": lambda: samp.argmax(X, index_type="u8"),
    "expected .*2 outputs": lambda: samp.topk(X, 1, out=(X,)),
    "values: expected": lambda: samp.topk(X, 1, out=(X.copy(), np.zeros((3, 1), int))),
    "overlap": lambda: samp.log_softmax(X, out=X),
    "missing the operand bonus": lambda: samp.reject_greedy(DRAFT, TARGET, max_draft=1),
    "give num_tokens or out": lambda: samp.expand(ROWS, OFFSETS),
    "num_tokens: expected 0 or more": lambda: samp.expand(ROWS, OFFSETS, -1),
    "seed: expected an integer": lambda: samp.sample(X, 0.5, 0),
    "missing the operand position": lambda: samp.sample(X, 0, None),
    "bitmask: expected 1 col": lambda: samp.sample(X, 0, 0, bitmask=np.zeros((3, 2), np.int32)),
    "first_rows": lambda: samp.warm_up(5, 1).__enter__(),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_a_bad_call_names_its_cause(message):
    with pytest.raises(ValueError, match=message):
        BAD_CALLS[message]()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: samp.argmax([[1.0]]), "x: expected a tensor, got list"),
        (lambda: samp.gather(X, 1), "ids: expected a tensor, got int"),
        (lambda: samp.logsumexp(X, out=3), "y: expected a tensor"),
        (lambda: samp.sample(X, [1, 2, 3], 0), "seed: expected a tensor or a number"),
        (lambda: samp.topk(X, "2"), "k: expected a number"),
        (lambda: samp.topk(X, 2**70), "k: expected a number of at most 64 bits"),
        (lambda: samp.topk(X, 2, out=X), "out: expected a tuple"),
        (lambda: samp.compile(b"text"), "expected MLIR text"),
    ],
)
def test_a_wrong_kind_of_argument_is_a_type_error(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_a_read_only_output_is_refused():
    out = np.zeros(3, np.float32)
    out.flags.writeable = False
    with pytest.raises(BufferError):
        samp.logsumexp(X, out=out)
    assert not out.any()


@pytest.mark.parametrize("fuse", [True, False])
def test_a_program_runs_fused_or_not(logits, split_program, fuse):
    program, x = samp.compile(split_program, fuse=fuse), logits(2, 3, 50)
    assert (program.input_names, program.output_names) == (("x",), ("result0",))
    assert_allclose(program(x), log_softmax(x).max(-1), atol=2e-5)
    out = np.empty((2, 3), np.float32)
    assert program(x, out=out) is out
    assert_array_equal(out, program(x))
    assert ("1 launch" in program.explain()) == fuse
    with pytest.raises(ValueError, match="x: expected"):
        program(logits(2, 49))
    with pytest.raises(TypeError, match="expected the inputs"):
        program(x, x)


def test_rows_sizes_a_result_that_no_input_decides():
    program = samp.compile("""
    func.func @f(%x: tensor<?xi64>, %offsets: tensor<?xi32>) -> tensor<?xi64> {
      %y = samp.expand %x, %offsets : (tensor<?xi64>, tensor<?xi32>) -> tensor<?xi64>
      return %y : tensor<?xi64>
    }""")
    assert program(TARGET, OFFSETS, rows=4).tolist() == [4, 4, 7, 0]
    with pytest.raises(ValueError, match="give rows or out"):
        program(TARGET, OFFSETS)


def test_bad_mlir_has_its_place(split_program):
    with pytest.raises(samp.ProgramError, match=r":4:\d+: error"):
        samp.compile(split_program.replace("samp.max", "samp.min"))


def test_strict_mode_serves_only_what_was_warmed_up(logits):
    samp.set_strict(True)
    x = logits(300, 72)
    with pytest.raises(samp.NotCompiledError):
        samp.argmax(x)
    with samp.warm_up(1, 300):
        assert samp.argmax(x[:2]).tolist() == x[:2].argmax(-1).tolist()
    before = samp.statistics()
    for rows in 1, 17, 300:
        assert_array_equal(samp.argmax(x[:rows]), x[:rows].argmax(-1))
    after = samp.statistics()
    assert (after.misses, after.memory_hits) == (before.misses, before.memory_hits + 3)
    with pytest.raises(samp.NotCompiledError):
        samp.argmax(logits(1, 76))


def test_threads_that_meet_a_new_shape_together_agree(logits):
    inputs, barrier = [logits(3, 333) for _ in range(8)], threading.Barrier(8)

    def work(x):
        barrier.wait()
        return samp.topk(x, 3).indices

    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(work, inputs)), best(np.stack(inputs), 3))
