"""The workloads of bench/engine_steps.py pass their own checks, and those notice wrong results."""

import pytest

torch = pytest.importorskip("torch")

import engine_steps  # noqa: E402
import engine_workloads  # noqa: E402


@pytest.fixture(scope="module")
def engine():
    torch.manual_seed(0)
    logits = (3 * torch.randn(8, 2500)).bfloat16()
    return engine_workloads.Engine(logits, slots=16, rotation_bytes=1)


def test_every_required_time_has_a_workload(engine):
    assert engine_steps.required_times().keys() <= engine_workloads.workloads(engine).keys()


@pytest.mark.parametrize("kind", ["by_tables", "by_lists", "with_logprobs", "router"])
def test_a_workload_is_checked(engine, kind):
    workload = getattr(engine, kind)(4)
    first, *rest = engine_steps.check(workload)
    with pytest.raises(AssertionError):
        workload.batches[0].check((first + 1, *rest))
