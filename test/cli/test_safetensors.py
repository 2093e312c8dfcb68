"""sampc reads what the safetensors package writes."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal


def contents(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype="F32", shape=(1, 2), offsets=(0, 8)):
    return {"x": {"dtype": dtype, "shape": shape, "data_offsets": offsets}}


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_tensors_are_found_by_name(sampc, logits, dtype):
    torch = pytest.importorskip("torch")
    save_file = pytest.importorskip("safetensors.torch").save_file
    x = torch.from_numpy(logits(2, 3, 40)).to(getattr(torch, dtype))
    ids = torch.arange(12).view(2, 3, 2)
    save_file({"logits": x}, sampc.folder / "one.safetensors", metadata={"note": "[[{"})
    save_file({"x": x, "ids": ids, "a.b:c": 1 + ids}, sampc.folder / "all.safetensors")
    for words, columns in [
        ({"x": "one.safetensors", "ids": "all.safetensors"}, ids),
        ({"x": "all.safetensors", "ids": "all.safetensors:a.b:c"}, 1 + ids),
    ]:
        assert_array_equal(sampc.run("gather", **words)["y"], x.gather(-1, columns).float())
    assert "one of [a.b:c, ids, x]" in sampc.error("run", "argmax", "x=all.safetensors:y")


def test_bf16_is_not_widened(sampc):
    bits = np.array([0x3F80, 0x3F81], "<u2").tobytes()
    (sampc.folder / "x.safetensors").write_bytes(contents(entry("BF16", offsets=(0, 4)), bits))
    # As bf16, y is 1.
    assert sampc.run("count_ge", x="x.safetensors", y=1.001)["counts"].tolist() == [2]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"", "not a safetensors file"),
        (contents(entry())[:20], "truncated"),
        (contents(entry(), bytes(7)), "truncated"),
        (contents(entry(offsets=(2**63, 2**63 + 8)), bytes(8)), "truncated"),
        (contents(entry(shape=(-1, 2)), bytes(8)), "malformed"),
        (contents(entry(shape=(2**62, 4)), bytes(8)), "too large"),
        (contents(entry("F8_E4M3"), bytes(8)), "holds F8_E4M3"),
        (contents({"x": 1}), "malformed"),
        (contents(b'{"x":' + b"[" * 10**6), "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(sampc, file, cause):
    (sampc.folder / "x.safetensors").write_bytes(file)
    assert cause in sampc.error("run", "argmax", "x=x.safetensors")
