"""Checks and times samp beside the read floor, PyTorch, Triton, FlashInfer, SGLang and vLLM."""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from comparison import cases, cliffs, options, records, report, suites, summary
from comparison.cases import Case
from comparison.records import Record
from comparison.workers import WorkerError, Workers

MAX_JOBS = 16


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def part(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"expected I/N with 1 <= I <= N, got {text!r}")
    return int(found[1]), int(found[2])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--suite", nargs="+", choices=suites.SUITES, default=["targets"], help="default: targets")
    options.add_shared(parser, "comparison")
    add("--part", type=part, default=(1, 1), metavar="I/N", help="run one of N parts of each suite")
    add("--peers", nargs="*", choices=records.PEERS, default=records.PEERS, help="default: all")
    add(
        "--jobs",
        type=positive,
        default=min(MAX_JOBS, os.cpu_count() or 1),
        help="processes that compile, each with a CUDA context (default: %(default)s)",
    )
    add("--timeout", type=positive, default=60, help="seconds for each route (default: 60)")
    add(
        "--report",
        nargs="+",
        type=Path,
        metavar="TSV",
        help="measure nothing, and write the tables and plots for these results",
    )
    return parser.parse_args()


def logits_file(given: Path | None, folder: Path) -> Path:
    """Records the logits here if need be, or else every process would run the model."""
    if given and not given.is_file():
        raise FileNotFoundError(f"{given} does not exist")
    path = given or folder / "real_logits.npy"
    if not path.is_file():
        script = Path(__file__).with_name("real_logits.py")
        if subprocess.run([sys.executable, script, path], check=False).returncode:
            raise OSError("real_logits.py failed; pass --logits")
    return path


def run(chosen: Sequence[Case], arguments: argparse.Namespace) -> list[Record]:
    start = time.monotonic()

    def progress(verb: str, count: int, text: str) -> None:
        elapsed = time.monotonic() - start
        print(
            f"[{elapsed:4.0f} s] {verb} {count}/{len(chosen)} {text}", file=sys.stderr, flush=True
        )

    def peers_of(case: Case) -> list[str]:
        others = [peer for peer in suites.peers_of(case.suite) if peer in arguments.peers]
        return [records.FLOOR, records.SAMP, *others]

    if any(case.is_real for case in chosen):
        os.environ[options.LOGITS_VARIABLE] = str(logits_file(arguments.logits, arguments.out))

    number, parts = arguments.part
    suffix = f"-{number}of{parts}" if parts > 1 else ""
    paths = {case.suite: arguments.out / f"{case.suite}{suffix}.tsv" for case in chosen}
    # The workers already fill the cores, so torch.compile must start none of its own.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    results: list[Record] = []
    jobs = min(arguments.jobs, len(chosen))
    print(f"compiling {len(chosen)} workloads in {jobs} processes", file=sys.stderr, flush=True)
    with contextlib.closing(Workers("comparison.measure", jobs, arguments.timeout)) as workers:
        # The lists end with the ops that compile longest, which must not be the last to start.
        compiled = workers.warm_up([(case, peers_of(case)) for case in reversed(chosen)])
        for count, case in enumerate(compiled, 1):
            progress("compiled", count, case.name)
        for path in paths.values():
            records.start_file(path)
        for count, case in enumerate(chosen, 1):
            cell = summary.Cell(case, [])
            for record in workers.measure(case, peers_of(case)):
                records.append(paths[case.suite], record)
                cell.results.append(record)
            results += cell.results
            progress(case.suite, count, f"{case.name}: {report.one_line(cell)}")
    return results


def write_reports(results: Sequence[Record], folder: Path) -> None:
    for suite in dict.fromkeys(record.case.suite for record in results):
        cells = summary.cells_of(record for record in results if record.case.suite == suite)
        path = folder / f"{suite}.md"
        path.write_text(report.render(suite, cells), encoding="utf-8")
        print(path, *report.verdicts(suite, cells), sep="\n  ", flush=True)
        try:
            from comparison import plots
        except ModuleNotFoundError as error:
            print(f"no plots: {error}", file=sys.stderr)
        else:
            plots.draw(suite, cells, folder)


def main() -> int:
    arguments = parse_arguments()
    chosen = cliffs.with_baselines(
        case
        for suite in dict.fromkeys(arguments.suite)
        for case in cases.part_of(suites.SUITES[suite](), *arguments.part)
        if arguments.match.search(case.name)
    )
    if not chosen:
        sys.exit("no workload matches")
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
        results = records.read(arguments.report) if arguments.report else run(chosen, arguments)
        write_reports(results, arguments.out)
    except (OSError, ValueError, WorkerError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted; --report renders the results so far")
    return int(any(each.peer == records.SAMP and each.status != records.OK for each in results))


if __name__ == "__main__":
    sys.exit(main())
