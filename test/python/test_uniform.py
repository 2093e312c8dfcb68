"""`samp.uniform`."""

import pytest

import samp

torch = pytest.importorskip("torch")

from trials import assert_like_reference, rows_on, summary, width_on  # noqa: E402

from samp._check.reference.race import Numbers  # noqa: E402


def counters(rows, device="cpu"):
    return torch.randint(-(2**62), 2**62, (2, rows)).to(device)


def test_the_reference_gives_all_four_published_words():
    """The known answer of Random123 for the digits of pi."""
    seed, position = torch.tensor([0x299F31D0A4093822]), torch.tensor([0x0370734413198A2E])
    words = Numbers(seed, position, 0x85A308D3).blocks(torch.tensor([0x243F6A88]))
    assert [int(each) for each in words] == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@pytest.mark.parametrize("cols", [None, 0, 1, 7, 5001])
def test_a_row_keeps_its_numbers_in_any_batch_and_width(device, cols):
    seed, position = counters(5, device)
    numbers = samp.uniform(seed, position, cols=cols)
    assert numbers.shape == ((5,) if cols is None else (5, cols))
    assert torch.equal(samp.uniform(int(seed[3]), position[3:4], cols=cols), numbers[3:4])
    if cols:
        assert torch.equal(samp.uniform(seed, position, cols=5001)[:, :cols], numbers)


def test_the_counters_are_the_documented_ones(device):
    def drawn(x, seed, position):
        each = samp.uniform(seed, position, cols=x.shape[-1])
        return samp.uniform(seed, position), each, samp.argmax(each + x), each[:, 3:9]

    x = torch.zeros(2, width_on(device), dtype=torch.bfloat16)
    seed, position = counters(2)
    assert_like_reference(samp.jit(drawn), [x, seed, position.int()], device)


def test_the_numbers_are_uniform_and_independent(device):
    rows = 4000
    position = torch.arange(rows, device=device)
    coins = torch.zeros(rows, 2, device=device)
    tokens = samp.sample(coins, 7, position).tokens
    columns = [samp.uniform(7, position), *samp.uniform(7, position, cols=7).unbind(1)]
    for each in columns:
        assert (each.sort().values.cpu() - torch.arange(rows) / rows).abs().max() < 2.2 / rows**0.5
    correlations = torch.stack([*columns, tokens.float()]).corrcoef().cpu()
    assert (correlations - torch.eye(9)).abs().max() < 4.5 / rows**0.5


def test_gumbel_top_k_takes_one_read(device):
    @samp.jit
    def without_replacement(x, seed, position):
        noise = -(-samp.uniform(seed, position, cols=x.shape[-1]).log()).log()
        return (x + noise).topk(4).indices

    x = torch.full((rows_on(device), width_on(device)), -torch.inf)
    x[:, [5, 77, 4100, 8000]] = torch.randn(4)
    arguments = x.to(device), *counters(len(x), device)
    assert (
        without_replacement(*arguments).sort().values.cpu() == x[0].isfinite().nonzero().T
    ).all()
    assert summary(without_replacement, *arguments) == "1 launch, 1 read of x"
