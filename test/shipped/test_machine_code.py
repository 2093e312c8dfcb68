"""ptxas merges no `and` and `or` in the plugins' samplers. docs/architecture.md says why not."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytest.importorskip("torch")
if not (shutil.which("ptxas") and shutil.which("nvdisasm")):
    pytest.skip("ptxas or nvdisasm is not on PATH", allow_module_level=True)

import suites

SAMPC = Path(os.environ.get("SAMP_BUILD_DIR", suites.ROOT / "build")) / "bin" / "sampc"


@pytest.mark.parametrize(
    ("engine", "name"),
    [
        ("vllm", "default: step(penalties, filters)"),
        ("vllm", "default: step(lists, filters)"),
        ("sglang", "filtered draw"),
        ("transformers", "draw with top_p"),
    ],
)
def test_no_instruction_has_a_second_truth_table(tmp_path, engine, name):
    def run(*words):
        return subprocess.check_output(words, cwd=tmp_path, text=True)

    trial = suites.plugin(engine, 151936, 6, "cpu", 0)[name]
    (tmp_path / "step.mlir").write_text(trial.program._source[0])
    run(SAMPC, "step.mlir", "--arch", "sm_90", "--rows", "256", "-o", "step.ptx")
    run("ptxas", "-arch", "sm_90", "-o", "step.cubin", "step.ptx")
    second_tables = re.findall(r"PLOP3\.LUT [^;]*, (\w+) ;", run("nvdisasm", "-c", "step.cubin"))
    assert set(second_tables) == {"0x0"}
