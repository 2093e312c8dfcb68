"""Makes the SGLang of scripts/setup-engines importable, with samp as one of its plugins.

Import this before NumPy and PyTorch.
"""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ROOT / ".venv" / "engines" / "sglang"
if not (PACKAGES / "sglang").is_dir():
    pytest.skip("SGLang is not installed; run scripts/setup-engines", allow_module_level=True)
tomllib = pytest.importorskip("tomllib")

VOCABULARY = 200
FOLDER = Path(tempfile.mkdtemp(prefix="samp-sglang-"))
atexit.register(shutil.rmtree, FOLDER, ignore_errors=True)
MODEL = FOLDER / "model"


def _publish_entry_point():
    """As pip would for the wheel."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    [(name, target)] = project["entry-points"]["sglang.srt.plugins"].items()
    folder = FOLDER / "samp-0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: samp\nVersion: 0\n")
    (folder / "entry_points.txt").write_text(f"[sglang.srt.plugins]\n{name} = {target}\n")


_publish_entry_point()
sys.path[:0] = str(PACKAGES), str(FOLDER)
os.environ.update(
    PYTHONPATH=os.pathsep.join([*sys.path[:2], os.environ.get("PYTHONPATH", "")]),
    SAMP_SGLANG="1",
    # The test files need the same kernels.
    SAMP_CACHE_DIR=str(Path(os.environ.get("SAMP_BUILD_DIR", FOLDER)) / "sglang-kernels"),
    SGLANG_CACHE_DIR=str(FOLDER / "cache"),
    # Or else it may look for its address on the network.
    SGLANG_HOST_IP="127.0.0.1",
    # The default is a library that was built for another PyTorch.
    SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND="python",
    HF_HUB_OFFLINE="1",
    OMP_NUM_THREADS="1",
    TORCH_COMPILE_DISABLE="1",
)

torch = pytest.importorskip("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

TOKENIZER = transformers.PreTrainedTokenizerFast(
    tokenizer_object=tokenizers.Tokenizer(
        tokenizers.models.WordLevel({f"w{each}": each for each in range(VOCABULARY)}, "w1")
    ),
    eos_token="w0",
)

SERVER_ARGUMENTS = {
    "model_path": str(MODEL),
    "device": DEVICE,
    "dtype": "float32",
    "attention_backend": "torch_native",
    "sampling_backend": "pytorch",
    "max_total_tokens": 4096,
}


def save_model():
    """A small GPT-2 with seeded weights, large enough that some tokens stand out."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY,
        n_embd=32,
        n_layer=1,
        n_head=2,
        n_positions=128,
        bos_token_id=0,
        eos_token_id=0,
        initializer_range=0.4,
    )
    model = transformers.GPT2LMHeadModel(config).eval()
    model.save_pretrained(MODEL)
    TOKENIZER.save_pretrained(MODEL)
    return model
