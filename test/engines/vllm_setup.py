"""Makes vLLM importable, or skips the file. Import it first: it may bring NumPy and tvm-ffi."""

import importlib.util
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
ENGINES = ROOT / ".venv" / "engines"
RELEASE = os.environ.get("SAMP_TEST_VLLM", "0.36")
PINNED = ENGINES / f"vllm-{RELEASE}"
# Triton's interpreter runs vLLM's kernels. vLLM accepts that if it is told to expect no GPU.
WITHOUT_GPU = {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}

if PINNED.is_dir():
    sys.path[:0] = str(PINNED), str(ENGINES / "vllm")
elif importlib.util.find_spec("vllm") is None:
    pytest.skip("vLLM is not installed; scripts/setup-engines does that", allow_module_level=True)
sys.path.append(str(ROOT / "bench"))


def kernel_cache(tmp_path_factory):
    """In CI, the tests of one release find the kernels that those of the other compiled."""
    return os.environ.get("SAMP_TEST_CACHE_DIR") or str(tmp_path_factory.mktemp("cache"))


def choose_device():
    """The pinned wheel is built for another PyTorch, so only a full installation uses a GPU."""
    torch = pytest.importorskip("torch")
    if not PINNED.is_dir() and torch.cuda.is_available():
        return "cuda"
    os.environ.update(WITHOUT_GPU, VLLM_TARGET_DEVICE="cpu")
    importlib.import_module("vllm.v1.worker.cpu.shm")
    use_plain_filters()
    supply_log1p()
    return "cpu"


def use_plain_filters():
    """The kernel for top-k and top-p fails in the interpreter. vLLM has them in PyTorch too."""
    from vllm.v1.sample.ops import topk_topp_sampler

    topk_topp_sampler.HAS_TRITON = False
    # The CUDA wheel lacks the compiled one.
    topk_topp_sampler.apply_top_k_top_p_cpu = topk_topp_sampler.apply_top_k_top_p_pytorch


def supply_log1p():
    """The verifier takes it from CUDA's library, which the interpreter lacks."""
    from vllm.v1.worker.gpu.spec_decode import rejection_sampler_utils as verifier

    verifier.tldevice = SimpleNamespace(log1p=lambda x: verifier.tl.log(1 + x))
