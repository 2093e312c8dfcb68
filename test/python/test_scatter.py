"""`scatter` and `scatter_reduce`, with lists of any length."""

from math import inf, nan

import pytest

import samp

torch = pytest.importorskip("torch")

from trials import assert_like_eager, assert_like_reference, summary, width_on  # noqa: E402


def drawn(dtype, *shape):
    if dtype == torch.int64:
        return torch.randint(-2, 2, shape) * 2**32 + torch.randint(2**32, shape)
    return torch.randn(shape) > 0 if dtype == torch.bool else (9 * torch.randn(shape)).to(dtype)


# Lists that are compared with each column, that are a table, and that go through memory. On the
# host, PyTorch too lets the last of equal ids win.
@pytest.mark.parametrize(
    ("cols", "count", "dtype"),
    [
        (30, 9, torch.float16),
        (30, 9, torch.int64),
        (5000, 300, torch.bfloat16),
        (5000, 300, torch.bool),
        (700, 4096, torch.int64),
        (3000, 5000, torch.float32),
    ],
)
def test_values_replace_and_raise(device, cols, count, dtype):
    def edited(x, ids, values):
        return x.scatter(-1, ids, values), x.scatter_reduce(-1, ids, values, "amax")

    ids = torch.randint(cols, (3, count))
    ids[1] //= 16
    x, values = drawn(dtype, 3, cols), drawn(dtype, 3, count)
    if dtype.is_floating_point:
        values[2, :3], x[2, ids[2, 3]] = torch.tensor([nan, inf, -inf]), nan
    traced = samp.jit(edited)
    results = traced(x.to(device), ids.to(device), values.to(device))
    torch.testing.assert_close(
        results, edited(x, ids, values), rtol=0, atol=0, equal_nan=True, check_device=False
    )
    ids[0, ::3], ids[0, 1], ids[0, 2] = -1, cols, 2**32
    if device == "cuda" or dtype in (torch.float16, torch.float32):
        assert_like_reference(traced, [x, ids, values], device)


def test_tables_without_room_are_still_exact(device):
    def edited(x, ids, values):
        lowered = x.scatter_reduce(-1, ids.flip(-1), values, "amin")
        return lowered.scatter(-1, ids // 2, values).scatter_reduce(-1, ids, -values, "amax")

    ids = torch.randperm(6000)[None, :4096]
    arguments = torch.randn(1, 6000), ids, torch.randn(1, 4096)
    traced = assert_like_eager(edited, arguments, device)
    assert summary(traced, *arguments).startswith("1 launch,")


def test_a_few_values_keep_one_read():
    def best(x, ids, values):
        return x.scatter(1, ids, values).argmax(-1)

    arguments = torch.empty(1, 32000), torch.zeros(1, 99, dtype=torch.int64), torch.empty(1, 99)
    assert summary(samp.jit(best), *arguments).startswith("1 launch, 1 read of x")


def test_gradients_with_equal_ids_and_ties(device):
    def edited(x, ids, values):
        kinds = [("amax", True), ("amin", True), ("sum", False)]
        reduced = [x.scatter_reduce(1, ids, values, kind, include_self=own) for kind, own in kinds]
        return *reduced, x.scatter(1, ids, values), x.scatter(1, ids, x.gather(1, ids).exp())

    x, values = torch.randint(3, (4, 8)).float(), torch.randint(3, (4, 7)).float()
    assert_like_eager(edited, [x, torch.randint(8, (4, 7)), values], device, True)


def test_groups_and_spare_values(device):
    def edited(x, ids, values):
        x, ids, values = (each.view(each.shape[0], 3, -1) for each in (x, ids, values))
        lowest = x.scatter_reduce(2, ids, values, "amin", include_self=False)
        return lowest.flatten(1), x.scatter(1, ids % 3, values[:, :, :4] * 2)[..., 0]

    arguments = torch.randn(2, 12), torch.randint(4, (2, 12)), torch.randn(2, 15)
    assert_like_eager(edited, arguments, device)


def penalized(history, scores, penalty):
    seen = scores.gather(1, history)
    return scores.scatter(1, history, torch.where(seen < 0, seen * penalty, seen / penalty))


def penalized_beside_a_spare_column(history, scores, penalty):
    cols = scores.shape[-1]
    padded = torch.cat([scores, torch.zeros_like(scores[:, :1])], 1)
    return penalized(history.clamp(max=cols), padded, penalty)[..., :cols]


@pytest.mark.parametrize(
    ("function", "beyond"), [(penalized, 0), (penalized_beside_a_spare_column, 9)]
)
def test_a_penalty_has_one_kernel_for_histories_of_every_length(device, function, beyond):
    traced, scores = samp.jit(function), torch.randn(2, width_on(device))
    programs = set()
    for length in 2, 300, 5000:
        history = torch.randint(scores.shape[1] + beyond, (2, length))
        got = traced(history.to(device), scores.to(device), 1.25)
        assert torch.equal(got.cpu(), function(history, scores, 1.25))
        programs.add(traced.mlir(history, scores, 1.25))
    assert len(programs) == 1
    assert summary(traced, history, scores, 1.25) == "1 launch, 1 read of scores"


def test_the_spare_column_is_right_if_it_stays(device):
    def spare(history, scores):
        return penalized(history.clamp(max=7), scores, 2.0)[:, 2:8], history.clamp(max=3).sum(-1)

    assert_like_eager(spare, [torch.tensor([[9, 1], [2, 3]]), torch.randn(2, 8)], device)
