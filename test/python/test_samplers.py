"""examples/samplers.py, beside eager PyTorch and beside the published algorithms as plain loops."""

import collections
import math
import runpy
import statistics
from pathlib import Path
from types import SimpleNamespace

import pytest

import samp

torch = pytest.importorskip("torch")

ROOT = Path(__file__).resolve().parents[2]
samplers = SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / "samplers.py")))

# Wide enough to be rewritten.
ROWS, COLS, HISTORY = 8, 4100, 200
BREAKERS = [7, 13]

# The references take and give a row's candidates: a dict from each allowed token to its logit.


def probabilities(row):
    best = max(row.values())
    total = math.fsum(math.exp(each - best) for each in row.values())
    return {token: math.exp(logit - best) / total for token, logit in row.items()}


def best_first(row):
    return sorted(row, key=lambda token: -row[token])


def up_to_mass(row, order, mass):
    p, kept, total = probabilities(row), {}, 0
    for token in order:
        kept[token], total = row[token], total + p[token]
        if total >= mass and mass < 1:
            break
    return kept


def top_n_sigma(row, n):
    least = max(row.values()) - n * statistics.pstdev(row.values())
    return {token: logit for token, logit in row.items() if logit >= least or n <= 0}


def typical(row, mass):
    p = probabilities(row)
    entropy = -sum(each * math.log(each) for each in p.values())
    return up_to_mass(row, sorted(row, key=lambda v: abs(-math.log(p[v]) - entropy)), mass)


def xtc(row, threshold, probability, chance):
    p = probabilities(row)
    top = [token for token in best_first(row) if p[token] >= threshold]
    return {v: logit for v, logit in row.items() if v not in top[:-1] or chance >= probability}


def dry(row, history, breakers, multiplier, base, allowed):
    text, longest = [each for each in history if each >= 0], collections.Counter()
    for at, token in enumerate(text):
        n = 0
        while n < min(at, 64) and text[at - 1 - n] == text[-1 - n] and not breakers[text[-1 - n]]:
            n += 1
        if not breakers[token]:
            longest[token] = max(longest[token], n)
    return {
        v: logit - (multiplier * base ** (longest[v] - allowed) if longest[v] >= allowed else 0)
        for v, logit in row.items()
    }


def mirostat(row, mu):
    p, (first, *rest) = probabilities(row), best_first(row)
    return {token: row[token] for token in [first, *(v for v in rest if -math.log2(p[v]) <= mu)]}


def llama_cpp(row, history, breakers, settings, chance):
    s, row = SimpleNamespace(**dict(zip(samplers.LLAMA_CPP, settings, strict=True))), dict(row)
    for token, count in collections.Counter(history[-64:]).items():
        if token in row:
            row[token] *= 1 / s.repetition if row[token] > 0 else s.repetition
            row[token] -= count * s.frequency + s.presence
    row = dry(row, history, breakers, s.dry_multiplier, s.dry_base, s.dry_allowed)
    row = top_n_sigma(row, s.top_n_sigma)
    row = typical({token: row[token] for token in best_first(row)[:40]}, s.typical)
    row = up_to_mass(row, best_first(row), s.top_p)
    least = max(row.values()) + math.log(s.min_p)
    row = {token: logit for token, logit in row.items() if logit >= least}
    row = xtc(row, s.xtc_threshold, s.xtc_probability, chance)
    return {token: logit / s.temperature for token, logit in row.items()}


def logits():
    x = torch.randn(ROWS, COLS) * torch.linspace(1, 4, ROWS)[:, None]
    x[:, :24] = x.amax(-1, keepdim=True) + 2 * torch.rand(ROWS, 24)
    x[1, 3::2], x[2, 5:] = -math.inf, -math.inf
    return x


def history():
    """Repetitions of 3 to over 64 tokens, one that a breaker cuts, and short and empty texts."""
    tokens = torch.randint(14, 24, (ROWS, HISTORY))
    for row, length in enumerate([3, 20, 64, 90, 20]):
        tokens[row, -length:] = tokens[row, :length]
    tokens[4, [14, -6]], tokens[1, 20] = BREAKERS
    tokens[5], tokens[6], tokens[7, :-1] = torch.randint(2, (HISTORY,)), -1, -1
    tokens[5, :150] = -1
    return tokens


def spread(first, last):
    return torch.linspace(first, last, ROWS)[:, None]


def settings():
    """The defaults in even rows, and every stage in the others."""
    table = torch.tensor([*samplers.LLAMA_CPP.values()]).repeat(ROWS, 1)
    table[1::2] = torch.tensor([1.1, 0.02, 0.1, 0.8, 1.1, 2, 2.5, 0.9, 0.9, 0.1, 0.05, 0.6, 1.3])
    return table


def text():
    return history(), torch.isin(torch.arange(COLS), torch.tensor(BREAKERS))


OPERANDS = {
    top_n_sigma: lambda: [spread(-0.3, 3)],
    typical: lambda: [spread(0.2, 1)],
    xtc: lambda: [spread(0.02, 0.1), spread(0.5, 0.5), spread(0, 0.6)],
    dry: lambda: [*text(), spread(0.8, 2), spread(1.75, 1.05), spread(1, 3).round()],
    mirostat: lambda: [spread(1, 14)],
    llama_cpp: lambda: [*text(), settings(), spread(0, 0.8)],
}


def by_reference(reference, x, operands):
    result = torch.full_like(x, -math.inf)
    for i, row in enumerate(x.tolist()):
        own = [(each[i].squeeze() if each.ndim == 2 else each).tolist() for each in operands]
        kept = reference({v: logit for v, logit in enumerate(row) if logit > -math.inf}, *own)
        result[i, [*kept]] = torch.tensor([*kept.values()])
    return result


@pytest.mark.parametrize("reference", OPERANDS)
def test_a_sampler_is_the_published_one(device, reference):
    function, x, operands = getattr(samplers, reference.__name__), logits(), OPERANDS[reference]()
    expected = by_reference(reference, x, operands)
    assert not torch.equal(expected, x)
    torch.testing.assert_close(function(x, *operands), expected, rtol=2e-5, atol=1e-5)
    got = samp.jit(function)(*(each.to(device) for each in (x, *operands)))
    torch.testing.assert_close(got.cpu(), expected, rtol=1e-4, atol=1e-5)


def test_the_chain_draws_in_one_launch(device):
    x, seed, operands = logits(), torch.arange(ROWS), [*text(), settings()]
    given = [each.to(device) for each in (x, seed, seed, *operands)]
    assert ": 1 launch, 1 read of logits" in samplers.llama_cpp_step.explain(*given)
    kept = by_reference(llama_cpp, x, [*operands, samp.uniform(seed, seed)[:, None]])
    expected = samp.sample(kept, seed, seed).tokens
    assert torch.equal(samplers.llama_cpp_step(*given).cpu(), expected)


def test_mirostat_steers_mu(device):
    x, seed, mu = logits(), torch.arange(ROWS), spread(1, 14)
    tokens, later = samplers.mirostat_step(
        x.to(device), seed.to(device), 3, mu.to(device), 5.0, 0.1
    )
    kept = by_reference(mirostat, x, [mu])
    assert torch.equal(tokens.cpu(), samp.sample(kept, seed, 3).tokens)
    surprise = -kept.double().softmax(-1).gather(-1, tokens.cpu()[:, None]).log2()
    torch.testing.assert_close(later.cpu(), mu - 0.1 * (surprise.float() - 5))
