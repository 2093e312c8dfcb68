"""Each example of `samp.jit` agrees with the same formula in PyTorch."""

import runpy
from math import inf
from pathlib import Path
from types import SimpleNamespace

import pytest

import samp

torch = pytest.importorskip("torch")

import plain  # noqa: E402
from plain import assert_agree, moved  # noqa: E402

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
filters, trees, router, serving = (
    SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))
    for name in ("filters", "draft_trees", "grouped_router", "serving/step")
)
CLOSE = {"atol": 2e-5, "rtol": 1e-5}


def in_one_launch(function, arguments, device, **statics):
    arguments = moved(arguments, device)
    assert ": 1 launch," in function.explain(*arguments, **statics)
    return function(*arguments, **statics)


def test_the_serving_step(device):
    slots, cols, rows = 5, 1000, torch.arange(5)
    logits = (2 * torch.randn(5, cols)).bfloat16()
    slot, position = torch.tensor([3, 0, 4, 1, 3]).int(), rows * 7
    likely = logits.topk(6).indices.flatten().int()
    history = likely[torch.randint(len(likely), (slots, 90))]
    prompt, output = torch.tensor([[40, 0, 5, 20, 1], [50, 30, 5, 33, 0]]).int()
    repetition, frequency, presence = 1 + torch.rand(slots), torch.rand(slots), torch.rand(slots)
    bias_ids, bias = torch.randint(cols, (slots, 8)).int(), 6 * torch.randn(slots, 8)
    bias_count, top_k = torch.tensor([[8, 3, 0, 8, 5], [50, 3, 0, 20, 0]]).int()
    temperature, top_p = torch.tensor([[0.8, 1, 1, 0, 1.3], [0.9, 1, 1, 1, 1]])
    seed = torch.randint(2**62, (slots,))
    arguments = (
        *(logits, slot, position, history, prompt, output, repetition, frequency, presence),
        *(bias_ids, bias, bias_count, temperature, top_k, top_p, seed),
    )

    x = logits.float()
    for row, at in enumerate(slot.tolist()):
        x[row].index_add_(0, bias_ids[at, : bias_count[at]], bias[at, : bias_count[at]])
        tokens = history[at, : prompt[at] + output[at]]
        seen = x[row, tokens]
        x[row, tokens] = torch.where(seen > 0, seen / repetition[at], seen * repetition[at])
        counts = tokens[prompt[at] :].bincount(minlength=cols)
        x[row] -= frequency[at] * counts + presence[at] * (counts > 0)
    settings = {"temperature": temperature[slot], "top_k": top_k[slot], "top_p": top_p[slot]}
    tokens, valid = plain.sample(x, seed[slot], position, **settings)
    assert not torch.equal(tokens, plain.sample(logits, seed[slot], position, **settings).tokens)

    results = in_one_launch(serving.step, arguments, device, logprobs=5)
    assert_agree(results, (tokens, valid, plain.gather_logprobs(logits, tokens, 5)), **CLOSE)
    assert results.top.ranks is results[2][2]


def test_the_serving_steps_file_is_what_the_python_gives():
    assert (EXAMPLES / "serving" / "step.mlir").read_text() == serving.program()


def keep_top_k(x, k):
    return x.masked_fill(x < x.sort(descending=True).values.gather(1, k[:, None] - 1), -inf)


def keep_top_p(x, p):
    values, order = x.sort()
    dropped = values.softmax(-1).cumsum(-1) <= 1 - p[:, None]
    return x.masked_fill(dropped.scatter(1, order, dropped), -inf)


def keep_min_p(x, p):
    probabilities = x.softmax(-1)
    return x.masked_fill(probabilities < p[:, None] * probabilities.amax(-1, keepdim=True), -inf)


def in_transformers_order(x, temperature, top_k, top_p, min_p):
    return keep_min_p(keep_top_p(keep_top_k(x / temperature[:, None], top_k), top_p), min_p)


def in_llama_cpp_order(x, temperature, top_k, top_p, min_p):
    return keep_min_p(keep_top_p(keep_top_k(x, top_k), top_p), min_p) / temperature[:, None]


@pytest.mark.parametrize(
    ("order", "formula"),
    [
        (filters.transformers_order, in_transformers_order),
        (filters.llama_cpp_order, in_llama_cpp_order),
    ],
    ids=["Transformers", "llama.cpp"],
)
def test_an_order_of_filters(device, order, formula):
    x, seed = 2 * torch.randn(4, 300), torch.arange(4)
    temperature, top_p, min_p = torch.tensor(
        [[0.5, 1, 2, 1.5], [0.8, 0.95, 0.9, 1], [0, 0.1, 0.02, 0.3]]
    )
    parameters = temperature, torch.tensor([40, 300, 200, 5]), top_p, min_p
    expected = formula(x, *parameters)
    assert_agree(in_one_launch(order, (x, *parameters), device), expected)
    drawn = in_one_launch(filters.draw, (x, seed, 3, *parameters), device, order=order)
    assert_agree(drawn, plain.sample(expected, seed, 3))


