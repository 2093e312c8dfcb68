"""`sampc run`: operands, shapes and printing. test/execution judges the kernels themselves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

DRAFTS = {
    "draft": np.array([4, 9, 7], np.int32),
    "bonus": np.array([10, 11, 12]),
    "offsets": np.array([2, 2, 3], np.int32),
}


def test_results_are_printed(sampc):
    x = np.array([[-0.0, np.nan, 0.1, np.inf], [1, 1, -np.inf, 2]], np.float32)
    assert sampc("run", "topk", *sampc.operands(x=x), "--k", 4).splitlines() == [
        "values: f32[2, 4]",
        "  nan inf 0.1 -0",
        "  2 1 1 -inf",
        "indices: i64[2, 4]",
        "  1 3 2 0",
        "  3 0 1 2",
    ]


def test_only_auto_announces_the_emulator(sampc, logits):
    words = ["run", "argmax", *sampc.operands(x=logits(1, 9))]
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    assert "emulator" in sampc.call(*words, env=no_gpu).stderr
    assert sampc.call(*words, "--device", "emulator").stderr == ""


@pytest.mark.parametrize("flags", [["--largest=false"], ["--largest", "false"]])
def test_attributes_and_index_type_are_flags(sampc, logits, flags):
    x = logits(3, 50)
    results = sampc.run("topk", "--k=2", *flags, "--index-type", "i32", x=x)
    assert_array_equal(results["indices"], np.argsort(x)[:, :2].astype(np.int32), strict=True)


@pytest.mark.parametrize("shape", [(30,), (1, 30), (2, 3, 30), (0, 30), (2, 0, 30)])
def test_results_keep_the_leading_dimensions(sampc, logits, shape):
    x = logits(*shape)
    assert_array_equal(sampc.run("argmax", x=x)["indices"], x.argmax(-1), strict=True)


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 1), (6,)])
def test_per_row_operands_follow_the_logits(sampc, logits, shape):
    x, y = logits(2, 3, 30), logits(*shape)
    expected = (x >= y.reshape(2, 3, 1)).sum(-1)
    assert_array_equal(sampc.run("count_ge", x=x, y=y)["counts"], expected, strict=True)


@pytest.mark.parametrize("y", [5, -1.5, "-inf", "nan"])
def test_a_number_stands_for_every_row(sampc, y):
    x = np.array([[5, 5, 1], [-2, 7, 0]], np.float16)
    assert_array_equal(sampc.run("count_ge", x=x, y=y)["counts"], (x >= float(y)).sum(-1))


def test_reject_greedy_takes_ids_or_logits(sampc):
    target = np.array([4, 5, 7])
    expected = np.array([[4, 5, -1], [11, -1, -1], [7, 12, -1]], np.int32)
    for given in {"target": target}, {"logits": np.eye(16, dtype=np.float32)[target]}:
        results = sampc.run("reject_greedy", "--max-draft", 2, **DRAFTS, **given)
        assert_array_equal(results["tokens"], expected, strict=True)


def test_untouched_entries_have_their_documented_value(sampc):
    is_greedy = np.array([False, True, False])
    results = sampc.run("reject_greedy", "--max-draft", 2, **DRAFTS, target=4, is_greedy=is_greedy)
    assert results["tokens"].tolist() == [[-1, -1, -1], [11, -1, -1], [-1, -1, -1]]

    flags = ["--num-tokens", 5, "--replace-from", -1, "--replace-to", 9]
    results = sampc.run("expand", *flags, x=np.array([3, -1]), offsets=np.array([1, 3]))
    assert results["y"].tolist() == [3, 9, 9, 0, 0]


def test_a_program_takes_files_in_order(sampc):
    np.save(sampc.folder / "a.npy", np.array([0, 0.5], np.float32))
    np.save(sampc.folder / "b=c.npy", np.array([2, 3], np.int32))
    assert sampc.run(sampc.examples / "expand.mlir", "a.npy", "b=c.npy")["y"].tolist() == [
        1,
        1,
        0.5,
    ]


def test_rows_sizes_a_result_that_no_input_decides(sampc):
    text = (sampc.examples / "expand.mlir").read_text().replace("3xf32", "?xf32")
    (sampc.folder / "p.mlir").write_text(text)
    words = ["p.mlir", *sampc.operands(x=np.array([2], np.float32), offsets=2)]
    assert "--rows" in sampc.error("run", *words)
    assert sampc.run(*words, "--rows", 3)["y"].tolist() == [2, 2, 0]


@pytest.mark.parametrize("flags", [["--fuse=false"], ["--schedule", "team=128,cluster=2"]])
def test_results_do_not_depend_on_fusion_or_schedule(sampc, logits, flags):
    operands = {"logits": logits(2, 3000), "tokens": np.array([7, 2999])}
    default = sampc.run("gather_logprobs", "--k", 3, **operands)
    other = sampc.run("gather_logprobs", "--k", 3, *flags, **operands)
    assert_array_equal(other["ids"], default["ids"])
    assert_array_equal(other["ranks"], default["ranks"])
    assert_allclose(other["logprobs"], default["logprobs"], atol=1e-5)


def test_a_folder_name_is_taken_literally(sampc, logits):
    sampc("run", "argmax", *sampc.operands(x=logits(2, 9)), "-o", "100% $(new)/results")
    assert [path.name for path in (sampc.folder / "100% $(new)/results").iterdir()] == [
        "indices.npy"
    ]
