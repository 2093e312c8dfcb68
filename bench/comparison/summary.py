"""What the records of one suite add up to."""

import dataclasses
import statistics
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from comparison import records
from comparison.cases import Case
from comparison.records import PEERS, SAMP, Record

# A cell is lost if samp takes longer than this times the fastest peer.
LOSS_RATIO = 1.03
SCALING_STEP = 10
SCALING_LIMIT = 11


@dataclass(frozen=True)
class Cell:
    """One workload, with the results of all its routes."""

    case: Case
    results: list[Record]

    def fastest(self, *peers: str) -> Record | None:
        right = (each for each in self.results if each.peer in peers and each.status == records.OK)
        return min(right, key=lambda each: each.time_us, default=None)

    def speedup(self, peers: Collection[str] = PEERS) -> float | None:
        ours, theirs = self.fastest(SAMP), self.fastest(*peers)
        return theirs.time_us / ours.time_us if ours and theirs else None

    @property
    def is_lost(self) -> bool:
        """A cell that only a peer gets right is lost too."""
        ours, theirs = self.fastest(SAMP), self.fastest(*PEERS)
        return bool(theirs and (not ours or ours.time_us > LOSS_RATIO * theirs.time_us))


@dataclass(frozen=True)
class Step:
    """samp on two workloads, of which one has ten times the other's rows or columns."""

    dimension: str
    small: Record
    large: Record

    @property
    def ratio(self) -> float:
        return self.large.time_us / self.small.time_us


def cells_of(results: Iterable[Record]) -> list[Cell]:
    return [Cell(case, group) for case, group in records.group_by_case(results).items()]


def samp_times(cells: Iterable[Cell]) -> dict[Case, float]:
    return {cell.case: record.time_us for cell in cells if (record := cell.fastest(SAMP))}


def mean_speedup(cells: Iterable[Cell], peers: Collection[str]) -> tuple[float, int] | None:
    """The geometric mean, and how many cells have both times."""
    speedups = [speedup for cell in cells if (speedup := cell.speedup(peers))]
    return (statistics.geometric_mean(speedups), len(speedups)) if speedups else None


def scaling_steps(cells: Iterable[Cell]) -> list[Step]:
    ours = {cell.case: record for cell in cells if (record := cell.fastest(SAMP))}
    steps = []
    for case, small in ours.items():
        larger = {
            "rows": dataclasses.replace(case, rows=case.rows * SCALING_STEP),
            "columns": dataclasses.replace(case, cols=case.cols * SCALING_STEP),
        }
        for dimension, large in larger.items():
            if large != case and large in ours:
                steps.append(Step(dimension, small, ours[large]))
    return steps
