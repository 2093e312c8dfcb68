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
    page = run_page("README.md", logits=logits(2, 100), tokens=np.array([1, 2]))
    assert_array_equal(page.ids[:, 1:9], page.indices)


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
