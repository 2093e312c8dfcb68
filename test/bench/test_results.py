import pytest
import results
from case import FLOOR, SAMP, TRITON, Figure


@pytest.fixture
def log(tmp_path):
    made = results.Log(tmp_path)
    made.add("targets", "a", SAMP, [Figure("", "us", 2)])
    made.add("targets", "a", FLOOR, [Figure("", "us", 1)])
    routes = [Figure("x", "us", 8), Figure("y", "us", 6), Figure("z", "us", 1, "wrong: ids")]
    made.add("targets", "a", TRITON, routes)
    made.add("targets", "b", SAMP, [Figure("", "us", 100), Figure("", "MB", 1)])
    return made


def test_the_files_are_whole_after_each_job(log, tmp_path):
    assert (tmp_path / results.TIMES).read_text().splitlines() == [
        "suite\tworkload\tus\tfloor_us",
        "targets\ta\t2.00\t1.00",
        "targets\tb\t100.00\t",
    ]
    assert results.read(tmp_path / results.FIGURES, results.FIGURE_COLUMNS) == log.lines


def test_a_peer_is_credited_with_its_fastest_right_route(log):
    _, first, _, summary = results.beside_peers(log.lines)
    assert first == "| a | 1.00 | 2.00 | 6.00 |"
    assert summary == (
        "Triton: 3.00 times samp's in geometric mean; wins 0 of 1; at its best 3.00, on a"
    )
    assert not results.has_failed(log.lines)


@pytest.mark.parametrize(
    ("workload", "then", "is_slower"),
    [("a", "1.80", False), ("a", "1.79", True), ("b", "97.1", False), ("b", "97.0", True)],
)
def test_a_line_is_slower_past_both_margins(log, workload, then, is_slower):
    earlier = [{"suite": "targets", "workload": name, "us": then} for name in (workload, "other")]
    found, tried = results.slower(log.lines, earlier)
    assert (len(found), tried) == (is_slower, 1)


def test_a_wrong_result_has_no_time_and_fails_the_run(log):
    log.add("targets", "c", SAMP, [Figure("", "us", 1, "wrong: ids")])
    earlier = [{"suite": "targets", "workload": "c", "us": "5"}]
    assert results.slower(log.lines, earlier) == (["c: no time, was 5.00"], 1)
    assert results.has_failed(log.lines)


def test_a_file_of_another_kind_is_refused(log, tmp_path):
    with pytest.raises(ValueError, match="no column 'us'"):
        results.read(tmp_path / results.FIGURES, results.TIME_COLUMNS)
