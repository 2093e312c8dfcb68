"""These tests take whichever `samp` is importable: build/python on PYTHONPATH, or a wheel."""

import os

import numpy as np
import pytest

import samp


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """.ci/run names a folder, so that its runs on two versions of PyTorch share their kernels."""
    folder = os.environ.get("SAMP_TEST_CACHE_DIR") or tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMP_CACHE_DIR", str(folder))
        yield


@pytest.fixture(autouse=True)
def _leave_strict_mode():
    yield
    samp.set_strict(False)


@pytest.fixture
def logits():
    """Makes seeded f32 logits of a shape."""
    random = np.random.default_rng(0)
    return lambda *shape: (3 * random.standard_normal(shape)).astype(np.float32)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    torch.manual_seed(0)
    return request.param


@pytest.fixture
def split_program():
    """The best log-probability of each row. Unfused, it needs scratch."""
    return """
    func.func @best(%x: tensor<?x50xf32> {samp.name = "x"}) -> tensor<?xf32> {
      %all = samp.log_softmax %x : (tensor<?x50xf32>) -> tensor<?x50xf32>
      %best = samp.max %all : (tensor<?x50xf32>) -> tensor<?xf32>
      return %best : tensor<?xf32>
    }"""
