"""Precompiling: what `sampc bundle` writes, as the loader library reads it."""

import ctypes
import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

ARGMAX = ["bundle", "argmax", "--cols", 64]


def programs(sampc, name):
    library = sampc.path.parents[1] / "lib" / "libsamp_loader.so"
    if b"__asan_init" in library.read_bytes():
        pytest.skip("a sanitized library does not load into Python")
    loader = ctypes.CDLL(str(library))
    loader.samp_bundle_program_name.restype = ctypes.c_char_p
    bundle = ctypes.c_void_p()
    assert loader.samp_bundle_open(bytes(sampc.folder / name), ctypes.byref(bundle)) == 0
    names = (loader.samp_bundle_program_name(bundle, ctypes.c_size_t(i)) for i in itertools.count())
    found = [name.decode() for name in itertools.takewhile(bool, names)]
    loader.samp_bundle_close(bundle)
    return found


def test_holds_each_architecture_and_is_repeatable(sampc):
    for name in "ab":
        sampc(*ARGMAX, "--arch", "sm_80,sm_90", "-o", name)
    data = (sampc.folder / "a").read_bytes()
    assert b".target sm_80" in data
    assert b".target sm_90" in data
    assert data == (sampc.folder / "b").read_bytes()


def test_append_adds_or_replaces_by_name(sampc):
    sampc(*ARGMAX, "--append", "-o", "b")
    sampc("bundle", sampc.examples / "expand.mlir", "--name", "spread", "--append", "-o", "b")
    sampc(*ARGMAX, "--dtype", "f16", "--append", "-o", "b")
    assert programs(sampc, "b") == ["spread", "argmax"]
    sampc(*ARGMAX, "-o", "b")
    assert programs(sampc, "b") == ["argmax"]


def test_holds_the_stages_of_a_shard(sampc):
    source, stages = sampc.examples / "shards" / "scores.mlir", [f"scores_stage{i}" for i in "012"]
    sampc(source, "--shards", "16000,16000", "--shard", 1, "--emit=samp", "-o", "stages.mlir")
    for each in stages:
        sampc("bundle", "stages.mlir", "--function", each, "--append", "-o", "b")
    assert programs(sampc, "b") == stages
    assert "--shards" in sampc.error("bundle", source, "--shards", "16000,16000", "-o", "c")


def test_parallel_appends_lose_nothing(sampc):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: sampc(*ARGMAX, "--name", name, "--append", "-o", "b"), "xyz"))
    assert sorted(programs(sampc, "b")) == ["x", "y", "z"]


@pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not on PATH")
def test_cubins_are_added_on_request(sampc):
    sampc(*ARGMAX, "-o", "plain")
    sampc(*ARGMAX, "--emit", "cubin", "-o", "full")
    assert b"\x7fELF" not in (sampc.folder / "plain").read_bytes()
    assert b"\x7fELF" in (sampc.folder / "full").read_bytes()


def test_mistakes_leave_no_file(sampc):
    assert "give -o FILE" in sampc.error(*ARGMAX)
    assert "sm_11" in sampc.error(*ARGMAX, "--arch", "sm_90,sm_11", "-o", "b")
    assert "ptx or cubin" in sampc.error(*ARGMAX, "--emit", "row", "-o", "b")
    (sampc.folder / "notes").write_text("mine")
    assert "notes: not a samp bundle" in sampc.error(*ARGMAX, "--append", "-o", "notes")
    assert (sampc.folder / "notes").read_text() == "mine"
