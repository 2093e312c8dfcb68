"""A process that has only imported the package can fork workers that use the GPU."""

import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")

# NVML claims a GPU, and asking CUDA for its count, which initialises it, is recorded.
IMPORT = """
import os, torch
asked = []
torch._C._cuda_getDeviceCount = lambda: asked.append(True) or 0
torch.cuda._device_count_nvml = lambda: 1
before = dict(os.environ)
import samp
assert not asked, "the import asked CUDA"
name = "PYTORCH_NVML_BASED_CUDA_CHECK"
assert os.environ.get(name) == before.get(name)
torch.cuda.is_available()
assert asked, "this test no longer sees PyTorch asking"
"""

WORKER = """
import multiprocessing, samp, torch

def work(column):
    x = torch.zeros(1, 32000, device="cuda")
    x[0, column] = 1
    return samp.argmax(x).item()

with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(work, [5, 77]).get(120) == [5, 77]
"""


def run(script):
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


def test_the_import_leaves_cuda_alone(monkeypatch):
    monkeypatch.delenv("PYTORCH_NVML_BASED_CUDA_CHECK", raising=False)
    run(IMPORT)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_a_forked_worker_uses_the_gpu(monkeypatch):
    monkeypatch.delenv("PYTORCH_NVML_BASED_CUDA_CHECK", raising=False)
    run(WORKER)
