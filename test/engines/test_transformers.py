"""`model.generate` with and without samp."""

import math
import subprocess
import sys

import pytest
from checks import assert_drawn_from, fallbacks, run_manual

import samp
import samp.transformers
from samp import _engines

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

VOCABULARY = 200
SAMP = {"custom_generate": samp.transformers.generate}
SCORES = {"return_dict_in_generate": True, "output_scores": True}


def small_gpt2(seed):
    torch.manual_seed(seed)
    sizes = {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 64, "initializer_range": 0.3}
    tokens = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1}
    config = transformers.GPT2Config(vocab_size=VOCABULARY, **sizes, **tokens)
    return transformers.GPT2LMHeadModel(config).eval()


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def model(request):
    from samp.transformers import _stages

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    model = small_gpt2(0).to(request.param)
    _stages.warm_up(VOCABULARY, model.device)
    return model


@pytest.fixture
def generate(model):
    """Three prompts, one of them padded. Nothing may compile."""
    prompts = torch.tensor([[5, 17, 60, 17], [1, 1, 8, 9], [90, 3, 3, 4]], device=model.device)

    def run(rows=slice(None), **settings):
        inputs = {"input_ids": prompts[rows], "attention_mask": (prompts[rows] != 1).long()}
        return model.generate(**inputs, **{"max_new_tokens": 10} | settings)

    torch.manual_seed(0)
    _engines.log_fallback.cache_clear()
    samp.set_strict(True)
    yield run
    samp.set_strict(False)


def processors(*each):
    return {"logits_processor": transformers.LogitsProcessorList(each)}


def favour_even(input_ids, scores):
    return scores + (torch.arange(VOCABULARY, device=scores.device) % 2 == 0)


# Settings, and the processors among them that samp leaves to Transformers.
EDITS = [
    ({}, []),
    ({"repetition_penalty": 1.8}, []),
    ({"repetition_penalty": 0.6, "min_length": 8, "eos_token_id": [0, 17, 3]}, []),
    ({"min_new_tokens": 4, "eos_token_id": list(range(100))}, []),
    ({"suppress_tokens": range(50, 150), "begin_suppress_tokens": [*range(40), 999]}, []),
    ({"repetition_penalty": 1.3, "renormalize_logits": True}, []),
    (processors(transformers.RepetitionPenaltyLogitsProcessor(2.0, prompt_ignore_length=6)), []),
    (
        {"repetition_penalty": 0.5, "no_repeat_ngram_size": 2, "min_new_tokens": 3},
        ["NoRepeatNGramLogitsProcessor"],
    ),
    (
        {"sequence_bias": [[[7], 4.0]], "repetition_penalty": 1.5, "bad_words_ids": [[7, 7]]},
        ["SequenceBiasLogitsProcessor", "NoBadWordsLogitsProcessor"],
    ),
    ({"repetition_penalty": 1.5, **processors(favour_even)}, ["favour_even"]),
]
FILTERS = [
    ({"top_k": 0}, []),
    ({"temperature": 0.7, "top_k": 9, "repetition_penalty": 1.4}, []),
    ({"temperature": 1.6, "top_k": 0, "top_p": 0.8}, []),
    ({"top_k": 120, "min_p": 0.1}, []),
    ({"temperature": 2.0, "top_k": 30, "top_p": 0.78, "min_p": 0.2}, []),
    ({"top_p": 0.9, "typical_p": 0.6}, ["TypicalLogitsWarper"]),
    ({"temperature": 1.5, "top_h": 0.7, "top_p": 0.9}, ["TopHLogitsWarper"]),
    ({"temperature": 0.5, **processors(transformers.TopPLogitsWarper(0.9))}, []),
    (processors(transformers.TopPLogitsWarper(0.01, min_tokens_to_keep=5)), ["TopPLogitsWarper"]),
]


