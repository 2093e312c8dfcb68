"""The snippets of the docs, and the Python example."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

ROOT = Path(__file__).resolve().parents[2]


def snippets(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    return "\n".join(blocks)


def run_page(page, **names):
    exec(snippets(page), names)
    return SimpleNamespace(**names)


@pytest.fixture(scope="module")
def engines():
    return run_page("docs/engines.md")


@pytest.fixture
def batch(logits):
    """Logits with sampled tokens, and what the engines compute from them for k = 3."""
    x, tokens = logits(3, 200), np.array([5, 199, 0])
    logs = x - np.logaddexp.reduce(x, axis=-1, keepdims=True)
    ids = np.hstack([tokens[:, None], np.argsort(-logs)[:, :3]])
    chosen = np.take_along_axis(logs, ids, -1)
    ranks = (logs >= chosen[:, :1]).sum(-1)
    return SimpleNamespace(x=x, tokens=tokens, logs=logs, ids=ids, chosen=chosen, ranks=ranks)


def test_the_manual_runs():
    assert run_page("docs/python.md").margin.output_names == ("result0",)


def test_the_readme_runs(logits):
    x = logits(2, 100)
    history = np.argsort(-x)[:, :99]
    page = run_page("README.md", logits=x, history=history, seeds=np.array([1, 2]), positions=0)
    assert_array_equal(page.top.ids[:, 0], page.tokens)
    assert_array_equal(page.top.ids[:, 1:9], page.indices)


def test_the_fusion_page_runs():
    """Token 0 is penalised from 4 to 2, and token 1 is raised to 2. top_p drops the others."""
    step, x = run_page("docs/fusion.md").step, np.array([[4, 0, -1, -1]], np.float32)
    lists = [0], [[0, 2]], [1], [2.0], [[1]], [[2.0]], [7], [0], [0.9]
    tables = [
        np.array(each, np.float32 if np.array(each).dtype == float else int) for each in lists
    ]
    tokens, top = step(x, *tables, k=3)
    assert tokens[0] in (0, 1)
    assert_allclose(np.exp(top.logprobs), [[0.5, 0.5, 0.5, 0]], atol=1e-5)
    assert step.explain(x, *tables, k=3).startswith("step: 1 launch")


def test_the_gpt2_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples" / "gpt2" / "top_tokens.py"), run_name="__main__")
    assert re.search(
        r'city of"\n  " Paris" .*four,"\n  " five"', capsys.readouterr().out, re.DOTALL
    )


def test_vllm_logprobs(engines, batch):
    ids, logprobs, ranks = engines.vllm_logprobs(batch.x, 3, batch.tokens)
    assert_array_equal(ids, batch.ids.astype(np.int32), strict=True)
    assert_allclose(logprobs, batch.chosen, atol=3e-5)
    assert_array_equal(ranks, batch.ranks)


def test_vllm_verify_greedy(engines, logits):
    x = logits(5, 200)
    target = x.argmax(-1).tolist()
    draft = np.array([target[0], target[1], target[2] + 1, target[3], target[4]], np.int32)
    offsets = np.array([2, 4, 5], np.int32)
    metadata = SimpleNamespace(draft_token_ids=draft, cu_num_draft_tokens=offsets, max_spec_len=2)
    bonus, is_greedy = np.array([[7], [8], [9]], np.int32), np.array([True, True, False])
    tokens = engines.vllm_verify_greedy(metadata, x, bonus, is_greedy)
    expected = np.array([[*target[:2], 7], [target[2], -1, -1], [-1, -1, -1]], np.int32)
    assert_array_equal(tokens, expected, strict=True)


# Probabilities .4, .3, .2 and .1 in every row. With top_k=2, top_p=.5 keeps token 0 alone by vLLM's
# convention, and tokens 0 and 1 by SGLang's.
ROWS = 60
FOUR = np.log(np.tile(np.array([0.4, 0.3, 0.2, 0.1], np.float32), (ROWS, 1)))
SEEDS = np.arange(ROWS)
ONES = np.ones(ROWS, np.float32)
TOP_K = np.full(ROWS, 2, np.int32)


def test_vllm_sample(engines):
    def drawn(all_greedy=False, temperature=ONES, top_k=None, top_p=None):
        metadata = SimpleNamespace(
            all_greedy=all_greedy, temperature=temperature, top_k=top_k, top_p=top_p
        )
        return set(engines.vllm_sample(FOUR, metadata, SEEDS, SEEDS).tolist())

    assert drawn() == {0, 1, 2, 3}
    assert drawn(top_k=TOP_K, top_p=ONES / 2) == {0}
    assert drawn(all_greedy=True, temperature=None) == {0}


def test_vllm_verify(engines):
    """Every request drafts token 1. The first is greedy, and the others keep two tokens."""
    offsets, temperature = np.arange(1, ROWS + 1, dtype=np.int32), np.sign(SEEDS).astype("f4")
    metadata = SimpleNamespace(
        draft_token_ids=np.ones(ROWS, np.int32), cu_num_draft_tokens=offsets, max_spec_len=1
    )
    sampling = SimpleNamespace(all_greedy=False, temperature=temperature, top_k=TOP_K, top_p=None)
    bonus = np.full((ROWS, 1), 9, np.int32)
    tokens = engines.vllm_verify(metadata, None, FOUR, bonus, sampling, SEEDS, SEEDS)
    assert tokens[0].tolist() == [0, -1]
    assert set(map(tuple, tokens.tolist())) == {(0, -1), (1, 9)}


def test_sglang_sample(engines):
    tensor = pytest.importorskip("torch").from_numpy
    info = SimpleNamespace(
        temperatures=tensor(ONES[:, None]),
        top_ks=tensor(TOP_K),
        top_ps=tensor(ONES / 2),
        min_ps=tensor(ONES * 0),
    )
    tokens = engines.sglang_sample(tensor(FOUR), info, tensor(SEEDS), tensor(SEEDS))
    assert set(tokens.tolist()) == {0, 1}


def random_trees(requests, size):
    """First children and next siblings."""
    random = np.random.default_rng(2)
    first, sibling = np.full((2, requests, size), -1)
    for request in range(requests):
        for node in range(1, size):
            parent = random.integers(node)
            sibling[request, node], first[request, parent] = first[request, parent], node
    return first, sibling


def test_sglang_verify_tree_greedy(engines, device):
    torch, requests, size, steps = pytest.importorskip("torch"), 40, 9, 4
    first, sibling = random_trees(requests, size)
    draft, target = np.random.default_rng(3).integers(2, size=(2, requests, size))
    places = np.arange(requests * size).reshape(requests, size)

    predicts, accepted = np.full(requests * size, -1), np.full((requests, steps), -1)
    for request in range(requests):
        node = 0
        for step in range(steps):
            accepted[request, step] = places[request, node]
            predicts[places[request, node]] = wanted = target[request, node]
            node = first[request, node]
            while node >= 0 and draft[request, node] != wanted:
                node = sibling[request, node]
            if node < 0:
                break
    expected = [predicts, accepted, (accepted >= 0).sum(1) - 1]
    assert set(expected[2]) == set(range(steps))

    buffers = [torch.full(each.shape, -1, dtype=torch.int32, device=device) for each in expected]
    operands = [
        torch.tensor(each, device=device) for each in (draft, places, first, sibling, target)
    ]
    engines.sglang_verify_tree_greedy(*buffers, *operands)
    assert [each.tolist() for each in buffers] == [each.tolist() for each in expected]


@pytest.mark.parametrize("library", ["numpy", "paddle"])
def test_fastdeploy_sample(engines, library):
    convert = np.asarray if library == "numpy" else pytest.importorskip("paddle").to_tensor
    metadata = SimpleNamespace(
        seed=convert(np.arange(2 * ROWS)[:, None]),
        top_k=None,
        top_p=convert(ONES[:, None]),
        min_p=convert(ONES[:, None] * 0.6),
    )
    tokens = engines.fastdeploy_sample(convert(FOUR), metadata, convert(SEEDS))
    assert set(map(tuple, tokens.tolist())) == {(0,), (1,)}


def test_vllm_expand(engines):
    offsets = np.array([2, 3], np.int32)
    temperature = engines.vllm_expand(np.array([0, 0.5], np.float32), offsets, 3, replace_to=1)
    assert temperature.tolist() == [1, 1, 0.5]
    assert engines.vllm_expand(np.array([0, 50], np.int32), offsets, 3).tolist() == [0, 0, 50]


def test_sglang_logprobs(engines, batch):
    chosen, values, indices = engines.sglang_logprobs(batch.x, batch.tokens, [3, 0, 1])
    assert_allclose(chosen, batch.chosen[:, 0], atol=3e-5)
    assert indices == [batch.ids[0, 1:].tolist(), [], batch.ids[2, 1:2].tolist()]
    assert_allclose(values[0], batch.chosen[0, 1:], atol=3e-5)


@pytest.mark.parametrize("library", ["numpy", "paddle"])
def test_fastdeploy_logprobs(engines, batch, library):
    convert = np.asarray if library == "numpy" else pytest.importorskip("paddle").to_tensor
    results = engines.fastdeploy_logprobs(convert(batch.logs), 3, convert(batch.tokens[:, None]))
    expected = [batch.ids, batch.chosen, batch.ranks]
    assert [each.tolist() for each in results] == [each.tolist() for each in expected]
