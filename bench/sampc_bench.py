"""Runs `sampc bench`, and prints tables of results as they come."""

import argparse
import csv
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


class BenchError(Exception):
    """sampc refused a workload, or failed on it."""


@dataclass(frozen=True)
class Measurement:
    time_us: float
    floor_us: float
    first_launch_ms: float
    schedule: str
    device: str


def add_common_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sampc", type=Path, default=ROOT / "build" / "bin" / "sampc")
    parser.add_argument("--tsv", action="store_true", help="print tab-separated values")


def has_op(sampc: Path, op: str) -> bool:
    return subprocess.run([sampc, op, "--help"], capture_output=True, check=False).returncode == 0


def measure(sampc: Path, words: Sequence[str]) -> list[Measurement]:
    """One measurement per schedule. Caches start empty, so the first launch compiles."""
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [sampc, "bench", *words, "--tsv"],
            env=os.environ | {"SAMP_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode != 0:
        raise BenchError(done.stderr.strip() or f"sampc ended with status {done.returncode}")
    return [
        Measurement(
            float(line["time_us"]),
            float(line["floor_us"]),
            float(line["first_launch_ms"]),
            line["schedule"],
            line["device"],
        )
        for line in csv.DictReader(done.stdout.splitlines(), delimiter="\t")
    ]


class Table:
    """The first column is a name, and the last is free text."""

    NAME_WIDTH = 48

    def __init__(self, columns: Sequence[str], *, tsv: bool) -> None:
        self.columns = columns
        self.tsv = tsv
        self.add(*columns)

    def add(self, *values: str | float) -> None:
        cells = [value if isinstance(value, str) else f"{value:.2f}" for value in values]
        if not self.tsv:
            cells[0] = cells[0].ljust(self.NAME_WIDTH)
            for i in range(1, len(cells) - 1):
                cells[i] = cells[i].rjust(len(self.columns[i]))
        print(("\t" if self.tsv else "  ").join(cells), flush=True)

    def note(self, name: str, text: str) -> None:
        self.add(name, *["-"] * (len(self.columns) - 2), " ".join(text.split()))
