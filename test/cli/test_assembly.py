"""ptxas accepts our PTX on every architecture, and keeps its values in registers."""

import re
import shutil
import subprocess

import pytest

if not shutil.which("ptxas"):
    pytest.skip("ptxas is not on PATH", allow_module_level=True)

# Kernels for unaligned rows, whose names end in "u", hold two loads for each pack.
MAX_FRAME_BYTES, MAX_UNALIGNED_FRAME_BYTES = 32, 64
FILTERS = "temperature=f32 top_k=i32 top_p=f32 min_p=f32"

# With dynamic rows, each gives all the variants that the runtime would launch.
PROGRAMS = [
    "topk --cols 128256 --dtype bf16 --k 8",
    "topk --cols 50257 --k 50",
    "topk --cols 256 --dtype bf16 --k 8",
    "topk --cols 32000 --dtype bf16 --k 8 --nan-last",
    "topk --cols 131072 --k 2048 lengths=i32",
    "argmax --cols 128256 --dtype f16",
    "count_ge --cols 151552",
    "reject_greedy --max-draft 4",
    "reject_greedy --max-draft 4 logits=bf16 --cols 128256",
    "reject_tree_greedy --cols 64 --max-draft 8",
    f"reject_random --cols 128256 --max-draft 4 draft_probs=f32 {FILTERS}",
    "expand",
    "logsumexp --cols 151936 --dtype bf16",
    "entropy --cols 151936 --dtype bf16",
    "log_softmax --cols 32000",
    "gather --cols 32000 ids=4xi64",
    "gather_logprobs --cols 151936 --dtype bf16 --k 20",
    f"sample --cols 151936 bitmask=i32 {FILTERS}",
    "truncate --cols 32000 --dtype bf16 top_p=f32",
    "uniform --cols 32000",
    "take_rows --cols 32000",
    "add_at --cols 32000 ids=300xi32 values=300xf32",
    "occurrences --cols 32000 ids=2048xi32",
    "unpack_bits --cols 32000",
]

# These take turns on the other architectures, one variant each.
SINGLES = [f"{words} --rows {rows}" for rows in [1, 4096] for words in PROGRAMS]

# Between them they hold every collective, barrier and 16-bit instruction, so they go everywhere.
EVERYWHERE = [
    "gather_logprobs --cols 8192 --dtype bf16 --k 8 --rows 1 --schedule team=128,cluster=2",
    "topk --cols 4096 --dtype f16 --k 8 --rows 1 --schedule team=128,radix=1",
    "topk --cols 64 --dtype f16 --k 2 --rows 1 --schedule team=8",
]

OTHER_ARCHITECTURES = [f"sm_{number}" for number in [80, 86, 87, 89, 100, 103, 110, 120, 121]]

CASES = [("sm_90", words) for words in PROGRAMS + EVERYWHERE] + [
    (arch, words)
    for turn, arch in enumerate(OTHER_ARCHITECTURES)
    for words in EVERYWHERE + SINGLES[turn :: len(OTHER_ARCHITECTURES)]
]


def ptxas(*words):
    done = subprocess.run(["ptxas", *words], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_no_op_or_architecture_is_left_out(sampc):
    ops = re.findall(r"^  ([a-z_]+)  ", sampc("--help"), re.MULTILINE)
    assert set(ops) == {words.split()[0] for words in PROGRAMS}
    named = re.findall(r"sm_\d+", sampc.error("expand", "--arch", "none"))
    assert set(named) == {arch for arch, _ in CASES}


@pytest.mark.parametrize(("arch", "words"), CASES, ids=lambda text: text.replace(FILTERS, "*"))
def test_stack_frames_are_small(sampc, arch, words):
    if f"'{arch}'" not in ptxas("--help"):
        pytest.skip(f"this ptxas does not know {arch}")
    ptx = sampc.folder / "out.ptx"
    sampc(*words.split(), "--arch", arch, "-o", ptx)
    report = ptxas("--verbose", "--gpu-name", arch, "-o", ptx.with_suffix(".cubin"), ptx)
    frames = dict(re.findall(r"properties for (\S+)\s+(\d+) bytes stack frame", report))
    assert len(frames) == ptx.read_text().count(".entry ") > 0
    for entry, size in frames.items():
        assert int(size) <= (MAX_UNALIGNED_FRAME_BYTES if entry[-1] == "u" else MAX_FRAME_BYTES)
