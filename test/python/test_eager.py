"""With SAMP_EAGER=1 a traced function runs as plain PyTorch."""

import numpy as np
import pytest

import samp

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close


@pytest.fixture
def eager(monkeypatch):
    def decorate(function):
        with monkeypatch.context() as patch:
            patch.setenv("SAMP_EAGER", "1")
            return samp.jit(function)

    return decorate


def step(x, seed, floor, *, k):
    y = samp.where(samp.arange(x.shape[-1]) > 0, samp.maximum(x, floor), samp.exp(floor))
    y = samp.cat([y, samp.tanh(x)], -1)[:, ::2]
    return samp.sample(y, seed, 0).tokens, (samp.topk(y, k).values, None)


def test_it_gives_what_the_kernel_gives(device, eager):
    given = torch.randn(3, 8, device=device), torch.arange(3, device=device), -0.5
    expected = samp.jit(step)(*given, k=2)
    assert_close(eager(step)(*given, k=2), expected)
    out = torch.empty_like(expected[0]), torch.empty_like(expected[1][0])
    results = eager(step)(*given, k=2, out=out)
    assert results[0] is out[0]
    assert_close(results, expected)
    with pytest.raises(TypeError, match=r"only inside a function under samp\.jit"):
        samp.exp(given[0])


def test_each_call_runs_on_data(eager, capsys):
    @eager
    def printing(x):
        print(x.sum().item())
        return samp.logsumexp(x)

    x = torch.ones(1, 4, requires_grad=True)
    printing(x).backward()
    assert_close(x.grad, torch.full_like(x, 0.25))
    result = printing(np.zeros((1, 4), np.float32))
    assert isinstance(result, np.ndarray)
    assert capsys.readouterr().out == "4.0\n0.0\n"


def test_a_bad_setting(monkeypatch):
    monkeypatch.setenv("SAMP_EAGER", "yes")
    with pytest.raises(ValueError, match="SAMP_EAGER: expected 1 or 0"):
        samp.jit(step)
