"""Bad input names its cause, gives exit status 1 and leaves no file, as `Sampc.error` checks."""

import re
import resource
import shlex
from pathlib import Path

import numpy as np
import pytest

COMMANDS = {
    "": "expected an OP or a FILE.mlir",
    "sort --cols 8": "'sort' is neither a file nor an op",
    "absent.mlir": "absent.mlir: No such file",
    ". -o out": "directory",
    "/dev/zero": "too large",
    "topk --cols 8 --k 2 --colour red": "unknown flag --colour",
    "topk --cols 8 --k": "--k needs a value",
    "topk --cols 8": "topk needs --k",
    "topk --k 2": "--cols",
    "topk --cols 8 --k two": "--k: expected an integer",
    "topk --cols 8 --k 9 -o out": "k: expected 0 to the number of columns, 8, got 9",
    "topk --cols 100000 --k 5000": "4096",
    "topk --cols 16777217 --k 1": "16777216",
    "topk --cols 99999999999999999999 --k 1": "--cols: expected an integer",
    "topk --cols 8 --k 2 --rows -1": "--rows: expected 0 to",
    "topk --cols 8 --k 2 --max-draft 2": "topk has no such attribute",
    "topk --cols 8 --k 2 --largest=maybe": "expected true or false",
    "topk --cols 8 --k 2 --dtype f64": "got 'f64'",
    "topk --cols 8 --k 2 --dtype i32": "expected f32, f16 or bf16",
    "topk --cols 8 --k 2 --arch sm_70 -o out": "sm_70",
    "topk --cols 8 --k 2 --emit sass": "got 'sass'",
    "topk --cols 8 --k 2 --schedule colour=red": "colour",
    "topk --cols 8 --k 2 --device cuda": "this command does not take it",
    "topk x=x.npy --k 2": "only 'sampc run' takes files",
    "expand --cols 8": "expand takes no logits",
    "expand -o absent/out.ptx": "cannot write absent/out.ptx",
    "reject_greedy --max-draft 129": "128",
    "run topk --k 2": "missing the operand x",
    "run topk x=absent.npy --k 2": "absent.npy: No such file",
    "run topk z=x.npy --k 2": "there is no operand 'z'",
    "run topk x=x.npy x=x.npy --k 2": "given twice",
    "run argmax x.npy x.npy": "one operand too many",
    "run topk x=3 --k 1": "expected a .npy file",
    "run topk x=x.npy --k 9 -o out": "got 9",
    "run topk x=ids.npy --k 1": "got i32",
    "run topk x=x.npy --k 1 --device tpu": "got 'tpu'",
    "run topk x=x.npy --k 1 -o x.npy/out": "cannot create the folder",
    "run count_ge x=x.npy y=ids.npy": "y: expected f32",
    "run gather_logprobs logits=x.npy tokens=ids.npy --k 1 -o out": "tokens",
    "run gather_logprobs logits=x.npy tokens=1.5 --k 1": "tokens: expected an integer",
    "run expand x=ids.npy offsets=ids.npy": "--num-tokens",
    "run expand x=ids.npy offsets=ids.npy --num-tokens 1000000000000000": "at most 2147483647",
    "bench argmax --cols 8": "bench needs --rows",
    "bench argmax --cols 8 --rows 0": "0 rows",
    "bench argmax --cols 16777216 --rows 2000000000": "too many",
    "bench argmax --cols 8 --rows 1 --data lumpy": "got 'lumpy'",
}


@pytest.mark.parametrize("command", COMMANDS)
def test_the_cause_is_named(sampc, logits, command):
    sampc.operands(x=logits(2, 8), ids=np.array([1, 2, 3], np.int32))
    assert COMMANDS[command] in sampc.error(*shlex.split(command))


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [("samp.argmax", "samp.argmin", 4), ("%x :", "%y :", 4), ("50257", "?", r"\d")],
)
def test_a_diagnostic_has_its_place(sampc, old, new, line):
    text = (sampc.examples / "argmax.mlir").read_text().replace(old, new)
    (sampc.folder / "p.mlir").write_text(text)
    assert re.match(rf"p\.mlir:{line}:\d+: error: ", sampc.error("p.mlir", "-o", "out"))


@pytest.mark.parametrize(
    "text", ["", "\0\1\2", "module {" * 100000, "#a = " + "[" * 100000], ids=len
)
def test_text_that_is_no_program_is_refused(sampc, text):
    assert "error: " in sampc.error("-", input=text)


def test_cuda_without_a_device_is_refused(sampc, logits):
    words = ["run", "argmax", *sampc.operands(x=logits(1, 8)), "--device", "cuda"]
    assert "CUDA" in sampc.error(*words, env={"CUDA_VISIBLE_DEVICES": ""})


def test_cubin_without_ptxas_is_refused(sampc):
    words = ["expand", "--emit", "cubin", "-o", "out"]
    assert "needs ptxas" in sampc.error(*words, env={"PATH": str(sampc.folder)})


def test_a_failed_write_keeps_the_old_file(sampc):
    (sampc.folder / "out.ptx").write_text("old")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert "cannot write" in sampc.error("expand", "-o", "out.ptx", preexec_fn=limit_file_size)
    assert (sampc.folder / "out.ptx").read_text() == "old"


def test_a_full_standard_output_is_an_error(sampc):
    with Path("/dev/full").open("w") as full:
        assert "standard output" in sampc.error("expand", stdout=full)


def test_no_result_is_saved_unless_all_are(sampc, logits):
    (sampc.folder / "out" / "indices.npy").mkdir(parents=True)
    words = ["run", "topk", *sampc.operands(x=logits(1, 8)), "--k", 1, "-o", "out"]
    assert "indices.npy" in sampc.error(*words)


def test_a_result_cannot_name_a_path(sampc):
    text = (sampc.examples / "expand.mlir").read_text().replace('"y"', '"../y"')
    (sampc.folder / "p.mlir").write_text(text)
    assert "name" in sampc.error("run", "p.mlir", "x=1", "offsets=3", "-o", "out")
