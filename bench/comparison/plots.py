"""Draws one suite's results. Each peer appears with its fastest route."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from comparison import cliffs, records
from comparison.cases import Case
from comparison.summary import Cell, samp_times

# The markers tell the series apart without colour.
STYLES = {
    records.FLOOR: {"color": "#777777", "marker": "_"},
    records.EAGER: {"color": "#e69f00", "marker": "v"},
    records.COMPILED: {"color": "#cc79a7", "marker": "^"},
    records.TRITON: {"color": "#009e73", "marker": "s"},
    records.FLASHINFER: {"color": "#d55e00", "marker": "D"},
    records.SGLANG: {"color": "#56b4e9", "marker": "P"},
    records.VLLM: {"color": "#000000", "marker": "x"},
    records.SAMP: {"color": "#0072b2", "marker": "o"},
}
PANEL_COLUMNS = 4
MAX_PANELS = 16


def roofline(cells: Sequence[Cell], title: str) -> Figure | None:
    """These ops do little arithmetic, so the roof is the read floor's bandwidth at each size."""
    cells = sorted((c for c in cells if c.case.cols), key=lambda cell: cell.case.input_bytes)
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    for peer, style in STYLES.items():
        if found := [record for cell in cells if (record := cell.fastest(peer))]:
            sizes = [record.case.input_bytes / 1e6 for record in found]
            rates = [record.gb_per_s for record in found]
            line = "-" if peer == records.FLOOR else "none"
            axes.loglog(sizes, rates, linestyle=line, markersize=5, alpha=0.8, label=peer, **style)
    if not axes.lines:
        return None
    axes.set(xlabel="logits (MB)", ylabel="logits read per second (GB/s)", title=title)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure


def time_against_batch(cells: Sequence[Cell], title: str) -> Figure | None:
    families: dict[Case, list[Cell]] = {}
    for cell in sorted(cells, key=lambda cell: cell.case.rows):
        if cell.fastest(*STYLES):
            families.setdefault(dataclasses.replace(cell.case, rows=0), []).append(cell)
    longest = sorted(families.items(), key=lambda item: (-len(item[1]), item[0].name))
    panels = [(case, family) for case, family in longest[:MAX_PANELS] if len(family) > 1]
    if not panels:
        return None

    columns = min(PANEL_COLUMNS, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(max(8, 3.6 * columns), 2.9 * rows + 0.8), layout="constrained")
    legend = {}
    for i, (case, family) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, i + 1)
        for peer, style in STYLES.items():
            if found := [record for cell in family if (record := cell.fastest(peer))]:
                batches = [record.case.rows for record in found]
                times = [record.time_us for record in found]
                (legend[peer],) = axes.loglog(batches, times, markersize=4, **style)
        axes.set_title(case.name, fontsize=9)
        axes.set(xlabel="requests" if case.max_draft else "rows", ylabel="time (us)")
        axes.grid(alpha=0.3)
    figure.suptitle(title)
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=len(legend))
    return figure


def sweep(cells: Sequence[Cell], title: str) -> Figure | None:
    panels = cliffs.panels(samp_times(cells))
    if not panels:
        return None
    columns = min(PANEL_COLUMNS, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(max(8, 4 * columns), 3.2 * rows + 0.5), layout="constrained")
    for i, (panel, curves) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, i + 1)
        first = next(iter(curves))
        # Values are evenly spaced, since they crowd where a cliff is likely.
        places = {x: place for place, x in enumerate(first.points)}
        for (curve, heights), marker in zip(curves.items(), itertools.cycle("osv^Dx")):
            line = "--" if "flat" in curve.label else "-"
            points = [places[x] for x in heights], list(heights.values())
            axes.plot(*points, line, marker=marker, markersize=3, label=curve.label)
        axes.set_xticks(range(len(places)), list(map(str, places)), rotation=90, fontsize=7)
        axes.set_title(panel, fontsize=9)
        if first.is_ratio:
            axes.set(ylabel="ratio to the baseline", ylim=(0, None))
        else:
            axes.set(ylabel="time (us)", yscale="log")
        axes.grid(alpha=0.3)
        axes.legend(fontsize=6, ncols=2 if first.is_ratio else 1)
    figure.suptitle(f"{title}\nThe baseline is {cliffs.BASELINE} on the same rows")
    return figure


def draw(suite: str, cells: Sequence[Cell], folder: Path) -> None:
    cards = {each.setup.split(",")[0] for cell in cells for each in cell.results if each.setup}
    title = f"Suite {suite} on {' and '.join(sorted(cards))}"
    plots = (
        {"": sweep} if suite == "cliffs" else {"-roofline": roofline, "-batch": time_against_batch}
    )
    for suffix, plot in plots.items():
        path = folder / f"{suite}{suffix}.png"
        path.unlink(missing_ok=True)
        if figure := plot(cells, title):
            figure.savefig(path, dpi=110)
