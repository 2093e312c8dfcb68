"""Makes vLLM importable, or skips the file. Import it before NumPy, since it may bring its own."""

import importlib.util
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
PINNED = ROOT / ".venv" / "engines" / "vllm"
# Triton's interpreter runs vLLM's kernels. vLLM accepts that if it is told to expect no GPU.
WITHOUT_GPU = {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}

if PINNED.is_dir():
    sys.path.insert(0, str(PINNED))
elif importlib.util.find_spec("vllm") is None:
    pytest.skip("vLLM is not installed; scripts/setup-engines does that", allow_module_level=True)
sys.path.append(str(ROOT / "bench"))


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


def supply_log1p():
    """The verifier takes it from CUDA's library, which the interpreter lacks."""
    from vllm.v1.worker.gpu.spec_decode import rejection_sampler_utils as verifier

    verifier.tldevice = SimpleNamespace(log1p=lambda x: verifier.tl.log(1 + x))
