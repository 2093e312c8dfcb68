"""Tuning. Which schedule wins is up to the clock, so these check what holds either way."""

import csv

import pytest

ARGMAX = ["argmax", "--rows", 2, "--cols", 2000, "--device", "emulator"]
HEADER = "samp-tuning 1\n"


@pytest.fixture
def tuning(sampc, monkeypatch):
    path = sampc.folder / "tuning.tsv"
    monkeypatch.setenv("SAMP_TUNING_FILE", str(path))
    return path


def table(text):
    return list(csv.DictReader(text.splitlines(), delimiter="\t"))


def entries(path):
    lines = path.read_text().splitlines()[1:]
    return [line.split("\t") for line in lines if not line.startswith("#")]


def test_bench_then_runs_what_tune_chose(sampc, tuning):
    candidates = ["--schedule", "team=1", "--schedule", "team=32", "--schedule", "team=32"]
    for _ in range(2):
        timed = table(sampc("tune", *ARGMAX, *candidates, "--tsv"))
        assert len({each["schedule"] for each in timed}) == len(timed) >= 2
        [chosen] = [each for each in timed if each["chosen"] == "1"]
        stored = [] if chosen is timed[0] else [chosen["schedule"]]
        assert [entry[6] for entry in entries(tuning)] == stored
        [ran] = table(sampc("bench", *ARGMAX, "--tsv"))
        assert ran["schedule"] == chosen["schedule"]


def test_tries_the_compilers_candidates_for_each_launch(sampc, tuning):
    words = ["reject_greedy", "--rows", 2, "--cols", 16, "--max-draft", 2, "--device", "emulator"]
    timed = table(sampc("tune", *words, "--tsv", "-o", "other.tsv"))
    assert sum(each["launch"] == "1" for each in timed) > 1
    assert [each["launch"] for each in timed if each["chosen"] == "1"] == ["1", "2"]
    assert (sampc.folder / "other.tsv").read_text().startswith(HEADER)
    assert not tuning.exists()


def test_keeps_the_entries_of_other_programs(sampc, tuning):
    other = ["0123", "0", "emulator", "90", "132", "2", "team=8", "another"]
    tuning.write_text(HEADER + "\t".join(other) + "\n")
    assert "rows 1 to" in sampc("tune", *ARGMAX, "--schedule", "team=1")
    assert entries(tuning)[0] == other


def test_mistakes_change_nothing(sampc, tuning):
    assert "tune needs --rows" in sampc.error("tune", "argmax", "--cols", 64)
    assert "wings" in sampc.error("tune", *ARGMAX, "--schedule", "wings=2")
    bundle = ["bundle", "argmax", "--cols", 64, "-o", "b", "--tuning", tuning]
    assert "No such file" in sampc.error(*bundle)
    tuning.write_text("mine")
    assert "not a tuning file" in sampc.error("tune", *ARGMAX)
    assert "not a tuning file" in sampc.error(*bundle)
    assert tuning.read_text() == "mine"
