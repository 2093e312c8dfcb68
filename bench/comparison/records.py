"""One result for each workload and route, and the TSV file that holds them."""

import csv
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from comparison.cases import Case

FLOOR = "floor"
SAMP = "samp"
EAGER = "eager"
COMPILED = "torch.compile"
TRITON = "Triton"
FLASHINFER = "FlashInfer"
SGLANG = "SGLang"
VLLM = "vLLM"
LIBRARIES = (EAGER, COMPILED, TRITON, FLASHINFER)
ENGINES = (SGLANG, VLLM)
PEERS = (*LIBRARIES, *ENGINES)

OK = "ok"
WRONG = "wrong"
FAILED = "failed"
MISSING = "missing"

COLUMNS = [
    *(field.name for field in fields(Case)),
    *("peer", "route", "caveat", "status", "time_us", "gb_per_s", "peak_mib", "detail", "setup"),
]


@dataclass(frozen=True)
class Record:
    case: Case
    peer: str
    route: str
    # How the route does less than samp.
    caveat: str = ""
    status: str = FAILED
    time_us: float = 0
    peak_mib: float = 0
    detail: str = ""
    # The card, and the versions of the packages.
    setup: str = ""

    @property
    def gb_per_s(self) -> float:
        return self.case.input_bytes / self.time_us / 1000

    @property
    def label(self) -> str:
        name = " ".join(filter(None, [self.peer, self.route]))
        return f"{name} ({self.caveat})" if self.caveat else name


def start_file(path: Path) -> None:
    path.write_text("\t".join(COLUMNS) + "\n", encoding="utf-8")


def append(path: Path, record: Record) -> None:
    line = asdict(record.case) | asdict(record) | {"time_us": "", "peak_mib": ""}
    line["detail"] = " ".join(record.detail.split())
    if record.status == OK:
        line["time_us"] = f"{record.time_us:.3f}"
        line["gb_per_s"] = f"{record.gb_per_s:.1f}"
        line["peak_mib"] = f"{record.peak_mib:.3f}"
    with path.open("a", encoding="utf-8", newline="") as file:
        csv.DictWriter(
            file, COLUMNS, delimiter="\t", lineterminator="\n", extrasaction="ignore"
        ).writerow(line)


def read(paths: Iterable[Path]) -> list[Record]:
    """Where files hold the same workload, the last one replaces the others' results for it."""
    by_case: dict[Case, list[Record]] = {}
    for path in paths:
        with path.open(encoding="utf-8", newline="") as file:
            lines = csv.DictReader(file, delimiter="\t")
            if lines.fieldnames != COLUMNS:
                raise ValueError(f"{path} is not a table of results")
            by_case |= group_by_case(map(_parse, lines))
    return [record for group in by_case.values() for record in group]


def group_by_case(records: Iterable[Record]) -> dict[Case, list[Record]]:
    groups: dict[Case, list[Record]] = {}
    for record in records:
        groups.setdefault(record.case, []).append(record)
    return groups


def _parse(line: dict[str, str]) -> Record:
    if None in line.values():
        raise ValueError("a line of results is cut short")
    rows, cols = int(line["rows"]), int(line["cols"])
    return Record(
        Case(line["suite"], line["op"], rows, cols, line["dtype"], line["variant"]),
        line["peer"],
        line["route"],
        line["caveat"],
        line["status"],
        float(line["time_us"] or 0),
        float(line["peak_mib"] or 0),
        line["detail"],
        line["setup"],
    )
