"""`model.generate` with and without samp."""

import contextlib
import functools
import math
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from checks import assert_drawn_from, fallbacks, plant, replacing, run_manual

import samp
import samp.transformers
from samp import _engines
from samp._check.trial import Trial

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from samp._engines.transformers import admission, calls, loop, programs, start_up  # noqa: E402

# In older releases they loop over their words, and are left to Transformers.
SEQUENCES = ["SequenceBiasLogitsProcessor", "NoBadWordsLogitsProcessor"] * (
    "multi_token_biases" not in vars(transformers.NoBadWordsLogitsProcessor([[1]]))
)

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
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return small_gpt2(0).to(request.param)


@pytest.fixture
def generate(model):
    """Three prompts, one of them padded."""
    prompts = torch.tensor([[5, 17, 60, 17], [1, 1, 8, 9], [90, 3, 3, 4]], device=model.device)

    def run(rows=slice(None), **settings):
        inputs = {"input_ids": prompts[rows], "attention_mask": (prompts[rows] != 1).long()}
        return model.generate(**inputs, **{"max_new_tokens": 10} | settings)

    torch.manual_seed(0)
    _engines.log_fallback.cache_clear()
    admission._forms.clear()
    return run


@contextlib.contextmanager
def nothing_compiles(monkeypatch):
    """Nor is anything traced."""
    before = samp.statistics()
    with monkeypatch.context() as patch:
        patch.setattr(samp._call.jit, "trace", lambda *_: pytest.fail("a program was traced"))
        yield
    after = samp.statistics()
    assert (after.misses, after.disk_hits) == (before.misses, before.disk_hits)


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
    ({"repetition_penalty": 0.5, "no_repeat_ngram_size": 2, "min_new_tokens": 3}, []),
    (
        {"sequence_bias": [[[7], 9.0]], "bad_words_ids": [[7, 7], [17, 7], [2, 3, 3, 4, 7, 3, 7]]},
        SEQUENCES,
    ),
    (
        {"forced_eos_token_id": 9, "exponential_decay_length_penalty": (3, 1.2)}
        | {"remove_invalid_values": True, "forced_bos_token_id": 5},
        [],
    ),
    (processors(transformers.AlternatingCodebooksLogitsProcessor(1, 50, 70)), []),
    ({"repetition_penalty": 1.5, **processors(favour_even)}, ["favour_even"]),
]
FILTERS = [
    ({"top_k": 0}, []),
    ({"temperature": 0.7, "top_k": 9, "repetition_penalty": 1.4}, []),
    ({"temperature": 1.6, "top_k": 0, "top_p": 0.8}, []),
    ({"top_k": 120, "min_p": 0.1}, []),
    ({"temperature": 2.0, "top_k": 30, "top_p": 0.78, "min_p": 0.2}, []),
    ({"top_k": 0, "typical_p": 0.6, "epsilon_cutoff": 0.01, "eta_cutoff": 0.02}, []),
    ({"temperature": 1.5, "top_h": 0.7, "top_k": 0}, []),
    (processors(transformers.TopPLogitsWarper(0.01, min_tokens_to_keep=5)), []),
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


def rounded(input_ids, scores):
    return scores.round()


@pytest.mark.parametrize("top_k", [9, 70])
def test_top_k_keeps_ties(generate, top_k):
    settings = {"top_k": top_k, "do_sample": True, "max_new_tokens": 1, **processors(rounded)}
    [expected] = generate(**settings, **SCORES).scores
    assert_same_scores(generate(**settings, **SCORES, **SAMP).scores, [expected])
    assert expected[0].isfinite().sum() > top_k
    # The changelog's way back.
    cut = processors(rounded, lambda ids, scores: samp.truncate(scores, top_k=top_k))
    assert generate(**settings | cut, **SCORES, **SAMP).scores[0][0].isfinite().sum() == top_k
    tokens = generate(slice(1), num_return_sequences=400, **settings, **SAMP)[:, -1]
    assert_drawn_from(tokens.bincount(minlength=VOCABULARY), expected[0].softmax(-1))


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 1.6, "top_k": 0, "top_p": 0.8},
        {"temperature": 3.0, "top_k": 30, "top_p": 0.9},
        {"top_k": 120, "min_p": 0.001},
        {"temperature": 3.0, "top_k": 30, "top_p": 0.5, "min_p": 0.0},
    ],
)
def test_a_seed_gives_the_tokens_of_sample(model, generate, settings):
    torch.manual_seed(3)
    output = generate(
        do_sample=True, return_dict_in_generate=True, output_logits=True, **settings, **SAMP
    )
    torch.manual_seed(3)
    seeds = torch.empty(3, dtype=torch.int64, device=model.device).random_()
    for length, logits in enumerate(output.logits, 4):
        tokens = samp.sample(logits, seeds, length, **settings).tokens
        assert output.sequences[:, length].tolist() == tokens.tolist()


