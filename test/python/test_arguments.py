"""Arguments in the forms that people have them in, with NumPy on the emulator."""

import copy
import enum
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import samp

FLAT = np.zeros((3, 100), np.float32)
SEEDS = np.array([2**64 - 5, 2**63, 7], np.uint64)
PARAMETERS = {
    "seed": np.int64(2**40),
    "position": np.int32(3),
    "temperature": np.float32(2),
    "top_k": np.int32(30),
    "top_p": np.float32(0.875),
    "min_p": np.float16(0.03125),
}


def test_unsigned_seeds_keep_their_bits():
    signed = SEEDS.view(np.int64)
    expected = samp.sample(FLAT, signed, signed).tokens
    assert len(set(expected)) == 3
    assert_array_equal(samp.sample(FLAT, SEEDS, SEEDS).tokens, expected)
    for seed, token in zip(SEEDS, expected, strict=True):
        for form in seed, np.array(seed), int(seed):
            assert samp.sample(FLAT[0], form, form).tokens == token


def test_an_unsigned_bitmask_keeps_its_top_bit():
    bitmask = np.array([[0, 0, 1 << 31, 0]] * 3, np.uint32)
    assert samp.sample(FLAT, 1, 0, bitmask=bitmask).tokens.tolist() == [95] * 3


@pytest.mark.parametrize(
    ("batch", "shapes"),
    [
        ((6,), [(), (6, 1)]),
        ((2, 3), [(), (2, 3, 1), (6,), (6, 1)]),
        ((), [(), (1,), (1, 1)]),
        ((0,), [(), (0, 1)]),
    ],
)
def test_a_parameter_may_be_a_column_or_of_rank_0(logits, batch, shapes):
    x = logits(*batch, 100)
    expected = samp.sample(x, **{name: np.full(batch, each) for name, each in PARAMETERS.items()})
    for shape in shapes:
        given = {name: np.full(shape, each) for name, each in PARAMETERS.items()}
        assert_array_equal(samp.sample(x, **given).tokens, expected.tokens, strict=True)


def test_so_may_the_vectors_of_other_ops(logits):
    x = logits(3, 40)
    for lengths in np.array(5), np.full((3, 1), 5):
        assert_array_equal(samp.topk(x, 1, lengths=lengths).indices[:, 0], x[:, :5].argmax(1))
    for tokens in np.array(5), np.full((3, 1), 5):
        chosen = samp.gather_logprobs(x, tokens, 0, normalize=False).logprobs
        assert_array_equal(chosen, x[:, 5:6])
    offsets = np.array([[1], [3]])
    assert samp.expand(offsets, offsets, 3).tolist() == [1, 3, 3]


def test_a_host_array_of_rank_0_is_a_number(logits):
    x = logits(3, 100)
    drawn = samp.sample(x, np.array(2**32 - 1, np.uint32), 0, temperature=np.array(7.0))
    assert_array_equal(drawn.tokens, samp.sample(x, 2**32 - 1, 0, temperature=7).tokens)


