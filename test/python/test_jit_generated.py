"""Generated programs agree with eager PyTorch. generated.py runs many more as a script."""

import pytest

pytest.importorskip("torch")

import generated


@pytest.mark.parametrize("group", range(10))
def test_a_group_of_programs(device, group):
    counts, failures = generated.run_group(group, device)
    assert not failures, "\n".join(failures)
    assert counts["programs compared"] > generated.GROUP / 2
    assert counts["lines compared"] > counts["lines refused"]
