"""The sweep that looks for settings which cost far more than their neighbours."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from comparison.cases import VOCABULARY, Case

BATCHES = (1, 32, 256)
KINDS = ("real", "flat")
BASELINE = "t=0.7 top_k=20 top_p=0.8"
TOP_K = (1, 5, 20, 50, 64, 65, 128, 256, 512, 1024, 2048, 4096, 16384, 65536, VOCABULARY - 1)
TEMPERATURES = (0.3, 0.7, 1, 1.3, 1.6, 2)
# In each, {} stands for the value that is swept.
SETTINGS: dict[str, tuple[float, ...]] = {
    "t=1 top_k={}": (*TOP_K, VOCABULARY),
    "t=1 top_k={} top_p=0.95": (*TOP_K, VOCABULARY),
    "t=1 top_p={}": (0.5, 0.8, 0.9, 0.95, 0.99, 0.999),
    "t=1 min_p={}": (0.0001, 0.001, 0.02, 0.1, 0.5),
    "t={}": TEMPERATURES,
    "t={} top_k=50": TEMPERATURES,
    "t={} top_p=0.95": TEMPERATURES,
    "t={} min_p=0.02": TEMPERATURES,
}
ROWS = (1, 2, 4, 8, 16, 26, 27, 32, 33, 48, 66, 67, 96, 132, 133, 192, 256, 264, 265, 512, 1024)
SETTINGS_BY_ROWS = (BASELINE, "greedy", "t=1", "t=1 top_p=0.95", "t=1 top_k=100 top_p=0.95")
LENGTHS = (1, 32, 512, 2048, 2049, *(2**power for power in range(12, 21)))
INDEXERS: tuple[tuple[str, int, str, tuple[int, ...]], ...] = (
    ("f32", max(LENGTHS), "k=2048 length={}", LENGTHS),
    ("bf16", 2**17, "k=512 smoothing={}", (1, 4, 16, 64)),
)
TRUNCATIONS = ("top_k=20 top_p=0.8", "top_p=0.95", "top_k=1024", "min_p=0.02")
WORST = 8


@dataclass(frozen=True, eq=False)
class Curve:
    """`panel` names what varies along the curve, and `label` what tells it from its neighbours."""

    panel: str
    label: str
    points: Mapping[float, Case]
    # Drawn as a multiple of the baseline's time, or else in microseconds.
    is_ratio: bool = False


def _case(op: str, rows: int, variant: str) -> Case:
    return Case("cliffs", op, rows, VOCABULARY, "bf16", variant)


def baseline(case: Case) -> Case:
    """A common setting, on as many rows of the same logits."""
    return _case("sample", case.rows, f"{'real' if case.is_real else 'flat'} {BASELINE}")


def curves() -> Iterator[Curve]:
    for settings, values in SETTINGS.items():
        for kind in KINDS:
            for rows in BATCHES:
                points = {x: _case("sample", rows, f"{kind} {settings.format(x)}") for x in values}
                yield Curve(settings.format("x"), f"{rows} {kind}", points, is_ratio=True)
    for settings in SETTINGS_BY_ROWS:
        points = {rows: _case("sample", rows, f"real {settings}") for rows in ROWS}
        yield Curve("x real rows", settings, points)
    for dtype, cols, settings, values in INDEXERS:
        for rows in BATCHES:
            points = {
                x: Case("cliffs", "indexer", rows, cols, dtype, settings.format(x)) for x in values
            }
            yield Curve(f"indexer {dtype} {settings.format('x')}", f"{rows} rows", points)


def lone_cases() -> list[Case]:
    """These lie on no curve, and are timed beside their floor."""
    return [
        *(_case("truncate", n, f"real t=1 {each}") for each in TRUNCATIONS for n in BATCHES),
        Case("cliffs", "topk", 4096, 8192, "f32", "k=2048 unsorted"),
        Case("cliffs", "topk", 133, 50257, "f16", "k=1000"),
    ]


def all_cases() -> list[Case]:
    swept = [case for curve in curves() for case in curve.points.values()]
    return list(dict.fromkeys([*with_baselines(swept), *lone_cases()]))


def with_baselines(chosen: Iterable[Case]) -> list[Case]:
    """Adds what the ratios of these cases need."""
    chosen = list(chosen)
    needed = [baseline(each) for each in chosen if (each.suite, each.op) == ("cliffs", "sample")]
    return list(dict.fromkeys(needed + chosen))


def ratios(times: Mapping[Case, float]) -> dict[Case, float]:
    return {
        case: time / times[baseline(case)]
        for case, time in times.items()
        if case.op == "sample" and baseline(case) in times
    }


def panels(times: Mapping[Case, float]) -> dict[str, dict[Curve, dict[float, float]]]:
    """The height of each point that has one, by panel and curve."""
    relative = ratios(times)
    found: dict[str, dict[Curve, dict[float, float]]] = {}
    for curve in curves():
        source = relative if curve.is_ratio else times
        if heights := {x: source[case] for x, case in curve.points.items() if case in source}:
            found.setdefault(curve.panel, {})[curve] = heights
    return found


def grid(times: Mapping[Case, float]) -> list[str]:
    """A block of text for each panel, with a line for each curve."""
    lines = []
    for panel, drawn in panels(times).items():
        first = next(iter(drawn))
        table = [[f"{panel}, {'ratio' if first.is_ratio else 'us'}", *map(str, first.points)]]
        for curve, heights in drawn.items():
            cells = [f"{heights[x]:.1f}" if x in heights else "-" for x in curve.points]
            table.append([f"  {curve.label}", *cells])
        name_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        for name, *cells in table:
            lines.append(" ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]))
    return lines


def worst(times: Mapping[Case, float]) -> list[str]:
    relative = ratios(times)
    lines = []
    for kind in KINDS:
        ranked = sorted((c for c in relative if kind in c.variant), key=lambda c: -relative[c])
        lines += [
            f"{relative[c]:.2f}x {c.name}: {times[c]:.1f} us against {times[baseline(c)]:.1f}"
            for c in ranked[:WORST]
        ]
    return lines
