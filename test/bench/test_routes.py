"""Runs the routes on the host, and shows that the checks refuse wrong results."""

import importlib

import pytest

torch = pytest.importorskip("torch")

from comparison import checks, torch_routes  # noqa: E402
from comparison.cases import Case  # noqa: E402
from comparison.pool import Pool  # noqa: E402
from comparison.problem import UNSORTED, Problem, Route  # noqa: E402
from comparison.records import COMPILED  # noqa: E402

TOPK = Case("targets", "topk", 2, 1103, "f16", "k=5")
COUNT = Case("targets", "count_ge", 3, 5003, "f32", "")
LOGPROBS = Case("targets", "gather_logprobs", 2, 5003, "f32", "k=4")
REJECT = Case("targets", "reject_greedy", 40, 0, "i32", "S=3")
EXPAND = Case("targets", "expand", 70, 0, "f32", "S=2")
FILTERED = Case("targets", "sample", 32, 1100, "f32", "top_k=50 top_p=0.9")
UNFILTERED = Case("targets", "sample", 32, 4200, "f32", "no filter")
CASES = [
    *(TOPK, COUNT, LOGPROBS, REJECT, EXPAND, UNFILTERED),
    Case("targets", "sample", 32, 300, "f32", "top_k=5 top_p=0.9"),
    Case("targets", "topk", 70, 16, "f32", "k=2"),
    Case("targets", "topk", 2, 3000, "f32", "k=100 unsorted"),
    Case("gpt2", "topk", 3, 50257, "f16", "k=1"),
    Case("targets", "reject_greedy", 2, 2000, "f16", "from logits, S=4"),
    Case("targets", "sample", 32, 500, "f32", "top_p=0.9 peaked"),
]


@pytest.fixture(autouse=True)
def _repeatable(monkeypatch, tmp_path):
    torch.manual_seed(0)
    monkeypatch.setenv("SAMP_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
@pytest.mark.parametrize("library", ["samp", "torch", "triton"])
def test_routes_pass_their_check(monkeypatch, library, case):
    pytest.importorskip(library)
    monkeypatch.setattr(checks, "DRAWS", 32)
    problem = Problem(case, "cpu", rotate=False)
    check = checks.check_for(problem)
    for route in importlib.import_module(f"comparison.{library}_routes").routes(problem):
        if route.peer != COMPILED:
            check(route)


@pytest.mark.parametrize(
    ("case", "spoil"),
    [
        (Case("sampler", "sample", 3, 900, "bf16", "flat greedy"), torch.zeros_like),
        (
            Case("sampler", "sample", 16, 900, "bf16", "flat t=1.5 min_p=0.02 logprobs=5"),
            lambda results: [*results[:3], results[3] + 1],
        ),
        (Case("sampler", "log_softmax", 3, 900, "bf16", "flat"), lambda y: y + 0.01),
        (Case("cliffs", "truncate", 3, 900, "bf16", "flat t=1 top_p=0.95"), torch.nan_to_num),
        (Case("indexer", "indexer", 3, 2048, "f32", "k=64 length=500"), lambda ids: ids + 1),
        (Case("indexer", "indexer", 3, 2048, "f32", "k=64 length=32"), torch.abs),
        (Case("router", "router", 5, 256, "bf16", ""), lambda both: (both[0] * 1.01, both[1])),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_an_engines_workload_is_checked(monkeypatch, case, spoil):
    monkeypatch.setattr(checks, "DRAWS", 32)
    monkeypatch.setattr("graph_timing.ROTATION_BYTES", 1024)
    samp_routes = pytest.importorskip("comparison.samp_routes")
    problem = Problem(case, "cpu", rotate=False, pool=Pool("cpu", None))
    check, [ours] = checks.check_for(problem), samp_routes.routes(problem)
    check(ours)
    with pytest.raises(checks.WrongResultError):
        check(Route("", "", lambda x: spoil(ours.call(x))))


def changed(index, change):
    return lambda results: [change(x) if i == index else x for i, x in enumerate(results)]


@pytest.mark.parametrize(
    ("case", "spoil", "complaint"),
    [
        (TOPK, changed(0, lambda values: values + 1), "^values"),
        (TOPK, changed(1, lambda ids: ids[:, [0, 0, 2, 3, 4]]), "repeated"),
        (TOPK, changed(1, lambda ids: ids - 1103), "out of range"),
        (TOPK, changed(1, lambda ids: ids[:, :4]), "shape"),
        (TOPK, lambda results: [each.flip(1) for each in results], "chosen values"),
        (COUNT, lambda counts: counts - 1, "counts"),
        (LOGPROBS, changed(0, lambda ids: ids.roll(1, 1)), "given tokens"),
        (LOGPROBS, changed(1, lambda logprobs: logprobs + 0.01), "logprobs"),
        (LOGPROBS, changed(1, lambda logprobs: logprobs * torch.nan), "logprobs"),
        (LOGPROBS, changed(2, lambda ranks: ranks + 1), "ranks"),
        (REJECT, lambda tokens: tokens.clamp(min=0), "tokens"),
        (EXPAND, lambda y: y.roll(1), "differ"),
    ],
)
def test_a_spoiled_result_is_refused(case, spoil, complaint):
    problem = Problem(case, "cpu", rotate=False)
    right = torch_routes.routes(problem)[0]
    with pytest.raises(checks.WrongResultError, match=complaint):
        checks.check_for(problem)(Route("", "", lambda x: spoil(right.call(x))))


def test_a_route_that_admits_it_may_leave_the_top_unsorted():
    problem = Problem(TOPK, "cpu", rotate=False)
    route = Route("", "", lambda x: [each.flip(1) for each in x.topk(TOPK.k)], UNSORTED)
    checks.check_for(problem)(route)


@pytest.mark.parametrize(
    ("case", "sampler", "complaint"),
    [
        (FILTERED, lambda x: torch_routes.sample(x, 50, 1), "outside the filters"),
        (FILTERED, lambda x: x.argmax(-1), "distribution"),
        (UNFILTERED, lambda x: torch_routes.sample(x * 0.8, 0, 1), "distribution"),
    ],
    ids=["no top-p", "greedy", "no temperature"],
)
def test_a_wrong_sampler_is_refused(case, sampler, complaint):
    with pytest.raises(checks.WrongResultError, match=complaint):
        checks.check_for(Problem(case, "cpu", rotate=False))(Route("", "", sampler))


def test_rotating_copies_are_aligned_and_accept_every_draft():
    case = Case("targets", "reject_greedy", 1, 1001, "bf16", "from logits, S=4")
    problem = Problem(case, "cpu", rotate=True)
    assert len({x.data_ptr() for x in problem.inputs}) == len(problem.inputs) > 1
    assert all(x.data_ptr() % 16 == 0 for x in problem.inputs)
    assert all(torch.equal(x.argmax(-1).int(), problem.draft) for x in problem.inputs)
