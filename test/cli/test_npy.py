"""sampc reads what NumPy writes, and NumPy reads what sampc writes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal


def best(x, k):
    return np.argsort(-x, axis=-1, kind="stable")[..., :k]


def header(text):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode()


def described(shape, descr="<f4"):
    return header(f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}")


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f2", ">f2", "<f8", ">f8"])
def test_every_layout_gives_the_same_result(sampc, logits, version, order, dtype):
    x = logits(2, 3, 40).astype(dtype, order=order)
    with (sampc.folder / "saved.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version=version)
    results = sampc.run("topk", "--k", 4, x="saved.npy")
    assert_array_equal(results["indices"], best(x, 4), strict=True)
    expected = np.take_along_axis(x, best(x, 4), -1).astype(f"f{min(x.itemsize, 4)}")
    assert_array_equal(results["values"], expected, strict=True)


@pytest.mark.parametrize("dtype", ["i1", "u1", "<i2", ">i2", ">u2", ">i4", "<u4", "<i8", ">i8"])
def test_integers_keep_their_values(sampc, dtype):
    x = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 1], dtype)
    results = sampc.run("expand", "--num-tokens", 3, x=x, offsets=np.array([1, 2, 3]))
    assert results["y"].tolist() == x.tolist()


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        ("f16", "float128"),
        ("u8", "uint64"),
        ("c8", "complex64"),
        ("U3", "str"),
        ("O", "object"),
        ("M8[s]", "datetime64"),
        ("f4,i4", "structured"),
    ],
)
def test_a_type_with_no_counterpart_is_named(sampc, dtype, name):
    message = sampc.error("run", "argmax", *sampc.operands(x=np.zeros((2, 3), dtype)))
    assert name in message
    assert "x.npy" in message


@pytest.mark.parametrize("length", [0, 3, 7, 9, 40, 128, 151])
def test_a_truncated_file_is_refused(sampc, logits, length):
    words = sampc.operands(x=logits(2, 3))
    path = sampc.folder / "x.npy"
    path.write_bytes(path.read_bytes()[:length])
    assert "truncated" in sampc.error("run", "argmax", *words, "-o", "out")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"PK\x03\x04 an archive", "not a .npy file"),
        (b"\x93NUMPY\x04\x00\x00\x00\x00\x00", "version is 4.0"),
        (header("{'descr': '<f4', 'shape': (1,)}"), "malformed"),
        (header("{'descr': '<f4"), "malformed"),
        (described("(-1, 4)"), "not from 0"),
        (described(f"({2**70},)"), "not from 0"),
        (described(f"({2**62}, 4)"), "too large"),
        (described(f"({10**9}, {10**6})"), "truncated"),
        (described("(" + "1, " * 65 + ")"), "more than 64 dimensions"),
        (described("(" * 5000), "shape"),
        (described("()") + bytes(4), "rank 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_header_is_refused(sampc, contents, cause):
    (sampc.folder / "x.npy").write_bytes(contents)
    assert cause in sampc.error("run", "argmax", "x=x.npy")


def test_rounding_to_bf16_goes_to_even(sampc):
    step = 2.0**-7
    x = np.array([[1 + step / 2, 1 + 3 * step / 2, 1 + 0.51 * step, np.nan, 3.4e38]], np.float32)
    results = sampc.run("gather", "--dtype", "bf16", x=x, ids=np.arange(5)[None])
    expected = np.array([[1, 1 + 2 * step, 1 + step, np.nan, np.inf]], np.float32)
    assert_array_equal(results["y"], expected, strict=True)
