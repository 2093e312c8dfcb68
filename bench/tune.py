"""Checks and times samp alone on the engines' workloads or the cliff sweep, within seconds."""

import argparse
import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from comparison import checks, cliffs, options, records, samp_routes, suites
from comparison.cases import Case
from comparison.pool import Pool
from comparison.problem import Problem, Route
from comparison.quick_timing import Timer
from comparison.records import Record
from comparison.workers import describe

import samp
from samp._native import library

DEVICE = "cuda"
SWEEP_COPIES = 64


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--suite",
        nargs="+",
        choices=suites.ENGINE_SUITES,
        default=["sampler", "indexer"],
        help="default: sampler indexer",
    )
    parser.add_argument("--schedule", action="append", help="as in sampc; may be repeated")
    options.add_shared(parser, "tune")
    return parser.parse_args()


def under(schedule: str, route: Route) -> Route:
    """Each thread has a schedule of its own, so every call sets it."""

    def call(x: torch.Tensor) -> object:
        library.set_schedule(schedule)
        try:
            return route.call(x)
        finally:
            library.set_schedule("")

    return dataclasses.replace(route, name=schedule, call=call)


def compile_all(routes: dict[Problem, list[Route]]) -> None:
    """Makes each kind of call once, on all cores. `measure` meets any error again."""
    calls: dict[object, tuple[Callable[[torch.Tensor], object], torch.Tensor]] = {}
    for problem, its_routes in routes.items():
        case, x = problem.case, problem.inputs[0]
        kind = case.op, case.cols, case.dtype, case.k, case.logprobs
        calls |= {(case.rows, kind, route.name): (route.call, x) for route in its_routes}
        if case.op == "indexer":
            # Or else every thread that came at once would trace it.
            samp_routes.indexer.mlir(x, problem.lengths, k=case.k)

    def make(call: Callable[[torch.Tensor], object], x: torch.Tensor) -> None:
        with contextlib.suppress(Exception):
            call(x)

    # Most threads only wait for a kernel that another is compiling.
    with ThreadPoolExecutor(8 * len(os.sched_getaffinity(0))) as threads:
        list(threads.map(lambda job: make(*job), calls.values()))


def measure(problem: Problem, routes: Sequence[Route], timer: Timer) -> Iterator[Record]:
    case = problem.case
    check = checks.check_for(problem)
    for route in routes:
        record = Record(case, route.peer, route.name)
        try:
            if route.peer == records.SAMP:
                check(route)
        except checks.WrongResultError as error:
            yield dataclasses.replace(record, status=records.WRONG, detail=str(error))
        except (ValueError, RuntimeError) as error:
            yield dataclasses.replace(record, detail=describe(error))
        else:
            time_us = timer.microseconds(route.call, problem.inputs, case.suite == "cliffs")
            yield dataclasses.replace(record, status=records.OK, time_us=time_us)


def line(results: Sequence[Record]) -> str:
    shown = [
        f"{'copy ' * (each.peer == records.FLOOR)}{each.time_us:7.2f}"
        if each.status == records.OK
        else f"{each.status.upper()} ({each.detail})"
        for each in results
    ]
    return f"{results[0].case.name:62} {' '.join(shown)}"


def print_sweep(results: Sequence[Record], schedules: Sequence[str]) -> None:
    timed = [each for each in results if each.case.suite == "cliffs" and each.status == records.OK]
    for schedule in schedules if timed else ():
        ours = (each for each in timed if (each.peer, each.route) == (records.SAMP, schedule))
        times = {each.case: each.time_us for each in ours}
        print(f"\nratios are to {cliffs.BASELINE} at the same rows {schedule}".rstrip())
        print(*cliffs.grid(times), "the worst cells:", *cliffs.worst(times), sep="\n")


def run(
    chosen: Sequence[Case], schedules: Sequence[str], logits: Path | None, folder: Path
) -> list[Record]:
    start = time.monotonic()
    pool = Pool(DEVICE, logits)
    routes: dict[Problem, list[Route]] = {}
    for case in chosen:
        most = SWEEP_COPIES if case.suite == "cliffs" else None
        problem = Problem(case, DEVICE, rotate=True, pool=pool, most_copies=most)
        (ours,) = samp_routes.routes(problem)
        routes[problem] = [under(each, ours) for each in schedules]
        if case.op == "truncate":
            routes[problem].append(Route(records.FLOOR, "copy", torch.clone))
    compile_all(routes)
    compiled = time.monotonic()

    setup = f"{torch.cuda.get_device_name()}, samp {samp.__version__}, torch {torch.__version__}"
    folder.mkdir(parents=True, exist_ok=True)
    for suite in {case.suite for case in chosen}:
        records.start_file(folder / f"{suite}.tsv")
    if schedules != [""]:
        print("schedules:", *(each or "default" for each in schedules), sep="\n  ")
    timer, lone = Timer(), cliffs.lone_cases()
    results: list[Record] = []
    for problem, its_routes in routes.items():
        case = problem.case
        found = [dataclasses.replace(r, setup=setup) for r in measure(problem, its_routes, timer)]
        for record in found:
            records.append(folder / f"{case.suite}.tsv", record)
        if case.suite != "cliffs" or case in lone or any(r.status != records.OK for r in found):
            print(line(found), flush=True)
        results += found
    print_sweep(results, schedules)
    seconds = f"{compiled - start:.1f} s to prepare, {time.monotonic() - compiled:.1f} s to measure"
    print(f"microseconds on {setup}; {seconds}", file=sys.stderr)
    return results


def main() -> int:
    arguments = parse_arguments()
    every = (case for suite in arguments.suite for case in suites.SUITES[suite]())
    chosen = cliffs.with_baselines(case for case in every if arguments.match.search(case.name))
    if not chosen:
        sys.exit("no workload matches")
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device")
    try:
        results = run(chosen, arguments.schedule or [""], arguments.logits, arguments.out)
    except OSError as error:
        sys.exit(f"error: {error}")
    return int(any(each.status != records.OK for each in results))


if __name__ == "__main__":
    sys.exit(main())
