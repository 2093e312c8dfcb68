"""The functions that docs/engines.md gives for FastDeploy, against their formulas."""

from types import SimpleNamespace

import numpy as np
import pytest
from checks import run_manual


@pytest.fixture(params=["numpy", "paddle"])
def convert(request):
    return np.asarray if request.param == "numpy" else pytest.importorskip("paddle").to_tensor


def test_sample(convert):
    rows = 60
    logits = np.log(np.tile(np.array([0.4, 0.3, 0.2, 0.1], np.float32), (rows, 1)))
    ones = np.ones((rows, 1), np.float32)
    metadata = SimpleNamespace(
        seed=convert(np.arange(2 * rows)[:, None]),
        top_k=None,
        top_p=convert(ones),
        min_p=convert(ones * 0.6),
    )
    sample = run_manual("FastDeploy")["fastdeploy_sample"]
    tokens = sample(convert(logits), metadata, convert(np.arange(rows)))
    assert set(map(tuple, tokens.tolist())) == {(0,), (1,)}


def test_logprobs(convert):
    x = np.random.default_rng(0).standard_normal((3, 200), np.float32)
    logs, tokens = x - np.logaddexp.reduce(x, axis=-1, keepdims=True), np.array([[5], [199], [0]])
    ids = np.hstack([tokens, np.argsort(-logs)[:, :3]])
    chosen = np.take_along_axis(logs, ids, -1)
    results = run_manual("FastDeploy")["fastdeploy_logprobs"](convert(logs), 3, convert(tokens))
    expected = ids, chosen, (logs >= chosen[:, :1]).sum(-1)
    assert [each.tolist() for each in results] == [each.tolist() for each in expected]
