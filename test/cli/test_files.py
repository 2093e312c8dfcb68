"""Files as people save and name them."""

import shutil

import numpy as np
import pytest

TUNE = ["tune", "argmax", "--rows", 2, "--cols", 8, "--device", "emulator", "--schedule", "team=4"]


@pytest.fixture
def program(sampc):
    return shutil.copy(sampc.examples / "expand.mlir", sampc.folder / "p.mlir")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_program_may_have_a_byte_order_mark_and_any_line_ending(sampc, program, ending):
    saved = sampc.folder / "saved.mlir"
    saved.write_text(program.read_text(), encoding="utf-8-sig", newline=ending)
    assert sampc(saved) == sampc(program)


@pytest.mark.parametrize("output", ["p.mlir", "./p.mlir", "soft", "hard"])
@pytest.mark.parametrize("command", ["", "--explain", "bundle", "tune --rows 3"])
def test_the_output_may_not_be_the_program(sampc, program, command, output):
    text = program.read_text()
    (sampc.folder / "soft").symlink_to("p.mlir")
    (sampc.folder / "hard").hardlink_to(program)
    assert "would replace the input p.mlir" in sampc.error(*command.split(), "p.mlir", "-o", output)
    assert program.read_text() == text


def test_the_output_may_not_be_any_other_input(sampc, program):
    with program.open() as file:
        assert "would replace standard input" in sampc.error("-", "-o", program, stdin=file)
    (sampc.folder / "t").write_text("samp-tuning 1\n")
    assert "the input t" in sampc.error("bundle", "expand", "--tuning", "t", "-o", "t")

    np.save(sampc.folder / "indices.npy", np.ones((2, 3), np.float32))
    assert "the input indices.npy" in sampc.error("run", "topk", "indices.npy", "--k", 1, "-o", ".")
    assert np.load(sampc.folder / "indices.npy").shape == (2, 3)


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("words", [["expand"], ["bundle", "expand"], TUNE], ids=lambda w: w[0])
def test_output_goes_through_links(sampc, words, exists):
    target = sampc.folder / "elsewhere" / "real"
    target.parent.mkdir()
    if exists:
        target.touch(0o600)
    (target.parent / "inner").symlink_to("real")
    (sampc.folder / "outer").symlink_to("elsewhere/inner")
    sampc(*words, "-o", "outer")
    assert (sampc.folder / "outer").is_symlink()
    assert (target.parent / "inner").is_symlink()
    assert target.stat().st_size > 0
    assert not exists or target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("words", [["expand"], TUNE], ids=lambda words: words[0])
def test_a_loop_of_links_is_an_error(sampc, words):
    (sampc.folder / "loop").symlink_to("loop")
    assert "symbolic links" in sampc.error(*words, "-o", "loop")