def test_other_lengths_and_numbers_compile_nothing(model, generate, monkeypatch):
    def run(steps, n, rows, prompt):
        settings = {"repetition_penalty": 1 + 1 / n, "no_repeat_ngram_size": n, "min_new_tokens": n}
        settings |= {"exponential_decay_length_penalty": (n, 1 + 1 / n), "forced_eos_token_id": n}
        settings |= {"suppress_tokens": range(50, 50 + 7 * n), "forced_bos_token_id": n}
        settings |= {"temperature": 1 / n, "top_k": 20 * n, "top_p": 1 - 1 / n, "min_p": n % 2 / 9}
        words = [[each] * (1 + each % (2 * n - 3)) for each in range(100, 100 + n**2)]
        settings |= {} if SEQUENCES else {"bad_words_ids": words}
        ids = torch.randint(2, VOCABULARY, (rows, prompt), device=model.device)
        model.generate(ids, do_sample=True, max_new_tokens=steps, **settings, **SAMP)

    # As on a GPU, where the first token loads the kernels for every batch size.
    monkeypatch.setattr(start_up, "_CHECKED_DEVICES", ("cpu", "cuda"))
    run(1, 2, rows=1, prompt=4)
    with nothing_compiles(monkeypatch):
        run(12, 5, rows=3, prompt=1)
        run(2, 4, rows=140, prompt=7)


def test_a_text_of_any_length_takes_one_kernel(model, generate, monkeypatch):
    def assert_same(length):
        ids = torch.randint(30, (3, length), device=model.device)
        scores = torch.randn(3, VOCABULARY, device=model.device)
        chain = loop._Chain(ids, scores)
        chain.add(processor)
        assert torch.equal(chain.processed(), processor(ids, scores))

    processor = transformers.NoRepeatNGramLogitsProcessor(3)
    assert_same(2)
    with nothing_compiles(monkeypatch):
        for length in 0, 3, 1024, 1025, 4097:
            assert_same(length)


def test_alternating_codebooks_compile_at_the_first_token(generate, monkeypatch):
    monkeypatch.setattr(start_up, "_CHECKED_DEVICES", ("cpu", "cuda"))
    settings = processors(transformers.AlternatingCodebooksLogitsProcessor(1, 40, 70))
    generate(max_new_tokens=1, **settings, **SAMP)
    with nothing_compiles(monkeypatch):
        assert torch.equal(generate(**settings, **SAMP), generate(**settings))


def test_attributes_may_change_between_steps(model, generate, caplog, monkeypatch):
    def run(steps, **how):
        warper = transformers.TemperatureLogitsWarper(1.0)
        ban = transformers.SuppressTokensLogitsProcessor([3, 4], model.device)
        top_k = transformers.TopKLogitsWarper(60)

        def change(input_ids, scores):
            warper.temperature = [0.5, 1, 2][input_ids.shape[1] % 3]
            ban.suppress_tokens = torch.cat([ban.suppress_tokens, scores.argmax(-1)])
            ban.suppress_tokens[0] = scores[0].argmin()
            top_k.top_k -= 5
            return scores

        chain = processors(change, warper, ban, top_k)
        return generate(max_new_tokens=steps, **chain, **SCORES, **how).scores

    run(1, **SAMP)
    with nothing_compiles(monkeypatch):
        assert_same_scores(run(10, **SAMP), run(10))
    assert fallbacks(caplog) == ["change"]


