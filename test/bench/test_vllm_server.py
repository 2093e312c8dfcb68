"""What the server benchmark calls right and wrong, on planted draws and with no engine."""

import itertools
import math

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from server import checks, judge, parts, traffic  # noqa: E402
from server.engine import Engine, EngineError  # noqa: E402

COLS = 200
SHARES = torch.tensor([0.1, 0.4, 0.2, 0.3, 0.0])


def filters(rows, temperature=1.0, min_p=0.0, top_k=COLS, top_p=1.0):
    values = temperature, min_p, top_k, top_p
    return judge.Filters(*(torch.full((rows,), each) for each in values))


def legal(logits, edited=None, **settings):
    """The ids of one row that the judge lets pass."""
    cols = len(logits)
    edited = logits if edited is None else edited
    tokens = torch.arange(-1, cols + 1)
    rows = [each.expand(len(tokens), cols) for each in (logits, edited)]
    wrong, _ = judge.judge_tokens(*rows, tokens, filters(len(tokens), **settings))
    return tokens[~wrong].tolist()


def warped(logits, temperature=1.0, min_p=0.0, top_k=COLS, top_p=1.0):
    """By Transformers, in vLLM's order."""
    scores = logits.double() / temperature
    scores = transformers.MinPLogitsWarper(min_p)(None, scores)
    scores = transformers.TopKLogitsWarper(top_k)(None, scores)
    return transformers.TopPLogitsWarper(top_p)(None, scores)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("temperature", [0.3, 1.8])
@pytest.mark.parametrize("min_p", [0.0, 0.05])
@pytest.mark.parametrize("top_k", [1, 7, COLS, 50000])
@pytest.mark.parametrize("top_p", [0.1, 0.9, 0.999])
def test_the_legal_tokens_are_those_that_transformers_keeps(temperature, min_p, top_k, top_p):
    logits = torch.randn(COLS) * 3
    settings = {"temperature": temperature, "min_p": min_p, "top_k": top_k, "top_p": top_p}
    kept = warped(logits[None], **settings)[0].isfinite().nonzero()[:, 0]
    assert legal(logits, **settings) == kept.tolist()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 1, 2, 3]),
        ({"top_p": 0.7 * (1 - 3e-6)}, [1, 2, 3]),
        ({"top_p": 0.7 * (1 - 3e-5)}, [1, 3]),
        ({"min_p": 0.5 * (1 + 3e-6)}, [1, 2, 3]),
        ({"min_p": 0.5 * (1 + 3e-5)}, [1, 3]),
        ({"top_k": 2, "top_p": 0.5}, [1]),
    ],
)
def test_only_a_token_at_a_boundary_may_fall_on_either_side(settings, expected):
    assert legal(SHARES.log(), **settings) == expected


def test_ties_are_legal_except_for_a_greedy_row_without_edits():
    logits = torch.tensor([1.0, 3, 2, 3, 2])
    assert legal(logits, top_k=3) == [1, 2, 3, 4]
    assert legal(logits, temperature=0.0) == [1]
    assert legal(logits, torch.tensor([1, 2 - 2e-7, 2, 2 - 1e-4, 0]), temperature=0.0) == [1, 2]


@pytest.mark.parametrize(("true_temperature", "is_fair"), [(1.0, True), (0.8, False), (1.2, False)])
def test_legal_tokens_from_another_distribution_show_as_skew(true_temperature, is_fair):
    # Rounding makes ties.
    logits, settings = (torch.randn(8000, 50) * 2).round(), {"min_p": 0.03}
    scores = warped(logits, **settings) / true_temperature
    tokens = torch.multinomial(scores.softmax(1), 1)[:, 0]
    wrong, quantiles = judge.judge_tokens(logits, logits, tokens, filters(8000, **settings))
    assert not wrong.any()
    assert (judge.skew(quantiles) < judge.MOST_SKEW) == is_fair


def right_scores():
    """Rows 0 and 1 ask for the best 3 and 1, and row 2 for two ids. Ids 1 and 3 tie."""
    logits, tokens = torch.tensor([[1.0, 3, 2, 3, -math.inf]] * 3), torch.tensor([2, 0, 1])
    ids = torch.tensor([[2, 3, 1, 2], [0, 1, 0, 0], [1, 4, 0, 0]])
    count, has_chosen = torch.tensor([3, 1, 2]), torch.tensor([False, False, True])
    chosen = torch.tensor([[4, 0, 9, 9, 9]] * 3)
    logprobs, ranks = logits.log_softmax(1).gather(1, ids), torch.tensor([3, 4, 2])
    return logits, tokens, judge.Scores(ids, logprobs, ranks, count, has_chosen, chosen)


