"""Renders one suite's results as Markdown."""

from collections import Counter
from collections.abc import Iterable, Sequence

from comparison import cliffs, records, summary
from comparison.records import FLOOR, PEERS, SAMP, Record
from comparison.summary import Cell


def render(suite: str, cells: Sequence[Cell]) -> str:
    results = [record for cell in cells for record in cell.results]
    setups = {record.setup for record in results if record.setup}
    # A record names only the packages that its process had loaded by then.
    setups = {one for one in setups if not any(other.startswith(f"{one},") for other in setups)}
    sections = [f"# Suite `{suite}`", *(f"Measured with {setup}." for setup in sorted(setups))]
    sections += ["\n".join(f"- {line}" for line in verdicts(suite, cells))]
    if suite == "scaling":
        sections += ["## Ten times the size", _scaling_table(cells)]
    elif suite == "cliffs":
        grid = "\n".join(["```", *cliffs.grid(summary.samp_times(cells)), "```"])
        lone = [cell for cell in cells if cell.case in cliffs.lone_cases()]
        sections += [f"## Microseconds, or the ratio to `{cliffs.BASELINE}`", grid]
        sections += ["## Other workloads, in microseconds", _time_table(lone)]
    else:
        sections += ["## Time in microseconds, by each peer's fastest route", _time_table(cells)]
    if suite != "cliffs":
        sections += ["## Bandwidth and memory", _resource_table(cells)]
    if problems := _problem_rows(results):
        header = ["route", "status", "workloads", "the first", "its message"]
        sections += ["## Routes without a time", _table(header, problems)]
    return "\n\n".join(sections) + "\n"


def verdicts(suite: str, cells: Sequence[Cell]) -> list[str]:
    right = {cell.case: record for cell in cells if (record := cell.fastest(SAMP))}
    lines = [f"samp gives the right result on {len(right)} of {len(cells)} workloads."]
    rivals: dict[str, Sequence[str]] = {"the fastest peer": PEERS}
    if records.TRITON in _peers_in(cells):
        rivals["the fastest peer besides Triton"] = [p for p in PEERS if p != records.TRITON]
    rivals |= {peer: [peer] for peer in PEERS}
    for name, peers in rivals.items():
        if mean := summary.mean_speedup(cells, peers):
            lines.append(f"Geometric mean over {name}: {mean[0]:.2f}x on {mean[1]} workloads.")
    if any(cell.fastest(*PEERS) for cell in cells):
        lost = [cell for cell in cells if cell.is_lost]
        lines.append(f"Workloads lost by more than {summary.LOSS_RATIO - 1:.0%}: {len(lost)}.")
        lines += [f"Lost `{cell.case.name}`: {one_line(cell)}." for cell in lost]
    if suite == "scaling" and (steps := summary.scaling_steps(cells)):
        over = sum(step.ratio > summary.SCALING_LIMIT for step in steps)
        lines.append(
            f"{over} of {len(steps)} tenfold steps cost over {summary.SCALING_LIMIT} times the"
            f" time. The worst costs {max(step.ratio for step in steps):.2f} times."
        )
    if suite == "cliffs":
        lines += cliffs.worst(summary.samp_times(cells))
    return lines


def one_line(cell: Cell) -> str:
    shown = cell.fastest(SAMP), cell.fastest(*PEERS), cell.fastest(FLOOR)
    parts = [f"{record.label} {record.time_us:.1f} us" for record in shown if record]
    bad = records.WRONG, records.FAILED
    parts += [f"{each.label} {each.status.upper()}" for each in cell.results if each.status in bad]
    return ", ".join(parts)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(text.replace("|", "\\|") for text in line) + " |" for line in lines
    )


def _time(cell: Cell, peer: str) -> str:
    if record := cell.fastest(peer):
        return f"{record.time_us:.1f}" + ("\\*" if record.caveat else "")
    return next((each.status for each in cell.results if each.peer == peer), "-")


def _peers_in(cells: Sequence[Cell]) -> list[str]:
    present = {record.peer for cell in cells for record in cell.results}
    return [peer for peer in PEERS if peer in present]


def _time_table(cells: Sequence[Cell]) -> str:
    shown = FLOOR, SAMP, *_peers_in(cells)
    rows = []
    for cell in cells:
        winner, speedup = cell.fastest(*PEERS), cell.speedup()
        row = [cell.case.name, *(_time(cell, peer) for peer in shown)]
        rows.append([*row, winner.label if winner else "-", f"{speedup:.2f}" if speedup else "-"])
    table = _table(["workload", *shown, "fastest peer", "speedup"], rows)
    if not any(record.caveat for cell in cells for record in cell.results):
        return table
    return f"{table}\n\n\\* The route does less work: it leaves the top k unsorted."


def _resource_table(cells: Sequence[Cell]) -> str:
    header = ["workload", "floor GB/s", "samp GB/s", "fastest peer GB/s"]
    shown = SAMP, *_peers_in(cells)
    header += [f"{peer} MiB" for peer in shown]
    rows = []
    for cell in cells:
        rates = cell.fastest(FLOOR), cell.fastest(SAMP), cell.fastest(*PEERS)
        peaks = [cell.fastest(peer) for peer in shown]
        rows.append(
            [
                cell.case.name,
                *(f"{record.gb_per_s:.0f}" if record else "-" for record in rates),
                *(f"{record.peak_mib:.2f}" if record else "-" for record in peaks),
            ]
        )
    return _table(header, rows)


def _scaling_table(cells: Sequence[Cell]) -> str:
    rows = (
        [
            step.small.case.name,
            step.dimension,
            f"{step.small.time_us:.1f}",
            f"{step.large.time_us:.1f}",
            f"{step.ratio:.2f}" + (" (over)" if step.ratio > summary.SCALING_LIMIT else ""),
        ]
        for step in summary.scaling_steps(cells)
    )
    return _table(["workload", "ten times the", "us before", "us after", "ratio"], rows)


def _problem_rows(results: Sequence[Record]) -> list[list[str]]:
    problems = [record for record in results if record.status != records.OK]
    counts = Counter((record.label, record.status) for record in problems)
    first = {(record.label, record.status): record for record in reversed(problems)}
    return [
        [*key, str(count), first[key].case.name, first[key].detail] for key, count in counts.items()
    ]
