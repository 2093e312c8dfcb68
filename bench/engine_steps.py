"""Times whole sampling steps and a router, written with `samp.jit`, and checks their results."""

import argparse
import csv
import itertools
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import engine_workloads
import graph_timing
import real_logits
import sampc_bench
import torch
from engine_workloads import Workload

from samp._native import library

COLS = 151936


def required_times() -> dict[str, float]:
    with Path(__file__).with_suffix(".tsv").open() as file:
        lines = csv.DictReader(file, delimiter="\t")
        return {line["workload"]: float(line["required_us"]) for line in lines}


def check(workload: Workload) -> tuple[torch.Tensor, ...]:
    """Returns the results, as buffers for more."""
    for batch in workload.batches[:2]:
        summary = workload.function.explain(*batch.arguments).partition("\n")[0]
        assert ": 1 launch," in summary, summary
        results = tuple(workload.function(*batch.arguments))
        batch.check(results)
    return results


def compile_kernel(workload: Workload, schedule: str) -> None:
    """Each thread has a schedule of its own."""
    library.set_schedule(schedule)
    workload.function(*workload.batches[0].arguments)


def microseconds(workload: Workload, schedule: str) -> float:
    library.set_schedule(schedule)
    try:
        out = check(workload)
        time = graph_timing.microseconds(
            lambda batch: workload.function(*batch.arguments, out=out), workload.batches
        )
    finally:
        library.set_schedule("")
    calls = max(len(workload.batches), graph_timing.MIN_CALLS)
    workload.batches[(calls - 1) % len(workload.batches)].check(out)
    return time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regex that picks workloads")
    parser.add_argument("--logits", type=Path, help="from real_logits.py; else it runs the model")
    parser.add_argument("--schedule", action="append", help="as in sampc; may be repeated")
    parser.add_argument("--explain", action="store_true", help="print each program's phases")
    parser.add_argument("--tsv", action="store_true", help="print tab-separated values")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device")

    engine = engine_workloads.Engine(real_logits.load(arguments.logits, COLS).cuda())
    workloads = engine_workloads.workloads(engine)
    required, failed = required_times(), False
    sampc_bench.Table.NAME_WIDTH = max(map(len, workloads))
    table = sampc_bench.Table(["workload", "time_us", "required_us", "verdict"], tsv=arguments.tsv)
    torch.manual_seed(0)
    chosen = {name: make() for name, make in workloads.items() if re.search(arguments.filter, name)}
    schedules = arguments.schedule or [""]
    with ThreadPoolExecutor() as threads:
        for workload, schedule in itertools.product(chosen.values(), schedules):
            # A failure comes again below.
            threads.submit(compile_kernel, workload, schedule)
    for name, workload in chosen.items():
        if arguments.explain:
            print(workload.function.explain(*workload.batches[0].arguments), file=sys.stderr)
        for schedule in schedules:
            try:
                time = microseconds(workload, schedule)
            except (AssertionError, ValueError) as error:
                table.note(name, f"failed: {error} {schedule}")
                failed = True
                continue
            verdict = "-" if name not in required else "met" if time <= required[name] else "missed"
            table.add(name, time, required.get(name, "-"), f"{verdict} {schedule}".strip())
    print(f"measured on: {torch.cuda.get_device_name()}", file=sys.stderr)
    sys.exit(failed)


if __name__ == "__main__":
    main()
