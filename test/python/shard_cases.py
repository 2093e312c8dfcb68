"""Inputs and programs for the tests of shards. Worker processes import them too."""

import torch

import samp

INF, NAN = float("inf"), float("nan")


def randn(*shape, seed=0):
    return 3 * torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def awkward_logits(cols, dtype=torch.float32):
    """Ten rows, with what a merge could get wrong."""
    x = randn(10, cols)
    x[1] = x[1].round().clamp(max=2)
    x[2] = 0.0
    x[2, ::2] = -0.0
    x[3, [cols // 2, cols - 1]] = NAN
    x[4, [1, cols - 2]] = INF
    x[5] = -INF
    x[6, :-1] = -INF
    x[7, 2:] = -INF
    x[8] += 60000
    x[9, : cols // 2] -= 200
    return x.to(dtype)


def tokens_for(x):
    cols = x.shape[-1]
    return torch.tensor([0, cols - 1, 3, -1, cols, 2, cols - 1, 1, cols // 2, cols + 1])[: len(x)]


def settings(rows, top_ks):
    """They go round at different speeds, so that the rows combine them."""

    def cycle(*values, dtype=torch.float32):
        return torch.tensor(values, dtype=dtype).repeat(rows)[:rows]

    return {
        "temperature": cycle(1.0, 0.0, 0.7, 2.5, 4.0),
        "top_k": cycle(*top_ks, dtype=torch.int32),
        "top_p": cycle(1.0, 0.9, 0.4),
        "min_p": cycle(0.0, 0.05),
    }


def bitmask(rows, cols):
    generator = torch.Generator().manual_seed(1)
    return torch.randint(-(2**31), 2**31, (rows, -(-cols // 32)), generator=generator).int()


def drafts(offsets, rows, cols):
    """The positional operands of `reject_random`, and q. Many drafts are accepted."""
    x = randn(rows, cols)
    q = (x + randn(rows, cols, seed=1) / 6).softmax(-1)
    requests = torch.arange(len(offsets))
    offsets = torch.tensor(offsets, dtype=torch.int32)
    return q.argmax(-1), x, requests + 1000, offsets, requests * 7, requests, q


@samp.jit
def every_reduction(x, tokens, *, k):
    """One program, since each rank compiles kernels of its own."""
    chosen = samp.gather(x, tokens)
    return (
        samp.topk(x, k),
        samp.argmax(x),
        samp.count_ge(x, chosen),
        samp.logsumexp(x),
        samp.entropy(x),
        chosen,
    )


@samp.jit
def distil(student, teacher, bias, scale):
    """A user's program, with two shards, a whole vector, a number and a result that is a shard."""
    p, q = samp.log_softmax(teacher), samp.log_softmax(student * scale + bias)
    return (p.exp() * (p - q)).sum(-1), q
