"""Checks and times samp on this machine's GPU. docs/performance.md has the method and figures.

In place of suites, `report` measures nothing: it tabulates, compares and plots an earlier run.
`server` and `sglang-server` time and check whole engines of vLLM and SGLang, and have a --help.
"""

import argparse
import contextlib
import multiprocessing
import os
import re
import sys
import time
from pathlib import Path

import inputs
import real_logits
import results
import torch
from case import FLOOR, PEERS, SAMP
from suites import ON_REAL_LOGITS, SUITES
from workers import Job, Workers

import samp


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="+", choices=[*SUITES, "report"], metavar="SUITE", help=", ".join(SUITES))
    add("--match", default="", metavar="REGEX", help="only the workloads whose names match")
    add("--peers", nargs="*", choices=PEERS, help="time these too; without a name, all")
    add("--against", type=Path, metavar="TSV", help="fail if slower than in this times.tsv")
    add("--logits", type=Path, default=inputs.logits_file, help="real ones; recorded if missing")
    add("--out", type=Path, default=inputs.ROOT / "build" / "bench", help="the results' folder")
    add("--jobs", type=int, default=min(16, len(os.sched_getaffinity(0))), help="compiling at once")
    add("--timeout", type=float, default=900, help="seconds to compile or measure one workload")
    flags = parser.parse_args()
    if flags.jobs < 1:
        parser.error("--jobs: expected 1 or more")
    if "report" in flags.suites and len(flags.suites) > 1:
        parser.error("report takes no suites")
    return flags


def choose_jobs(flags: argparse.Namespace) -> list[Job]:
    wanted = {SAMP, FLOOR, *(PEERS if flags.peers == [] else flags.peers or ())}
    jobs = [
        Job(suite, case, peer)
        for suite in dict.fromkeys(flags.suites)
        for case in SUITES[suite]
        for peer in (SAMP, *case.peers)
        if peer in wanted and re.search(flags.match, case.name)
    ]
    if not jobs:
        raise ValueError(f"no workload matches {flags.match!r}")
    return jobs


def describe_machine() -> str:
    if not torch.cuda.is_available():
        raise ValueError("PyTorch finds no CUDA device")
    return f"{torch.cuda.get_device_name()}, samp {samp.__version__}, torch {torch.__version__}"


def measure(flags: argparse.Namespace) -> list[results.Line]:
    jobs, start = choose_jobs(flags), time.monotonic()
    inputs.logits_file = flags.logits
    # This process must stay free of CUDA and of PyTorch's threads, since it forks the workers.
    with multiprocessing.get_context("fork").Pool(1) as child:
        print(child.apply(describe_machine), flush=True)
        if ON_REAL_LOGITS & {*flags.suites} and not flags.logits.exists():
            flags.logits.parent.mkdir(parents=True, exist_ok=True)
            child.apply(real_logits.record, [flags.logits])
    log = results.Log(flags.out)
    with contextlib.closing(Workers(jobs, flags.jobs, flags.timeout)) as workers:
        workers.compile()
        print(f"compiled after {time.monotonic() - start:.0f} s", flush=True)
        for number, (suite, case, peer) in enumerate(jobs):
            log.add(suite, case.name, peer, workers.measure(number))
    print(f"measured after {time.monotonic() - start:.0f} s; the results are in {flags.out}")
    return log.lines


def main() -> int:
    if sys.argv[1:2] == ["server"]:
        from server import command

        return command.main(sys.argv[2:])
    if sys.argv[1:2] == ["sglang-server"]:
        from sglang_server.command import main as run_servers

        return run_servers(sys.argv[2:])
    flags = parse_flags()
    earlier = results.read(flags.against, results.TIME_COLUMNS) if flags.against else []
    if flags.suites == ["report"]:
        lines = results.read(flags.out / results.FIGURES, results.FIGURE_COLUMNS)
    else:
        lines = measure(flags)
    print(*results.beside_peers(lines), sep="\n")
    slower, tried = results.slower(lines, earlier)
    if flags.against:
        print(f"{len(slower)} of {tried} are slower than in {flags.against}", *slower, sep="\n")
    if flags.suites == ["report"]:
        import plots

        plots.draw(results.fastest(lines), flags.out)
    return int(bool(slower) or results.has_failed(lines))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError, re.error, ModuleNotFoundError) as error:
        sys.exit(f"bench: error: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted; the results so far are kept")
