import contextlib

import pytest
from comparison.cases import Case
from comparison.records import FAILED, OK, SAMP
from comparison.workers import WorkerError, Workers


def case(rows):
    return Case("targets", "topk", rows, 100, "f32", "k=1")


@pytest.fixture
def workers():
    with contextlib.closing(Workers("unreliable_routes", 2, timeout=3)) as started:
        yield started


def test_a_route_that_crashes_or_hangs_is_recorded_and_the_rest_still_run(workers):
    peers = ["first", "exits", "raises", "hangs", "last"]
    assert list(workers.warm_up([(case(1), peers)])) == [case(1)]
    results = list(workers.measure(case(1), peers))
    assert [each.peer for each in results] == peers
    assert [each.status for each in results] == [OK, FAILED, FAILED, FAILED, OK]
    assert [each.detail for each in results[1:4]] == [
        "the process ended with status 3",
        "RuntimeError: illegal address",
        "no answer in 3 s",
    ]


def test_workloads_are_spread_over_the_processes(workers):
    cases = [case(rows) for rows in range(1, 6)]
    assert set(workers.warm_up([(each, ["good"]) for each in cases])) == set(cases)
    assert len({record.detail for each in cases for record in workers.measure(each, ["good"])}) == 2


def test_a_workload_that_cannot_be_set_up_fails_once(workers):
    (record,) = workers.measure(case(0), ["good"])
    assert (record.peer, record.status) == (SAMP, FAILED)
    assert "no room" in record.detail
    assert [each.status for each in workers.measure(case(1), ["good"])] == [OK]


def test_a_process_that_cannot_start_says_why():
    with (
        contextlib.closing(Workers("no_such_module", 1, timeout=3)) as broken,
        pytest.raises(WorkerError, match="no_such_module"),
    ):
        list(broken.warm_up([(case(1), [])]))
