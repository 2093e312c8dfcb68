"""Seeds, masks and parameters in the types and shapes that people have them in."""

import numpy as np
import pytest

SEEDS = np.array([2**64 - 1, 2**63, 2**63 + 12345, 7], np.uint64)
PROGRAM = """
func.func @draw(%x: tensor<?x40xf32> {samp.name = "x"}, %s: tensor<?xi64> {samp.name = "s"},
                %m: tensor<?x2xi32> {samp.name = "m"}) -> (tensor<?xi64> {samp.name = "tokens"}) {
  %tokens, %valid = samp.sample %x, %s, %s bitmask = %m
      : (tensor<?x40xf32>, tensor<?xi64>, tensor<?xi64>, tensor<?x2xi32>)
      -> (tensor<?xi64>, tensor<?xi1>)
  return %tokens : tensor<?xi64>
}"""
FLAT = np.zeros((4, 40), np.float32)


def tokens(sampc, *words, **operands):
    return sampc.run(*words, **operands)["tokens"].tolist()


def test_an_unsigned_seed_keeps_its_bits(sampc):
    def drawn(seed):
        return tokens(sampc, "sample", logits=FLAT, seed=seed, position=seed)

    signed = drawn(SEEDS.view(np.int64))
    assert len(set(signed)) > 2
    assert drawn(SEEDS) == drawn(SEEDS.astype(">u8")) == signed
    assert [drawn(int(seed))[0] for seed in SEEDS] == signed
    assert "bytes read" in sampc("bench", "sample", f"seed={2**64 - 1}", "--rows", 1, "--cols", 8)


def test_a_bitmask_may_be_unsigned(sampc):
    bitmask = np.tile(np.array([1 << 31, 0], np.uint32), (4, 1))
    given = {"logits": FLAT, "seed": 1, "position": 0, "bitmask": bitmask}
    assert tokens(sampc, "sample", **given) == [31] * 4
    assert tokens(sampc, "sample", "--dtype", "bf16", **given) == [31] * 4


def test_a_program_takes_them_too(sampc):
    (sampc.folder / "p.mlir").write_text(PROGRAM)
    mask = np.full((4, 2), 0xF0F0F0F0, np.uint32)
    signed = tokens(sampc, "p.mlir", x=FLAT, s=SEEDS.view(np.int64), m=mask.view(np.int32))
    assert tokens(sampc, "p.mlir", x=FLAT, s=SEEDS[:, None], m=mask) == signed
    for seed in 2**64 - 1, np.array(SEEDS[0]):
        assert tokens(sampc, "p.mlir", x=FLAT, s=seed, m=mask) == [signed[0]] * 4


@pytest.mark.parametrize("batch", [(4,), (2, 3), (3, 1), ()])
def test_a_parameter_may_be_a_column_or_have_rank_0(sampc, logits, batch):
    x = logits(*batch, 40)
    values = {"seed": SEEDS[0], "position": 3, "temperature": np.float32(9), "top_k": np.int32(30)}
    expected = tokens(sampc, "sample", logits=x, **values)
    for shape in batch, (*batch, 1), ():
        arrays = {name: np.full(shape, value) for name, value in values.items()}
        assert tokens(sampc, "sample", logits=x, **arrays) == expected


def test_unsigned_ids_keep_their_values(sampc):
    ends = np.array([1], np.uint64)
    for dtype, value in ("u4", 2**32 - 1), ("u8", 2**63 - 1):
        y = sampc.run("expand", "--num-tokens", 1, x=np.array([value], dtype), offsets=ends)["y"]
        assert (y.dtype, y.tolist()) == (np.int64, [value])


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ({"seed": 2**64}, "seed: expected an integer of at most 64 bits"),
        ({"top_k": 2**63}, "top_k: expected an integer"),
        ({"top_k": SEEDS}, f"top_k.npy: the uint64 {2**64 - 1} is not a value of i64"),
        ({"bitmask": np.zeros((4, 2), np.uint64)}, "expected int32 or uint32, got uint64"),
        ({"top_p": np.zeros(4, np.uint32)}, "top_p.npy: expected floats, got uint32"),
        ({"top_p": np.zeros((4, 2), np.float32)}, "top_p: expected rank 1, got rank 2"),
        ({"top_p": np.zeros((3, 1), np.float32)}, "top_p: expected 4 rows"),
        ({"bitmask": np.zeros((), np.int32)}, "bitmask.npy: expected rank 1 or more, got rank 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_message_names_what_was_given(sampc, operands, message):
    words = sampc.operands(**{"logits": FLAT, "seed": 1, "position": 0} | operands)
    assert message in sampc.error("run", "sample", *words)
