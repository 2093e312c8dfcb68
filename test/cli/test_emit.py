"""Compiling without running: stages, entries and output files."""

import re
import shutil

import pytest

TOPK = ["topk", "--cols", 128256, "--dtype", "bf16", "--k", 8]
needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not on PATH")


def entries(ptx):
    return re.findall(r"\.entry (\S+)\(", ptx)


def commented(ptx, key):
    return re.findall(rf"^// {key}: (.*)$", ptx, re.MULTILINE)


def test_help_lists_ops_and_their_flags(sampc):
    assert "gather_logprobs" in sampc("--help")
    assert "--max-draft" in sampc("reject_greedy", "--help")
    assert re.fullmatch(r"sampc \d+\.\d+\.\d+ \(LLVM 22\.\S+\)\n", sampc("--version"))


def test_the_manual_names_every_flag(sampc):
    manual = (sampc.root / "docs" / "cli.md").read_text()
    flags = re.findall(r"^  (-[-a-z]+)", sampc("--help"), re.MULTILINE)
    assert flags
    assert [flag for flag in flags if f"`{flag}" not in manual] == []


@pytest.mark.parametrize(
    ("stage", "mark"),
    [
        ("samp", "samp.topk"),
        ("row", "row.sweep"),
        ("vector", "vector."),
        ("gpu", "gpu."),
        ("nvvm", "nvvm."),
        ("llvm", "define "),
        ("ptx", ".target sm_90"),
    ],
)
def test_every_stage_is_printed(sampc, stage, mark):
    assert mark in sampc(*TOPK, "--rows", 64, "--emit", stage)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_dynamic_rows_give_one_module_that_serves_every_call(sampc, arch):
    ptx = sampc(*TOPK, "--arch", arch)
    assert len(re.findall(r"^\.version", ptx, re.MULTILINE)) == 1
    assert entries(ptx) == commented(ptx, "entry")
    assert len(set(entries(ptx))) == len(entries(ptx))

    conditions = list(zip(commented(ptx, "use when"), commented(ptx, "alignment"), strict=True))
    for rows in [*range(1, 1000), 10**9]:
        serving = [alignment for when, alignment in conditions if eval(when, {"rows": rows})]
        assert sorted("16 bytes" in alignment for alignment in serving) == [False, True]


@pytest.mark.parametrize(("cols", "alignment"), [(128256, "16 bytes"), (50257, "each element")])
def test_rows_choose_one_entry(sampc, cols, alignment):
    ptx = sampc("argmax", "--cols", cols, "--rows", 64)
    assert len(entries(ptx)) == 1
    assert alignment in commented(ptx, "alignment")[0]


def test_the_comment_matches_the_entry(sampc):
    ptx = sampc(*TOPK, "--rows", 1, "--schedule", "team=256,cluster=8")
    assert commented(ptx, "cluster") == ["8"]
    assert commented(ptx, "grid") == ["rows * 8 blocks"]
    parameters = re.search(r"\.entry \S+\((.*?)\)", ptx, re.DOTALL)[1].count(".param")
    assert len(re.findall(r"^//   \d+: ", ptx, re.MULTILINE)) == parameters
    assert "pointer to input x: bf16[rows, 128256]" in ptx


def test_operand_types_are_words(sampc):
    words = ["reject_greedy", "offsets=i64", "is_greedy=bool", "--max-draft", 2, "--rows", 5]
    text = sampc(*words, "--emit", "samp")
    assert "tensor<5xi64>" in text
    assert "tensor<5xi1>" in text
    assert "x4xi64>" in sampc("gather", "ids=4xi64", "--cols", 9, "--emit", "samp")


def test_a_printed_program_compiles_to_the_same_kernels(sampc):
    assert sampc("-", input=sampc(*TOPK, "--emit", "samp")) == sampc(*TOPK)


def test_function_picks_one_of_several(sampc):
    text = "".join((sampc.examples / name).read_text() for name in ["argmax.mlir", "expand.mlir"])
    assert "--function" not in sampc("-", "--function", "expand", "--explain", input=text)
    assert "offsets" in sampc("-", "--function", "expand", input=text)
    assert "absent" in sampc.error("-", "--function", "absent", input=text)


def test_fusion_can_be_turned_off(sampc):
    words = [sampc.examples / "logprobs.mlir", "--rows", 64]
    assert len(entries(sampc(*words))) == 1
    assert len(entries(sampc(*words, "--fuse=false"))) > 1
    assert sampc(*words, "--explain") != sampc(*words, "--explain", "--fuse=false")


@needs_ptxas
@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_all_entries_assemble_together(sampc, arch):
    sampc(*TOPK, "--arch", arch, "--emit", "cubin", "-o", "out.cubin")
    cubin = (sampc.folder / "out.cubin").read_bytes()
    assert cubin.startswith(b"\x7fELF")
    assert all(name.encode() in cubin for name in entries(sampc(*TOPK, "--arch", arch)))


@needs_ptxas
def test_an_odd_function_name_stays_in_its_comment(sampc):
    text = (sampc.examples / "expand.mlir").read_text().replace("@expand", r'@"a\0A.b */ \C3\A9"')
    assert r"a\x0A.b */ \xC3\xA9" in sampc("-", input=text)
    sampc("-", "--emit", "cubin", "-o", "out.cubin", input=text)


def test_output_replaces_a_file_through_its_link(sampc):
    (sampc.folder / "real.ptx").write_text("old")
    (sampc.folder / "link.ptx").symlink_to("real.ptx")
    assert sampc("expand", "-o", "link.ptx") == ""
    assert (sampc.folder / "link.ptx").is_symlink()
    assert (sampc.folder / "real.ptx").read_text() == sampc("expand")
    assert len(list(sampc.folder.iterdir())) == 2


def test_a_replaced_file_keeps_its_mode(sampc):
    path = sampc.folder / "private.ptx"
    path.touch(0o600)
    sampc("expand", "-o", path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_output_to_an_appended_stream_keeps_what_it_had(sampc):
    log = sampc.folder / "log"
    log.write_text("earlier\n")
    with log.open("a") as stream:
        sampc("expand", "-o", "/dev/stdout", stdout=stream)
    assert log.read_text() == "earlier\n" + sampc("expand")
