"""Libraries that the package reaches through DLPack alone. Each runs on its default device."""

import numpy as np
import pytest

import samp


def from_jax(array):
    return pytest.importorskip("jax.numpy").asarray(array)


def from_paddle(array):
    return pytest.importorskip("paddle").to_tensor(array)


@pytest.mark.parametrize("convert", [from_jax, from_paddle])
def test_results_are_of_the_same_library(logits, convert, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    x = logits(3, 100)
    tensor = convert(x)
    values, indices = samp.topk(tensor, 4, index_type="i32")
    assert type(values) is type(tensor)
    assert indices.tolist() == np.argsort(-x)[:, :4].tolist()

    offsets = convert(np.array([1, 3], np.int32))
    assert samp.expand(offsets, offsets, 4).tolist() == [1, 3, 3, 0]