@pytest.mark.parametrize(
    "two", [np.uint8(2), np.int32(2), np.uint64(2), np.array(2), enum.IntEnum("K", "A B").B]
)
@pytest.mark.parametrize("false", [np.False_, np.array(False)])
def test_attributes_may_be_numpys(logits, two, false):
    x = logits(3, 40)
    assert_array_equal(samp.topk(x, two, largest=false).indices, np.argsort(x)[:, :2])
    assert samp.expand(np.array([4]), np.array([2]), two).tolist() == [4, 4]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_count_ge_rounds_a_number_to_the_type_of_x(dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    # Each of these lies among its neighbours in f16.
    edges = [0.1, -0.1, 0, 2**-25, 3 * 2**-25, 2**-14 - 2**-26, 2049, 2051, 65519, 65520, 1e30]
    with np.errstate(over="ignore"):
        places = np.array(edges, np.float16).view(np.uint16).astype(int)
        x = halves[np.add.outer(places, [-1, 0, 1]).reshape(1, -1)].astype(dtype)
        for y in *edges, np.inf, -np.inf, np.nan:
            assert samp.count_ge(x, y) == (x >= dtype(y)).sum(), y


@pytest.fixture(scope="module")
def chooser():
    return samp.compile("""
    !f = tensor<?xf32>
    func.func @choose(%flag: tensor<?xi1>, %half: tensor<?xf16>, %x: tensor<?x100xf32>,
                      %seed: tensor<?xi64>, %position: tensor<?xi32>) -> (!f, tensor<?xi64>) {
      %best = samp.max %x : (tensor<?x100xf32>) -> !f
      %wide = arith.extf %half : tensor<?xf16> to !f
      %y = arith.select %flag, %wide, %best : tensor<?xi1>, !f
      %tokens, %valid = samp.sample %x, %seed, %position
          : (tensor<?x100xf32>, tensor<?xi64>, tensor<?xi32>) -> (tensor<?xi64>, tensor<?xi1>)
      return %y, %tokens : !f, tensor<?xi64>
    }""")


def test_a_program_takes_numbers(chooser, logits):
    x = logits(2, 3, 100)
    y, tokens = chooser(True, 0.1, x, 2**64 - 5, 3)
    assert_array_equal(y, np.full((2, 3), np.float16(0.1), np.float32), strict=True)
    assert_array_equal(tokens, samp.sample(x, -5, 3).tokens, strict=True)
    out = (np.empty_like(y), np.empty_like(tokens))
    chooser(np.False_, np.array(1, np.float16), x, np.uint64(1), np.int8(3), out=out)
    assert_array_equal(out[0], x.max(-1))


def test_a_program_takes_unsigned_tensors_and_columns(chooser):
    _, tokens = chooser(False, 0, FLAT, SEEDS[:, None], np.full(3, 4, np.uint32))
    assert_array_equal(tokens, samp.sample(FLAT, SEEDS, 4).tokens)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((2, 0, FLAT, 0, 0), ValueError, "arg0: expected true or false, got 2"),
        ((True, 0, FLAT, 0.5, 0), ValueError, "arg3: expected an integer"),
        ((True, 0, FLAT, 0, 2**31), ValueError, "arg4: expected an i32 value, got 2147483648"),
        ((True, None, FLAT, 0, 0), TypeError, "arg1: expected a tensor, got None"),
        ((True, 0, 1.0, 0, 0), TypeError, "arg2: expected a tensor, got float"),
    ],
)
def test_a_number_that_does_not_fit_a_program_is_named(chooser, arguments, error, message):
    with pytest.raises(error, match=message):
        chooser(*arguments)


CUBE = np.zeros((2, 3, 8), np.float32)
MESSAGES = {
    "seed: expected 1 row, as logits has, got 3": lambda: samp.sample(FLAT[0], SEEDS, 0),
    "seed: expected one value for each row of logits, whose shape is [3, 100], got the shape "
    "[3, 2]": lambda: samp.sample(FLAT, np.zeros((3, 2), int), 0),
    "y: expected one value for each row of x, whose shape is [2, 3, 8], got the shape [2, 4]": (
        lambda: samp.count_ge(CUBE, np.zeros((2, 4), np.float32))
    ),
    "bitmask: expected columns for each row of logits, whose shape is [3, 100], got the shape "
    "[4]": lambda: samp.sample(FLAT, 0, 0, bitmask=np.zeros(4, np.int32)),
    "indices: expected the shape [], got [1]": lambda: samp.argmax(FLAT[0], out=np.zeros(1, int)),
    "y: expected the shape [2, 3, 8], got [2, 3]": (
        lambda: samp.log_softmax(CUBE, out=np.zeros((2, 3), np.float32))
    ),
    "seed: the type uint32 is not supported": lambda: samp.sample(FLAT, SEEDS.astype("u4"), 0),
    "ids: the type uint64 is not supported": lambda: samp.gather(FLAT, SEEDS),
    "x: the type object is not supported": lambda: samp.argmax(FLAT.astype(object)),
}


@pytest.mark.parametrize("message", MESSAGES)
def test_a_message_gives_what_the_caller_passed(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        MESSAGES[message]()


def test_a_program_can_be_copied(split_program):
    program = samp.compile(split_program, function="best", fuse=False)
    assert copy.copy(program) is program
    assert copy.deepcopy({"head": program})["head"] is program


def test_a_pickled_program_runs_in_another_process(split_program):
    both = split_program + split_program.replace("@best", "@other")
    program = samp.compile(both, function="other", fuse=False)
    script = (
        "import pickle, sys; program, x = pickle.load(sys.stdin.buffer);"
        "pickle.dump((program.explain(), program(x)), sys.stdout.buffer)"
    )
    x = np.arange(100, dtype=np.float32).reshape(2, 50) ** 0.5
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps((program, x))
    )
    explanation, y = pickle.loads(output)
    assert explanation == program.explain()
    assert_array_equal(y, program(x))