def test_a_static_setting_that_keeps_changing_is_left(generate, caplog, monkeypatch):
    def run(**how):
        cutoff = transformers.EpsilonLogitsWarper(0.5)

        def extend(input_ids, scores):
            cutoff.min_tokens_to_keep += 1
            return scores

        return generate(**processors(extend, cutoff), **how)

    monkeypatch.setattr(admission, "_MOST_FORMS", 2)
    assert torch.equal(run(**SAMP), run())
    assert fallbacks(caplog) == ["extend", "EpsilonLogitsWarper"]
    assert "compiled for 2 other settings" in caplog.text


def test_every_listed_processor_is_fused(caplog):
    listed = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "processors.py"))
    ids, scores = torch.ones(2, 8, dtype=torch.int64), torch.randn(2, VOCABULARY)
    admission._forms.clear()
    made = {name: listed["make"](name, VOCABULARY, "cpu", 8) for name in listed["NAMES"]}
    left = {name for name, each in made.items() if not admission.step_of(each, ids, scores)}
    assert left == set(SEQUENCES), caplog.text


def test_the_shipped_chains_have_programs():
    assert all(Trial.of(each).inputs for each in calls.shipped(VOCABULARY, 6, "cpu").values())


@pytest.fixture
def tokenizer():
    import tokenizers

    letters = {chr(ord("!") + each % 90) * (1 + each // 90): each for each in range(VOCABULARY)}
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(letters, []))
    inner.decoder = tokenizers.decoders.Fuse()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, pad_token='"')


def test_stop_strings(model, generate, tokenizer, caplog):
    whole = generate(slice(1))
    stop = tokenizer.decode(whole[0, 6:8])
    settings = {"stop_strings": [stop], "tokenizer": tokenizer}
    found = generate(slice(1), **settings, **SAMP)
    assert torch.equal(found, generate(slice(1), **settings))
    assert found.shape[1] <= 8 < whole.shape[1]
    assert torch.equal(generate(num_beams=2, **settings, **SAMP), generate(num_beams=2, **settings))

    pipe = transformers.pipeline("text-generation", model, tokenizer=tokenizer, device=model.device)
    run = functools.partial(pipe, tokenizer.decode(whole[0, :4]), do_sample=False, max_new_tokens=9)
    assert run(stop_sequence=stop, **SAMP) == run(stop_sequence=stop)
    assert run(**settings, **SAMP) == run(**settings) != run()
    assert fallbacks(caplog) == ["beam search"]


def test_paged_generation_says_that_it_drops_samp(model, generate, caplog, monkeypatch):
    def refuse(*_, **__):
        raise LookupError("paged")

    monkeypatch.setattr(type(model), "continuous_batching_context_manager", refuse)
    for how, said in ({}, []), (SAMP, ["paged generation"]):
        with pytest.raises(LookupError, match="paged"):
            generate(cache_implementation="paged", **how)
        assert fallbacks(caplog) == said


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


def spoil(row, length, columns=slice(None)):
    """A processor that puts NaNs in one row of one step."""

    def processor(input_ids, scores):
        if input_ids.shape[1] == length:
            scores[row, columns] = math.nan
        return scores

    return processor


@pytest.fixture(params=["at once", "a step late"])
def stop_check(request, monkeypatch):
    """With a compiled model on a GPU, the loop streams and stops a step late so as not to wait."""
    if request.param == "at once":
        return
    deferred = getattr(transformers.generation.utils, "DeferredStopCheck", None)
    if deferred is None:
        pytest.skip("this Transformers never defers")
    monkeypatch.setattr(deferred, "is_supported", lambda *_, **__: True)
    if not torch.cuda.is_available():
        event = SimpleNamespace(record=lambda: None, synchronize=lambda: None)
        monkeypatch.setattr(torch, "Event", lambda **_: event)


