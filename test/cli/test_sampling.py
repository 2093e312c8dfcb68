"""The sampling ops, whose parameters may be numbers on the command line."""

import numpy as np
import pytest


def test_numbers_stand_for_every_row(sampc, logits):
    x = logits(4, 300)
    min_p = 0.5
    x[:, :2] = [20, 20]
    words = ["sample", "--dtype", "bf16", "--logprobs", 2]
    given = {"logits": x, "seed": np.arange(4), "position": 7}
    numbers = sampc.run(*words, **given, top_k=5, min_p=min_p)
    arrays = sampc.run(
        *words, **given, top_k=np.full(4, 5, np.int32), min_p=np.full(4, min_p, np.float32)
    )
    assert set(numbers) == {"tokens", "valid", "ids", "logprobs", "ranks"}
    assert set(numbers["tokens"]) <= {0, 1}
    assert numbers["valid"].all()
    for name, result in numbers.items():
        np.testing.assert_array_equal(result, arrays[name])


def test_dtype_does_not_round_parameters(sampc):
    # The second token has 0.36788 of the first's probability. As a bf16, this min_p is 0.36719.
    x = np.tile(np.array([1, 0], np.float32), (64, 1))
    for min_p in 0.368, np.full(64, 0.368, np.float32):
        results = sampc.run(
            "sample", "--dtype", "bf16", logits=x, seed=np.arange(64), position=0, min_p=min_p
        )
        assert not results["tokens"].any()


def test_a_bitmask_follows_the_batch(sampc, logits):
    bitmask = np.zeros((2, 3, 2), np.int32)
    bitmask[..., 1] = 1 << 3
    results = sampc.run("sample", logits=logits(2, 3, 40), seed=1, position=0, bitmask=bitmask)
    np.testing.assert_array_equal(results["tokens"], np.full((2, 3), 35))


def test_lengths_end_rows(sampc):
    x = np.array([[1, 2, 9], [1, 2, 9]], np.float32)
    results = sampc.run("topk", "--k", 2, x=x, lengths=np.array([2, 1]))
    assert results["indices"].tolist() == [[1, 0], [0, -1]]


def test_a_tree_is_walked(sampc):
    tree = {
        "draft": [0, 5, 6],
        "target": [6, 7, 8],
        "first_child": [1, -1, -1],
        "next_sibling": [-1, 2, -1],
    }
    operands = {name: np.array([row]) for name, row in tree.items()}
    results = sampc.run("reject_tree_greedy", "--max-draft", 2, **operands)
    assert results["tokens"].tolist() == [[6, 8, -1]]
    assert results["nodes"].tolist() == [[0, 2, -1]]


@pytest.mark.parametrize(
    ("words", "size"),
    [
        ("sample temperature=0.8 top_k=5 bitmask=i32 --rows 2 --cols 100", 2 * 100 * 4),
        ("reject_random draft_probs=f32 --rows 2 --max-draft 3 --cols 100", 2 * 6 * 100 * 4),
        ("reject_tree_greedy --rows 2 --max-draft 3 --cols 7", 4 * 2 * 7 * 4),
    ],
)
def test_bench_makes_their_inputs(sampc, words, size):
    assert f" {size} bytes read" in sampc("bench", *words.split())


def test_bench_refuses_a_number_of_the_wrong_kind(sampc):
    words = ["--rows", 2, "--cols", 100]
    assert "top_k: expected an integer" in sampc.error("bench", "sample", "top_k=0.5", *words)
    assert "bitmask: expected a type" in sampc.error("bench", "sample", "bitmask=1", *words)
