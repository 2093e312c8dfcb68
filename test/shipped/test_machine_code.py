"""What ships has nothing that ptxas miscompiles. docs/architecture.md says what that is."""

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
import torch

SAMPC = Path(os.environ.get("SAMP_BUILD_DIR", suites.ROOT / "build")) / "bin" / "sampc"


def compiled(folder, text):
    """The PTX and the machine code."""

    def run(*words):
        return subprocess.check_output(words, cwd=folder, text=True)

    (folder / "step.mlir").write_text(text)
    run(SAMPC, "step.mlir", "--arch", "sm_90", "--rows", "256", "-o", "step.ptx")
    # As nvJitLink does, which passes parameters by the ABI.
    run("ptxas", "--compile-only", "-arch", "sm_90", "-o", "step.cubin", "step.ptx")
    return (folder / "step.ptx").read_text(), run("nvdisasm", "-c", "step.cubin")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64], ids=str)
def test_no_function_takes_the_address_of_a_parameter(tmp_path, dtype):
    """LLVM makes a choice between two parameters one between their addresses. ptxas then gives:

    IADD3 R33, R1, 0x10, RZ    the second's address
    IADD3 R33, R1, 0xc, RZ     the first's, meant to be conditional
    LDL R33, [R33]
    """
    text = suites.choice_in_long_formula.mlir(torch.zeros(4, 300), dtype=dtype)
    ptx, _ = compiled(tmp_path, text)
    assert not re.findall(r"mov\.b64.*_param_\d+;|ld\.param.*\[%", ptx)
    # LLVM did take them, so this program still tests that.
    assert re.findall(rf"\.local .*_param_\d+_copy\[{dtype.itemsize}\]", ptx)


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
    if engine == "transformers":
        pytest.importorskip(engine)
    trial = suites.plugin(engine, 151936, 6, "cpu", 0)[name]
    _, code = compiled(tmp_path, trial.program._source[0])
    assert set(re.findall(r"PLOP3\.LUT [^;]*, (\w+) ;", code)) == {"0x0"}
