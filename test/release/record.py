"""Writes the data files with the sampc of SAMP_BUILD_DIR. It leaves alone any that exists."""

import json
import tempfile
from pathlib import Path

import test_programs
import test_tokens
import test_tuning
from released import DATA, PROGRAMS, sampc, table

UNFUSED = """
func.func @best(%x: tensor<?x4xf32>) -> tensor<?xf32> {
  %negated = arith.negf %x : tensor<?x4xf32>
  %best = samp.max %negated : (tensor<?x4xf32>) -> tensor<?xf32>
  return %best : tensor<?xf32>
}"""


def write_json(path, entries):
    lines = [
        f" {json.dumps(case)}: {{\n"
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in parts.items())
        + "\n }"
        for case, parts in entries.items()
    ]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def results(path):
    programs = sorted(PROGRAMS.iterdir())
    write_json(path, {each.stem: test_programs.results_of(each) for each in programs})


def tokens(path):
    cases = test_tokens.CASES
    write_json(path, {test_tokens.name_of(case): test_tokens.tokens_of(case) for case in cases})


def tuning(path):
    """The marked schedule is as fast as the default, so each launch is tuned until noise wins."""
    subjects = [test_tuning.words_of(*form) for form in test_tuning.FORMS]
    entries = {}
    for words in [*subjects, *test_tuning.OTHERS, [PROGRAMS / "ops_blocks.mlir"]]:
        won, launches = set(), None
        while won != launches:
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "tuning.tsv")
                flags = [*test_tuning.WORKLOAD, "--schedule", test_tuning.MARK, "-o", file]
                timed = table(sampc("tune", *words, *flags))
                entries |= {tuple(line.split("\t")[:2]): line for line in file.open()}
            launches = {each["launch"] for each in timed}
            chosen = [each for each in timed if each["chosen"] == "1"]
            won |= {each["launch"] for each in chosen if test_tuning.MARK in each["schedule"]}
    path.write_text("".join(entries.values()))


def bundle(path):
    append = ["--append", "-o", path]
    sampc("bundle", "argmax", "--cols", 32768, "--name", "greedy", "--arch", "sm_90", *append)
    sampc("bundle", "expand", "--name", "spread", "--arch", "sm_80", "--emit", "cubin", *append)
    sampc("bundle", "-", "--fuse=false", "--arch", "sm_80", *append, input=UNFUSED)


if __name__ == "__main__":
    for name, write in {
        "sampler.samp": bundle,
        "results.json": results,
        "tokens.json": tokens,
        "tuning.tsv": tuning,
    }.items():
        if not (DATA / name).exists():
            write(DATA / name)
