"""The two files of a run, its tables, and its comparison with an earlier one."""

import csv
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from case import FLOOR, PEERS, SAMP, Figure

FIGURES, TIMES = "figures.tsv", "times.tsv"
FIGURE_COLUMNS = ("suite", "workload", "peer", *Figure._fields)
TIME_COLUMNS = ("suite", "workload", "us", "floor_us")
# A line is slower if it exceeds both.
SLOWER_RATIO, SLOWER_US = 1.03, 0.2

Line = dict[str, str]
# A suite and a workload.
Key = tuple[str, str]


def read(path: Path, columns: Iterable[str]) -> list[Line]:
    with path.open(newline="") as file:
        lines = csv.DictReader(file, delimiter="\t")
        if missing := [each for each in columns if each not in (lines.fieldnames or ())]:
            raise ValueError(f"{path} has no column {missing[0]!r}")
        return list(lines)


class Log:
    """Both files are whole after each job, so a run that is cut short loses nothing."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self.lines: list[Line] = []

    def add(self, suite: str, workload: str, peer: str, figures: Sequence[Figure]) -> None:
        for route, name, value, note in figures:
            shown = "" if value is None else f"{value:.2f}"
            cells = suite, workload, peer, route, name, shown, note
            self.lines.append(dict(zip(FIGURE_COLUMNS, cells, strict=True)))
            print(f"{workload:64} {f'{peer} {route}':28} {shown:>9} {name} {note}", flush=True)
        self._write(FIGURES, [FIGURE_COLUMNS, *(line.values() for line in self.lines)])
        times = (
            (*key, f"{cell[SAMP]:.2f}", f"{cell[FLOOR]:.2f}" if FLOOR in cell else "")
            for key, cell in fastest(self.lines).items()
            if SAMP in cell
        )
        self._write(TIMES, [TIME_COLUMNS, *times])

    def _write(self, name: str, rows: Iterable[Iterable[str]]) -> None:
        with (self._folder / name).open("w", newline="") as file:
            csv.writer(file, delimiter="\t", lineterminator="\n").writerows(rows)


def has_failed(lines: Iterable[Line]) -> bool:
    ours = (line["note"] for line in lines if line["peer"] == SAMP)
    return any(note.startswith(("wrong", "failed")) for note in ours)


def fastest(lines: Iterable[Line]) -> dict[Key, dict[str, float]]:
    """For every workload, the device time of each peer's fastest route with right results."""
    cells: dict[Key, dict[str, float]] = {}
    for line in lines:
        cell = cells.setdefault((line["suite"], line["workload"]), {})
        if line["figure"] == "us" and not line["note"]:
            time = float(line["value"])
            cell[line["peer"]] = min(time, cell.get(line["peer"], time))
    return cells


def beside_peers(lines: Iterable[Line]) -> Iterator[str]:
    """A table in Markdown, if any peer was timed."""
    cells = {key: cell for key, cell in fastest(lines).items() if SAMP in cell}
    peers = [peer for peer in PEERS if any(peer in cell for cell in cells.values())]
    if not peers:
        return
    columns = [FLOOR, SAMP, *peers]
    yield f"| Workload | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}"
    for (_, workload), cell in cells.items():
        shown = (f"{cell[each]:.2f}" if each in cell else "" for each in columns)
        yield f"| {workload} | {' | '.join(shown)} |"
    for peer in peers:
        ratios = {key: cell[peer] / cell[SAMP] for key, cell in cells.items() if peer in cell}
        mean, wins = statistics.geometric_mean(ratios.values()), sum(v < 1 for v in ratios.values())
        least, (_, workload) = min((ratio, key) for key, ratio in ratios.items())
        yield (
            f"{peer}: {mean:.2f} times samp's in geometric mean; wins {wins} of {len(ratios)}; "
            f"at its best {least:.2f}, on {workload}"
        )


def slower(lines: Iterable[Line], earlier: Iterable[Line]) -> tuple[list[str], int]:
    """Of the earlier lines that this run tried: those that are slower or lost, and their count."""
    cells, found = fastest(lines), []
    tried = [line for line in earlier if (line["suite"], line["workload"]) in cells]
    for line in tried:
        now, then = cells[line["suite"], line["workload"]].get(SAMP), float(line["us"])
        if now is None:
            found.append(f"{line['workload']}: no time, was {then:.2f}")
        elif now > then * SLOWER_RATIO and round(now - then, 2) > SLOWER_US:
            found.append(f"{line['workload']}: {now:.2f}, was {then:.2f}, {now / then - 1:+.1%}")
    return found, len(tried)
