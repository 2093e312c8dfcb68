import dataclasses
import subprocess
import sys

import compare
import pytest
from comparison import cases, records, report, summary
from comparison.cases import Case
from comparison.records import EAGER, FLASHINFER, FLOOR, OK, PEERS, SAMP, TRITON, WRONG, Record


def timed(rows, peer, time_us, cols=1000, **others):
    record = Record(Case("grid", "topk", rows, cols, "f32", "k=5"), peer, "", "", OK, time_us)
    return dataclasses.replace(record, **others)


def write(path, results):
    records.start_file(path)
    for record in results:
        records.append(path, record)
    return path


def run_compare(*words):
    command = [sys.executable, compare.__file__, *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_grid_is_a_fixed_sample_that_reaches_every_value():
    grid = cases.grid_cases()
    assert grid == cases.grid_cases()
    assert len(set(grid)) == 120
    assert {case.rows for case in grid} == set(cases.GRID_ROWS)
    assert {case.cols for case in grid} == set(cases.GRID_COLS)
    assert {case.k for case in grid} == set(cases.GRID_K)
    assert {case.dtype for case in grid} == set(cases.GRID_DTYPES)


@pytest.mark.parametrize("parts", [1, 7, 200])
def test_parts_hold_each_case_once(parts):
    grid = cases.grid_cases()
    assert [case for i in range(parts) for case in cases.part_of(grid, i + 1, parts)] == grid


def test_a_variant_gives_the_settings():
    sample = Case("targets", "sample", 2, 10, "f32", "top_k=50 top_p=0.9")
    assert (sample.k, sample.top_k, sample.top_p, sample.input_bytes) == (0, 50, 0.9, 80)
    drafts = Case("targets", "reject_greedy", 2, 10, "bf16", "from logits, S=4")
    assert (drafts.tokens, drafts.input_bytes) == (8, 160)


def test_only_right_results_of_peers_compete():
    cells = summary.cells_of(
        [
            *(timed(1, SAMP, 10), timed(1, EAGER, 90), timed(1, TRITON, 80), timed(1, FLOOR, 1)),
            *(timed(2, SAMP, 10), timed(2, EAGER, 5), timed(2, TRITON, 1, status=WRONG)),
            timed(3, SAMP, 10),
        ]
    )
    assert summary.mean_speedup(cells, PEERS) == (pytest.approx(2), 2)
    assert summary.mean_speedup(cells, [FLASHINFER]) is None


@pytest.mark.parametrize(
    ("ours", "lost"),
    [
        (timed(1, SAMP, 102.9), False),
        (timed(1, SAMP, 103.1), True),
        (timed(1, SAMP, 1, status=WRONG), True),
    ],
)
def test_a_cell_is_lost_past_three_percent(ours, lost):
    cells = summary.cells_of([ours, timed(1, EAGER, 100)])
    assert any(line.startswith("Lost") for line in report.verdicts("grid", cells)) == lost


def test_scaling_pairs_tenfold_sizes():
    sizes = [(10, 100, 2), (100, 100, 23), (10, 1000, 21), (20, 100, 900), (10, 0, 1)]
    cells = summary.cells_of(timed(rows, SAMP, time, cols) for rows, cols, time in sizes)
    steps = {step.dimension: step.ratio for step in summary.scaling_steps(cells)}
    assert steps == {"rows": 11.5, "columns": 10.5}
    assert report.verdicts("scaling", cells)[-1].startswith("1 of 2 ")


def test_a_later_file_replaces_a_workload(tmp_path):
    first = [timed(1, SAMP, 9), timed(1, EAGER, 9), timed(2, SAMP, 0, status=WRONG, detail='a "b"')]
    second = [timed(1, SAMP, 2.5, peak_mib=0.25)]
    paths = write(tmp_path / "a.tsv", first), write(tmp_path / "b.tsv", second)
    assert records.read(paths) == [*second, first[2]]


def test_reports_are_redrawn_without_a_gpu(tmp_path):
    results = [timed(1, SAMP, 2), timed(1, FLASHINFER, 8, route="CUB", caveat="unsorted")]
    results += [timed(8, SAMP, 4), timed(8, TRITON, 0, status=WRONG, detail="values: 1 differ")]
    done = run_compare("--report", write(tmp_path / "in.tsv", results), "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    text = (tmp_path / "grid.md").read_text()
    assert "| 2.0 | - | 8.0\\* | FlashInfer CUB (unsorted) | 4.00 |" in text
    assert "| Triton | wrong | 1 | topk 8 1000 f32 k=5 | values: 1 differ |" in text
    if "no plots" not in done.stderr:
        assert {path.name for path in tmp_path.glob("*.png")} == {
            "grid-roofline.png",
            "grid-batch.png",
        }


def test_the_status_tells_whether_samp_was_right(tmp_path):
    path = write(tmp_path / "in.tsv", [timed(1, SAMP, 0, status=WRONG)])
    assert run_compare("--report", path, "--out", tmp_path).returncode == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--part", "3/2"], "expected I/N"),
        (["--jobs", "0"], "positive"),
        (["--match", "("], "unterminated"),
        (["--match", "nothing"], "no workload matches"),
        (["--report", __file__], "not a table of results"),
    ],
)
def test_bad_arguments_are_explained(tmp_path, words, message):
    done = run_compare(*words, "--out", tmp_path)
    assert done.returncode != 0
    assert message in done.stderr
    assert "Traceback" not in done.stderr
