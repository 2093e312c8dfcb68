"""Times the workloads of targets.tsv through `sampc bench`, beside the read floor."""

import argparse
import csv
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import sampc_bench

COLUMNS = ["workload", "time_us", "floor_us", "first_launch_ms", "schedule"]
# What a word of the variant adds to the command line. Words with a value are handled in place.
VARIANT_WORDS = {
    "unsorted": ["--sorted=false"],
    "peaked": ["--data", "peaked"],
    "draft_probs": ["draft_probs=f32"],
}
# The settings that are operands. Any other is an attribute.
PARAMETERS = {"top_k", "top_p", "min_p"}


@dataclass(frozen=True)
class Workload:
    op: str
    rows: str
    cols: str
    dtype: str
    variant: str

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.op, self.rows, self.cols, self.dtype, self.variant]))

    @property
    def settings(self) -> dict[str, str]:
        return dict(re.findall(r"(\w+)=(\S+)", self.variant))

    def words(self) -> list[str]:
        words = [self.op, "--rows", self.rows, "--dtype", self.dtype]
        if self.cols:
            words += ["--cols", self.cols]
        if self.op in ("sample", "reject_random"):
            words += ["temperature=0.8", "seed=i64", "position=i64"]
        for name, value in self.settings.items():
            if name in PARAMETERS:
                words += [f"{name}={value}"]
            elif name != "S":
                words += [f"--{name}", value]
            elif self.op == "expand":
                words += ["--num-tokens", str(int(self.rows) * int(value))]
            else:
                words += ["--max-draft", value]
        for word in self.variant.split():
            words += VARIANT_WORDS.get(word, [])
        return words


# compare.py has no routes for these, so they are not in targets.tsv.
UNCOMPARED_WORKLOADS = [
    Workload("reject_random", "64", "128256", "f32", variant)
    for variant in ("S=4", "S=4 draft_probs")
]


def read_workloads() -> list[Workload]:
    with Path(__file__).with_name("targets.tsv").open(newline="") as file:
        return [Workload(**line) for line in csv.DictReader(file, delimiter="\t")]


def matching(workloads: list[Workload], patterns: list[re.Pattern[str]]) -> list[Workload]:
    """Without patterns, all of them."""
    found = [
        workload
        for workload in workloads
        if not patterns or any(each.search(workload.name) for each in patterns)
    ]
    if not found:
        sys.exit("no workload matches")
    return found


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "patterns",
        nargs="*",
        type=re.compile,
        metavar="REGEX",
        help="run only workloads that match one, by names such as 'topk 64 128256 bf16 k=8'",
    )
    sampc_bench.add_common_flags(parser)
    parser.add_argument("--device", default="cuda", help="as for sampc bench (default: cuda)")
    parser.add_argument("--data", help="as for sampc bench")
    parser.add_argument("--schedule", action="append", default=[], help="as for sampc bench")
    arguments = parser.parse_args()
    if not arguments.sampc.is_file():
        parser.error(f"{arguments.sampc} does not exist")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    workloads = matching(read_workloads() + UNCOMPARED_WORKLOADS, arguments.patterns)
    flags = ["--device", arguments.device, *(f"--schedule={text}" for text in arguments.schedule)]
    if arguments.data:
        flags += ["--data", arguments.data]

    table = sampc_bench.Table(COLUMNS, tsv=arguments.tsv)
    devices = set()
    failed = False
    for workload in workloads:
        if not sampc_bench.has_op(arguments.sampc, workload.op):
            table.note(workload.name, "sampc has no such op")
            continue
        try:
            measurements = sampc_bench.measure(arguments.sampc, workload.words() + flags)
        except sampc_bench.BenchError as error:
            table.note(workload.name, str(error))
            failed = True
            continue
        for each in measurements:
            devices.add(each.device)
            table.add(
                workload.name,
                each.time_us,
                each.floor_us,
                f"{each.first_launch_ms:.0f}",
                each.schedule,
            )
    for device in devices:
        print(f"measured on: {device}", file=sys.stderr)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
