"""The options that compare.py and tune.py share."""

import argparse
import re
from pathlib import Path

import sampc_bench

# How compare.py tells its processes the value of --logits.
LOGITS_VARIABLE = "SAMP_BENCH_LOGITS"


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from None


def add_shared(parser: argparse.ArgumentParser, folder: str) -> None:
    parser.add_argument(
        "--match",
        type=pattern,
        default="",
        metavar="REGEX",
        help="run only workloads that match, by names such as 'topk 64 128256 bf16 k=8'",
    )
    parser.add_argument(
        "--logits", type=Path, metavar="NPY", help="from real_logits.py; else it runs the model"
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=sampc_bench.ROOT / "build" / folder,
        metavar="FOLDER",
        help=f"default: build/{folder}",
    )
