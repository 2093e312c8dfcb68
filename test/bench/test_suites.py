"""The cases that are more than one op pass their own checks, and those notice wrong results."""

import functools

import pytest

torch = pytest.importorskip("torch")

import head  # noqa: E402
import host  # noqa: E402
import hunt  # noqa: E402
import programs  # noqa: E402
import shards  # noqa: E402
import steps  # noqa: E402
import traced  # noqa: E402
import training  # noqa: E402
from case import SAMP  # noqa: E402
from suites import SUITES  # noqa: E402

pytestmark = pytest.mark.usefixtures("on_the_host")

WORKS = {
    "tables": lambda: steps.tables_work(4, 1, SAMP),
    "lists": lambda: steps.lists_work(4, 1, SAMP),
    "logprobs": lambda: steps.plain_work(4, steps.with_logprobs, SAMP),
    "a draw": lambda: traced.work(programs.top_n_sigma, 1, 16, False, SAMP),
    "a backward": lambda: traced.work(programs.reverse_kl, 2, 4, True, SAMP),
    "a sampler": lambda: hunt.work(functools.partial(hunt.sampler, "top_n_sigma"), 16, SAMP),
    "views": lambda: hunt.work(functools.partial(hunt.with_views, 9), 2, SAMP),
    "training": lambda: training.work(True, True, True, SAMP),
    "head": lambda: head.work(head.for_each_row, 6, 8, True, SAMP),
    "shards": lambda: shards.work(SAMP),
}


@pytest.mark.parametrize("name", WORKS)
def test_a_case_is_checked(monkeypatch, name):
    monkeypatch.setattr(steps, "SLOTS", 16)
    monkeypatch.setattr(training, "ROWS", 16)
    monkeypatch.setattr(shards, "ROWS", 4)
    monkeypatch.setattr(shards, "SHARDS", 2)
    work = WORKS[name]()
    [call] = work.routes.values()
    work.check(call)

    def spoiled(given):
        first, *rest = call(given)
        return [(first + 1) % 2048, *rest]

    with pytest.raises(AssertionError):
        work.check(spoiled)


def test_a_host_call_writes_what_it_would_allocate():
    work = host.call_work("topk", SAMP)
    [x] = work.inputs
    written, allocated = work.routes[""](x)
    assert written[0].equal(x.topk(8).values)
    assert allocated[0].equal(written[0])


def test_a_name_stands_once_in_its_suite():
    for cases in SUITES.values():
        assert len({case.name for case in cases}) == len(cases) > 0