@pytest.mark.parametrize(
    ("field", "place", "change", "expected"),
    [
        ("logprobs", (0, 2), 1e-5, []),
        ("logprobs", (1, 2), 1.0, []),
        ("logprobs", (0, 2), 3e-4, [0]),
        ("logprobs", (1, 0), math.nan, [1]),
        ("ranks", 2, -1, [2]),
        ("ids", (2, 0), 2, [2]),
        ("ids", (0, 2), 2, [0]),
        ("chosen", (2, 1), 2, [2]),
        ("count", 1, 1, [1]),
        ("count", 0, 1, [0]),
    ],
)
def test_planted_faults_in_log_probabilities_are_caught(field, place, change, expected):
    logits, tokens, scores = right_scores()
    getattr(scores, field)[place] += change
    assert judge.judge_scores(logits, tokens, scores).nonzero()[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"wrong": 1}, "1 wrong tokens"),
        ({"wrong_scores": 2}, "2 rows with wrong log-probabilities"),
        ({"by_samp": 7}, "vLLM's own code drew 3 tokens"),
        ({"draws": 9, "by_samp": 9}, "only 9 of 10 tokens were audited"),
        ({"skew": 3.0}, "the draws do not follow their distributions"),
        ({"accepted": 0}, "no draft was accepted"),
        ({"kernels_loaded": 2}, "2 kernels were not warmed up"),
        ({"decided": {"budgets": 0}}, "budgets decided no token"),
    ],
)
def test_each_fault_fails_an_audit(change, fault):
    tally = {"draws": 10, "by_samp": 10, "wrong": 0, "wrong_scores": 0, "skew": 1, "accepted": 4}
    tally |= {"kernels_loaded": 0, "decided": {"budgets": 1}}
    assert checks.audit_faults(tally, 10, speculates=True, is_mixed=True) == []
    assert checks.audit_faults(tally | change, 10, speculates=True, is_mixed=True) == [fault]


def test_invariance_is_to_the_bit():
    def faults(alone=6, prefilled=-2.0):
        scores = [{5: -1.0}, {6: -2.0}]
        prompt = {"tokens": [9], "logprobs": [{1: -7.0}, scores[0], {6: prefilled}, {9: -3.0}]}
        texts = [[{"tokens": [5, last], "logprobs": scores}] for last in (6, alone)]
        return checks.invariance_faults(*texts, [prompt])

    assert faults() == []
    assert faults(alone=7) == ["1 texts depend on their batch"]
    assert faults(prefilled=-2.0000002) == ["1 of 2 log-probabilities differ in a prefill"]


def test_texts_must_agree_in_tokens_and_log_probabilities():
    def faults(token, scores):
        off = [{"tokens": [1], "logprobs": [{1: -0.5, 2: -2.0}]}]
        return checks.compare_texts(off, [{"tokens": [token], "logprobs": [scores]}])[2]

    assert faults(1, {1: -0.5, 3: -2.0}) == []
    assert faults(2, {1: -0.5, 2: -2.0}) == ["1 texts differ"]
    assert faults(1, {1: -0.501, 2: -2.0}) == ["log-probabilities differ"]
    assert faults(1, {1: -0.5, 3: -3.0}) == ["log-probabilities differ"]


def test_processed_log_probabilities_must_be_the_distribution_that_was_drawn_from():
    def faults(token=1, listed=5, top_k=4, shares=SHARES):
        text = {"tokens": [token], "logprobs": [dict(enumerate(shares.log().tolist()))]}
        return checks.processed_faults([text], listed, top_k)

    assert faults() == []
    assert all([faults(token=4), faults(listed=6), faults(top_k=3), faults(shares=SHARES / 2)])


def test_a_wave_has_only_the_settings_of_its_mix_and_more_requests_than_slots():
    *_, wave = itertools.islice(traffic.waves(1000, 64, 16), 3)
    names = {name for each in wave for name in each.settings}
    assert len(wave) > 64
    assert {"top_p", "presence_penalty"} <= names
    assert not {"logprobs", "logit_bias"} & names


def test_options_are_merged_into_dictionaries():
    ours, theirs = {"a": {"b": 1, "c": 2}, "d": 3}, {"a": {"c": 4}, "d": 5}
    assert parts.merged(ours, theirs) == {"a": {"b": 1, "c": 4}, "d": 5}


def test_an_engine_that_cannot_start_names_the_cause_and_the_plugins_lines(tmp_path, monkeypatch):
    (tmp_path / "vllm.py").write_text(
        "print('WARNING [x.py:1] samp leaves all to vLLM')\n"
        "print('ERROR [core.py:2] MemoryError: the card is full')\n"
        "raise RuntimeError('the core failed')"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    engine = Engine(tmp_path / "audit-on.log", has_plugin=True, timeout=60)
    try:
        with pytest.raises(EngineError, match=r"audit-on, in start: .*core failed.*card is full"):
            engine("start", {})
    finally:
        engine.stop()
    assert engine.samp_says() == ["samp leaves all to vLLM"]
