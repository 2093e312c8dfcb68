"""Libraries that the package reaches through DLPack alone. Each runs on its default device."""

import numpy as np
import pytest

import samp


@pytest.fixture(autouse=True)
def _share_the_gpu(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def from_jax(array):
    return pytest.importorskip("jax.numpy").asarray(array)


def from_paddle(array):
    return pytest.importorskip("paddle").to_tensor(array)


@pytest.mark.parametrize("convert", [from_jax, from_paddle])
def test_results_are_of_the_same_library(logits, convert):
    x = logits(3, 100)
    tensor = convert(x)
    values, indices = samp.topk(tensor, 4, index_type="i32")
    assert type(values) is type(tensor)
    assert indices.tolist() == np.argsort(-x)[:, :4].tolist()

    offsets = convert(np.array([1, 3], np.int32))
    assert samp.expand(offsets, offsets, 4).tolist() == [1, 3, 3, 0]


@pytest.mark.parametrize("transform", ["jit", "vmap", "grad"])
def test_jax_transforms_are_refused_by_name(logits, transform):
    jax = pytest.importorskip("jax")
    with pytest.raises(TypeError, match=r"logsumexp: x: samp cannot run under jax\.jit"):
        getattr(jax, transform)(samp.logsumexp)(from_jax(logits(3, 100)))


def test_jax_jit_is_refused_whichever_array_it_traces(logits):
    jax, x = pytest.importorskip("jax"), from_jax(logits(3, 100))
    with pytest.raises(TypeError, match=r"seed: samp cannot run under jax\.jit"):
        jax.jit(lambda seed: samp.sample(x, seed, 0))(1)
    with pytest.raises(TypeError, match=r"y: samp cannot run under jax\.jit"):
        jax.jit(lambda: samp.logsumexp(x))()
