"""Times and checks whole SGLang servers over HTTP, with the plugin off and on.

All servers share one card and start together, two for each part. A part that fails is recorded,
the others go on, and the exit status is 1. The parts:

  plain        Greedy texts must be equal, also with penalties and biases, and log-probabilities of
               prompts and outputs within 1e-4. Random draws must be fair by the log-probabilities
               that come with them. DRY, as a user's sampler, must agree with DRY in PyTorch.
  ngrams, trees, chains
               The same with speculation, where the drafter is nearly the model itself. Texts may
               part at a near tie, and log-probabilities are not compared.
  throughput   Decoded tokens a second as the scheduler logs them: the median and the range of runs
               that alternate between the two servers. It waits for the other parts.
"""

import argparse
import signal
import traceback
from collections.abc import Callable
from concurrent import futures
from pathlib import Path
from typing import Any

from server.command import Formatter, json_object, positive
from server.models import SHAPES
from server.report import Report

from sglang_server.parts import CHECKS, Parts

PARTS = [*CHECKS, "throughput"]


def parse_flags(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench sglang-server", description=__doc__, formatter_class=Formatter
    )
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to run")
    add("--model", default="2-layer", help=f"a model's name or folder, or {', '.join(SHAPES)}")
    add("--options", type=json_object, default={}, help="more of SGLang's ServerArgs, as JSON")
    add("--requests", type=positive, nargs="+", default=[1, 32, 256], help="batches to time")
    add("--tokens", type=positive, default=96, help="output tokens of a request")
    add("--runs", type=positive, default=5, help="timed runs of each server for a cell")
    add("--timeout", type=positive, default=900, help="seconds for a server's start or one run")
    add("--out", type=Path, default=Path("build/sglang-server"), help="for results and logs")
    return parser.parse_args(words)


def main(words: list[str]) -> int:
    flags = parse_flags(words)
    flags.out.mkdir(parents=True, exist_ok=True)
    report = Report(flags.out)
    parts = Parts(flags, report)

    def run(name: str, part: Callable[..., None], given: Any) -> None:
        try:
            part(given)
        except Exception as error:
            traceback.print_exc()
            report.add("Parts that did not finish", {"part": name}, [str(error)])

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with futures.ThreadPoolExecutor(len(PARTS)) as pool:
        try:
            checks = [pool.submit(run, n, parts.check, n) for n in CHECKS if n in flags.parts]
            if "throughput" in flags.parts:
                run("throughput", parts.throughput, lambda: futures.wait(checks))
            futures.wait(checks)
        finally:
            parts.stop()
    print(f"\n{report.markdown()}")
    return int(report.has_failed)