def assert_same_scores(found, expected):
    torch.testing.assert_close(torch.stack(found), torch.stack(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("settings", "left"), EDITS)
def test_greedy_search(generate, caplog, settings, left):
    expected = generate(**settings, **SCORES)
    assert torch.equal(generate(**settings, **SAMP), expected.sequences)
    found = generate(**settings, **SCORES, **SAMP)
    assert list(found.keys()) == list(expected.keys())
    assert_same_scores(found.scores, expected.scores)
    assert fallbacks(caplog) == left


@pytest.mark.parametrize(("settings", "left"), FILTERS)
def test_sampling(generate, caplog, settings, left):
    settings = settings | {"do_sample": True, "max_new_tokens": 1}
    expected = generate(**settings, **SCORES).scores
    assert_same_scores(generate(**settings, **SCORES, **SAMP).scores, expected)
    tokens = generate(slice(1), num_return_sequences=400, **settings, **SAMP)[:, -1]
    assert_drawn_from(tokens.bincount(minlength=VOCABULARY), expected[0][0].softmax(-1))
    assert fallbacks(caplog) == left


def test_each_step_draws_anew_and_the_seed_repeats(generate):
    def run(seed, **settings):
        torch.manual_seed(seed)
        flat = {"do_sample": True, "temperature": 1e4, "top_k": 0, "min_new_tokens": 10}
        return generate(**flat, **settings, **SAMP)

    assert torch.equal(run(1), run(1, **SCORES).sequences)
    assert not torch.equal(run(1), run(2))
    assert len(run(1)[:, 4:].unique()) > 20


def test_a_row_that_cannot_be_sampled_is_an_error(generate):
    def spoil(input_ids, scores):
        if input_ids.shape[1] == 6:
            scores[1, 3] = math.nan
        return scores

    with pytest.raises(RuntimeError, match=r"cannot sample sequences \[1\]"):
        generate(do_sample=True, **processors(spoil), **SAMP)


class Recorder:
    """A streamer, and a criterion that stops the first sequence early."""

    def __init__(self):
        self.events = []

    def put(self, tokens):
        self.events.append(tokens.tolist())

    def end(self):
        self.events.append("end")

    def __call__(self, input_ids, scores, **_):
        self.events.append([len(scores), scores[-1].argmax(-1).tolist()])
        return input_ids.shape[1] >= torch.tensor([6, 9, 9], device=input_ids.device)


def test_streamers_and_stopping_criteria(generate):
    results = []
    for how in {}, SAMP:
        recorder = Recorder()
        criteria = transformers.StoppingCriteriaList([recorder])
        output = generate(streamer=recorder, stopping_criteria=criteria, **SCORES, **how)
        results.append((output.sequences.tolist(), recorder.events))
    assert results[0] == results[1]
    assert len(results[0][1]) == 1 + 2 * 5 + 1


def test_the_manual(model, generate):
    inputs = {"input_ids": torch.tensor([[5, 6]], device=model.device), "min_new_tokens": 3}
    assert run_manual("Transformers", model=model, inputs=inputs)["output"].shape[1] >= 5


def test_other_outputs(generate):
    wanted = {"return_dict_in_generate": True, "output_logits": True, "output_hidden_states": True}
    found, expected = (generate(repetition_penalty=2.0, **wanted, **how) for how in (SAMP, {}))
    assert list(found.keys()) == list(expected.keys())
    assert torch.equal(torch.stack(found.logits), torch.stack(expected.logits))


def test_embeddings_in_place_of_a_prompt(model, generate):
    given = {"inputs_embeds": torch.randn(2, 3, 32, device=model.device), "max_new_tokens": 6}
    with pytest.warns(UserWarning, match="repetition_penalty"):
        found, expected = (model.generate(**given, repetition_penalty=2.0, **h) for h in (SAMP, {}))
    assert torch.equal(found, expected)


def test_an_encoder_and_a_decoder(model, generate):
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=VOCABULARY, decoder_start_token_id=0, **sizes)
    t5 = transformers.T5ForConditionalGeneration(config).eval().to(model.device)
    given = {"input_ids": torch.tensor([[4, 5, 6]], device=model.device), "max_new_tokens": 8}
    found, expected = (
        t5.generate(**given, repetition_penalty=9.0, **SCORES, **h) for h in (SAMP, {})
    )
    assert torch.equal(found.sequences, expected.sequences)
    assert_same_scores(found.scores, expected.scores)


def test_other_searches_fall_back(model, generate, caplog):
    assert torch.equal(generate(num_beams=3, **SAMP), generate(num_beams=3))
    assistant, calls = small_gpt2(1).to(model.device), []
    assistant.register_forward_hook(lambda *_: calls.append(1))
    assert torch.equal(generate(slice(1), assistant_model=assistant, **SAMP), generate(slice(1)))
    assert calls
    assert fallbacks(caplog) == ["beam search", "assisted generation"]


def test_what_cannot_be_honoured_is_refused(generate):
    with pytest.raises(ValueError, match="contrastive search needs custom_generate="):
        generate(penalty_alpha=0.5, top_k=4, **SAMP)
    with pytest.raises(ValueError, match="cannot be used with beam search"):
        generate(num_beams=2, streamer=Recorder(), **SAMP)


@pytest.mark.parametrize("version", ["4.57.1", "6.0.0", "50.1"])
def test_another_version_is_refused(generate, monkeypatch, version):
    monkeypatch.setattr(sys.modules["transformers"], "__version__", version)
    message = f"samp {samp.__version__} works with Transformers 5.x, but this is .* {version}"
    with pytest.raises(RuntimeError, match=message):
        generate(**SAMP)


def test_importing_the_plugins_imports_no_engine():
    check = "assert not {'sglang', 'transformers'} & set(sys.modules)"
    code = f"import sys, samp.sglang, samp.transformers; {check}"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_text(name):
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")
    tokenizer.pad_token = tokenizer.eos_token
    prompts = ["The capital of France is", "Here is a list of things that I did not do today:"]
    given = {**tokenizer(prompts, padding=True, return_tensors="pt"), "max_new_tokens": 20}
    expected = model.generate(**given, repetition_penalty=1.3)
    assert torch.equal(model.generate(**given, repetition_penalty=1.3, **SAMP), expected)
    without_penalty = model.generate(**given | {"max_new_tokens": 10})
    assert not torch.equal(without_penalty, expected[:, : without_penalty.shape[1]])