@pytest.mark.usefixtures("stop_check")
@pytest.mark.parametrize("do_sample", [False, True])
@pytest.mark.parametrize("step", [0, 2, 3])
def test_nobody_sees_the_token_of_a_row_with_a_nan(generate, do_sample, step):
    streamer, lengths = Recorder(), []

    def criterion(input_ids, scores, **_):
        lengths.append(input_ids.shape[1])
        return input_ids[:, 0] < 0

    criteria = transformers.StoppingCriteriaList([criterion])
    settings = {"do_sample": do_sample, "min_new_tokens": 4, "max_new_tokens": 4}
    for onlooker in {}, {"streamer": streamer}, {"stopping_criteria": criteria}:
        with pytest.raises(RuntimeError, match=r"cannot sample sequences \[1\]"):
            generate(**settings, **processors(spoil(1, 4 + step, 3)), **onlooker, **SAMP)
    # The prompt comes first.
    assert len(streamer.events) == 1 + step
    assert lengths == list(range(5, 5 + step))


@pytest.mark.usefixtures("stop_check")
@pytest.mark.parametrize("do_sample", [False, True])
def test_a_nan_that_cannot_matter_is_no_error(generate, do_sample):
    clean = generate(max_new_tokens=4)
    # The first sequence ends with its first token.
    settings = {"eos_token_id": int(clean[0, 4]), "max_new_tokens": 4, "streamer": Recorder()}
    expected = generate(**settings, suppress_tokens=[7])
    ban = transformers.SuppressTokensLogitsProcessor([7], clean.device)
    settings |= processors(spoil(0, 5), spoil(1, 5, 7), ban)
    if do_sample:
        settings |= {"do_sample": True, "top_k": 1}
    assert torch.equal(generate(**settings, **SAMP), expected)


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
    assistant, drafts = small_gpt2(1).to(model.device), []
    assistant.register_forward_hook(lambda *_: drafts.append(1))
    assert torch.equal(generate(slice(1), assistant_model=assistant, **SAMP), generate(slice(1)))
    assert drafts
    assert fallbacks(caplog) == ["beam search", "assisted generation"]


def test_what_cannot_be_honoured_is_refused(generate):
    with pytest.raises(ValueError, match="contrastive search needs custom_generate="):
        generate(penalty_alpha=0.5, top_k=4, **SAMP)
    with pytest.raises(ValueError, match="cannot be used with beam search"):
        generate(num_beams=2, streamer=Recorder(), **SAMP)


def assert_left_to_transformers(generate, caplog, monkeypatch, part, cause):
    """samp's draws differ from Transformers', so equal ones show who drew."""
    settings = {"do_sample": True, "repetition_penalty": 1.5, "top_p": 0.9, **SCORES}
    results = []
    for how in {}, SAMP, SAMP:
        torch.manual_seed(1)
        results.append(generate(**settings, **how))
    assert torch.equal(results[0].sequences, results[2].sequences)
    assert torch.equal(torch.stack(results[0].scores), torch.stack(results[2].scores))
    assert fallbacks(caplog) == [part]
    assert cause in caplog.text
    monkeypatch.setenv("SAMP_TRANSFORMERS", "strict")
    with pytest.raises(_engines.StrictError, match=re.escape(cause)):
        generate(**settings, **SAMP)


