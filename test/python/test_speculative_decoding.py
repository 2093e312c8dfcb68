"""examples/speculative_decoding.py, with the real models and with tiny random ones."""

import copy
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

PATH = Path(__file__).resolve().parents[2] / "examples" / "speculative_decoding.py"
example = SimpleNamespace(**runpy.run_path(str(PATH)))


def plain_greedy(model, prompt, count):
    tokens = list(prompt)
    with torch.no_grad():
        for _ in range(count):
            logits = model(torch.tensor([tokens], device=model.device)).logits
            tokens.append(logits[0, -1].argmax().item())
    return tokens[len(prompt) :]


@pytest.fixture
def tiny(device):
    """A random model, and a noisy copy of it as the drafter."""
    config = transformers.GPT2Config(
        vocab_size=111, n_embd=32, n_layer=1, n_head=2, initializer_range=0.3
    )
    target = transformers.GPT2LMHeadModel(config).eval()
    drafter = copy.deepcopy(target)
    for weight in drafter.parameters():
        weight.data += 0.03 * torch.randn_like(weight)
    return target.to(device), drafter.to(device)


@pytest.mark.parametrize("settings", [{}, {"temperature": 1.0, "top_k": 1}], ids=str)
def test_one_possible_token_gives_plain_greedy_decoding(tiny, settings):
    result = example.generate(*tiny, [1, 2, 3], example.Settings(**settings))
    assert result.tokens == plain_greedy(tiny[0], [1, 2, 3], 32)
    assert 0 < result.accepted < result.drafted


def test_the_seed_decides_the_text(tiny):
    texts = [
        example.generate(*tiny, [1], example.Settings(temperature=1.0, seed=seed)).tokens
        for seed in (1, 1, 2)
    ]
    assert texts[0] == texts[1] != texts[2]


def test_a_model_accepts_its_own_drafts(tiny):
    result = example.generate(tiny[0], tiny[0], [1], example.Settings(temperature=0.7))
    assert result.accepted == result.drafted


def test_the_output_is_plain_greedy_decoding_of_gpt2(capsys):
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(example.TARGET)
        gpt2 = transformers.AutoModelForCausalLM.from_pretrained(example.TARGET)
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    prompt = "The capital of France is"
    example.main([prompt, "--new-tokens", "24"])
    text, report = capsys.readouterr().out.split("\n\nAcceptance rate: ")
    assert text == prompt + tokenizer.decode(plain_greedy(gpt2, tokenizer.encode(prompt), 24))
    assert 0 < int(re.match(r"\d+", report)[0]) < 100