def test_logprobs_after_the_filter(device):
    logits, seed = 3 * torch.randn(4, 300), torch.arange(4)
    temperature, top_p = torch.tensor([[0.5, 1, 2, 1], [0.8, 0.9, 0.9, 0.1]])
    x = keep_top_p(logits / temperature[:, None], top_p)
    tokens, sizes = plain.sample(x, seed, 0).tokens, x.isfinite().sum(-1)
    assert sizes.min() < 20 < sizes.max()
    kept = plain.topk(x, 20).indices.masked_fill(torch.arange(20) >= sizes[:, None], -1)
    arguments = logits, seed, 0, temperature, top_p
    results = in_one_launch(filters.processed_logprobs, arguments, device, most_kept=20)
    assert_agree(results, (tokens, x.log_softmax(-1)[range(4), tokens], sizes, kept), **CLOSE)


@pytest.mark.parametrize("shift", [0, -3], ids=["positive scores", "negative scores"])
def test_the_grouped_router(device, shift):
    logits, bias = torch.randn(9, 256).bfloat16(), torch.randn(256) / 10 + shift
    scores = logits.float().sigmoid()
    biased = (scores + bias).view(9, 8, 32).clone()
    dropped = biased.topk(2).values.sum(-1).topk(4, largest=False).indices
    biased[torch.arange(9)[:, None], dropped] = -inf
    experts = biased.flatten(1).topk(8).indices
    weights = 2.5 * torch.nn.functional.normalize(scores.gather(1, experts), p=1)
    assert_agree(in_one_launch(router.route, (logits, bias), device), (weights, experts.int()))


def test_the_grouped_router_gives_weights_of_zero_where_every_score_is_zero(device):
    logits, bias = moved((torch.full((2, 256), -120.0).bfloat16(), torch.randn(256)), device)
    for route in router.route, samp.compile((EXAMPLES / "grouped_router.mlir").read_text()):
        assert route(logits, bias)[0].tolist() == [[0] * 8] * 2


def test_the_draft_step(device):
    requests, leaves, cols, k = 3, 4, 120, 4
    logits, path_scores = 2 * torch.randn(requests, leaves, cols), -torch.rand(requests, leaves)
    vocabulary = torch.randperm(1000)[:cols]
    best = (logits.log_softmax(-1) + path_scores[:, :, None]).flatten(1).topk(k)
    arguments = logits.flatten(1), path_scores, vocabulary
    results = in_one_launch(trees.extend_drafts, arguments, device, k=k)
    expected = best.values, best.indices // cols, vocabulary[best.indices % cols]
    assert_agree(results, expected, **CLOSE)


def test_random_verification_of_trees(device):
    """Node 0 has the children 1 and 2, and these have 3 and 4."""
    requests, children = 24, [[1, 2], [3], [4], [], []]
    shape = [[1, 3, 4, -1, -1], [-1, 2, -1, -1, -1], [0, 1, 1, 2, 2]]
    first_child, next_sibling, depth = torch.tensor(shape)[:, None].repeat(1, requests, 1)
    logits, draft = torch.randn(requests * 5, 4), torch.randint(4, (requests, 5))
    node_rows = torch.arange(requests * 5).view(requests, 5)
    request, depth = node_rows.flatten() // 5, depth.flatten()
    seed, position = torch.randint(1000, (2, requests))
    temperature, top_p = 0.5 + torch.rand(requests), torch.full((requests,), 0.9)

    x = keep_top_p(logits / temperature[request, None], top_p[request])
    drawn = plain.sample(x, seed[request], position[request] + depth).tokens.view(requests, 5)
    tokens, nodes = torch.full((2, requests, 3), -1, dtype=torch.int32)
    for i in range(requests):
        node, step = 0, 0
        while node is not None:
            tokens[i, step], nodes[i, step] = drawn[i, node], node
            node = next((each for each in children[node] if draft[i, each] == drawn[i, node]), None)
            step += 1
    assert set((nodes >= 0).sum(-1).tolist()) == {1, 2, 3}

    per_request = node_rows, draft, first_child, next_sibling, seed, position, temperature, top_p
    arguments = moved((logits, request, depth, *per_request), device)
    assert_agree(trees.verify_tree(*arguments, max_draft=2), (tokens, nodes))