@pytest.mark.parametrize("version", ["4.57.1", "6.0.0", "50.1"])
def test_another_series_falls_back(generate, caplog, monkeypatch, version):
    monkeypatch.setattr(start_up.transformers, "__version__", version)
    assert_left_to_transformers(generate, caplog, monkeypatch, "sampling", f"this is {version}")


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("num_samples=1)", "num_samples=1, generator=generation_config.generator)", True),
        ("# token selection", "next_token_scores = next_token_scores * 2", True),
        ("del outputs", "outputs = None", False),
    ],
)
def test_a_changed_loop(generate, caplog, monkeypatch, tmp_path, old, new, matters):
    source = Path(transformers.generation.utils.__file__).read_text()
    assert old in source
    (tmp_path / "generation").mkdir()
    (tmp_path / "generation" / "utils.py").write_text(source.replace(old, new))
    monkeypatch.setattr(_engines.fingerprints, "source_folder", lambda _: tmp_path)
    anew = functools.cache(start_up._change_of_loop.__wrapped__)
    monkeypatch.setattr(start_up, "_change_of_loop", anew)
    if matters:
        assert_left_to_transformers(generate, caplog, monkeypatch, "sampling", "_sample in")
    else:
        generate(**SAMP)
        assert fallbacks(caplog) == []


def test_a_call_that_cannot_be_handed_back_is_an_error(generate, monkeypatch):
    monkeypatch.delattr(transformers.generation.utils, "GENERATION_MODES_MAPPING")
    with pytest.raises(RuntimeError, match="call generate without custom_generate"):
        generate(**SAMP)


def test_changed_processors_run_in_their_place(generate, caplog, monkeypatch):
    class_of_top_k, make = transformers.TopKLogitsWarper, transformers.TopKLogitsWarper.__init__
    monkeypatch.setattr(
        class_of_top_k,
        "__init__",
        lambda self, top_k, min_tokens_to_keep=1, soft=0: make(self, top_k),
    )
    monkeypatch.setattr(transformers.TemperatureLogitsWarper, "__call__", lambda self, _, x: x * 3)
    monkeypatch.setattr(transformers.SuppressTokensLogitsProcessor, "__call__", lambda s, _, x: x)
    settings = {"temperature": 0.5, "top_k": 9, "top_p": 0.9, "suppress_tokens": range(100)}
    settings |= {"do_sample": True, "max_new_tokens": 1, **SCORES}
    assert_same_scores(generate(**settings, **SAMP).scores, generate(**settings).scores)
    left = ["SuppressTokensLogitsProcessor", "TemperatureLogitsWarper", "TopKLogitsWarper"]
    assert fallbacks(caplog) == left
    assert "soft is new" in caplog.text


def test_an_old_gpu_falls_back(generate, caplog, monkeypatch):
    why_not = _engines.why_not_device
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (7, 5))
    monkeypatch.setattr(_engines, "why_not_device", lambda _: why_not("cuda"))
    assert_left_to_transformers(generate, caplog, monkeypatch, "sampling", "sm_75")


@pytest.mark.parametrize(
    ("program", "settings", "spoil", "cause"),
    [
        # A kernel loses its top-p, its history or its bans.
        ("draw", {"do_sample": True, "top_k": 0, "top_p": 0.3}, (3, lambda p: 1.0), "is wrong"),
        ("best", {"repetition_penalty": 1.5}, (4, lambda length: 0), "is wrong"),
        ("process", {"suppress_tokens": [3], **SCORES}, (1, lambda ids: ids + 1), "is wrong"),
        ("best", {"repetition_penalty": 1.5}, (1, lambda ids: ids.float()), "does not compile"),
    ],
)
def test_a_faulty_kernel_falls_back(generate, caplog, monkeypatch, program, settings, spoil, cause):
    """samp's draws differ from Transformers', so equal ones show who drew."""
    generate(**settings, **SAMP)
    plant(monkeypatch, getattr(programs, program), replacing(*spoil))
    monkeypatch.setattr(start_up, "_faults", {})
    monkeypatch.setattr(start_up, "_CHECKED_DEVICES", ("cpu", "cuda"))
    results = []
    for how in {}, SAMP:
        torch.manual_seed(1)
        output = generate(**settings, **how)
        results.append(getattr(output, "sequences", output))
    assert torch.equal(*results)
    assert fallbacks(caplog) == ["some processors" if program == "process" else "sampling"]
    assert cause in caplog.text
    monkeypatch.setenv("SAMP_TRANSFORMERS", "strict")
    with pytest.raises(_engines.StrictError, match=cause):
        generate(**settings, **SAMP)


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
