"""A whole vLLM engine on the CPU, which finds the plugin through its entry point."""

import vllm_setup  # isort: skip

import contextlib
import importlib
import importlib.metadata
import multiprocessing
import os
import re
import subprocess
import sys

import pytest
import tomllib
import tvm_ffi
from server import traffic

import samp
import samp.vllm
from samp import _engines

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

VOCAB = 1000
# The longest takes two chunks, and repeats itself so that n-grams foresee something.
PROMPTS = [[5, 6, 7], [9, 8, 9, 8] * 5, [400, 3, 77, 12, 400]]
FEW_TOKENS = [8, 9, 10]
XTC = {"xtc.threshold": 0.01, "xtc.probability": 0.5}


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    """With the entry points that installing samp would add, and a platform that needs no GPU."""
    folder = tmp_path_factory.mktemp("vllm")
    project = tomllib.loads((vllm_setup.ROOT / "pyproject.toml").read_text())["project"]
    groups = {**project["entry-points"], "vllm.platform_plugins": {"cpu": "vllm_platform:name"}}
    lines = [f"[{group}]\n{k} = {v}\n" for group, each in groups.items() for k, v in each.items()]
    (package := folder / "samp-0.dist-info").mkdir()
    (package / "METADATA").write_text("Name: samp\nVersion: 0\n")
    (package / "entry_points.txt").write_text("".join(lines))
    variables = {
        **vllm_setup.WITHOUT_GPU,
        "SAMP_VLLM": "strict",
        "SAMP_SAMPLERS": f"{traffic.SAMPLERS_FILE}:xtc",
        "SAMP_CACHE_DIR": vllm_setup.kernel_cache(tmp_path_factory),
        "VLLM_CACHE_ROOT": str(folder / "cache"),
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "HF_HUB_OFFLINE": "1",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        for name, value in variables.items():
            patch.setenv(name, value)
        yield importlib.import_module("vllm")


@pytest.fixture(scope="module")
def model(vllm, tmp_path_factory):
    from vllm.model_executor.models.gpt2 import GPT2LMHeadModel

    # Or vLLM would start another Python to look at the class.
    vllm.ModelRegistry.register_model("GPT2LMHeadModel", GPT2LMHeadModel)
    torch.manual_seed(0)
    sizes = {"n_positions": 64, "n_embd": 32, "n_layer": 1, "n_head": 2, "initializer_range": 0.3}
    config = transformers.GPT2Config(vocab_size=VOCAB, bos_token_id=0, eos_token_id=0, **sizes)
    made = transformers.GPT2LMHeadModel(config).eval()
    made.name_or_path = str(tmp_path_factory.mktemp("model"))
    made.save_pretrained(made.name_or_path)
    return made


def engine(vllm, model, **options):
    return vllm.LLM(
        model.name_or_path,
        skip_tokenizer_init=True,
        dtype="float32",
        enforce_eager=True,
        compilation_config={"custom_ops": ["none"]},
        max_model_len=64,
        max_num_seqs=4,
        max_num_batched_tokens=16,
        kv_cache_memory_bytes=1 << 20,
        **options,
    )


def start(vllm, model, **options):
    llm = engine(vllm, model, **options)
    [runner] = llm.collective_rpc(lambda worker: worker.model_runner)
    # On a GPU, vLLM always does this at start-up.
    runner.profile_run()
    assert type(runner.sampler).__name__ == "FusedSampler"
    return llm, runner


def generate(llm, params):
    """No kernel may be compiled."""
    samp.set_strict(True)
    try:
        return llm.generate(
            [{"prompt_token_ids": each} for each in PROMPTS], params, use_tqdm=False
        )
    finally:
        samp.set_strict(False)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """vLLM sets up its logger as it first starts, on whatever is stdout then."""
    with (tmp_path_factory.mktemp("log") / "vllm.txt").open("a+") as file:
        yield file


class Recording:
    """vLLM adds these to each worker."""

    def record_tokens(self):
        kind, self.drawn = type(self.model_runner.sampler), []
        sample = kind.__call__

        def recorded(*arguments):
            output = sample(*arguments)
            self.drawn += output.sampled_token_ids[output.num_sampled > 0, 0].tolist()
            return output

        kind.__call__ = recorded

    def recorded_tokens(self):
        return type(self.model_runner.sampler).__name__, self.drawn


def test_two_tensor_parallel_ranks_draw_the_same_tokens(vllm, model, log, monkeypatch):
    """It comes first, since the workers are forked, and so must not find a process group."""
    # The other tests check the kernels.
    monkeypatch.setattr(_engines, "warm_up", lambda *_: {})
    # Spawned workers would take far longer, and so would compiling the sharded embedding.
    monkeypatch.setattr("torch._dynamo.config.disable", True)
    for module in "cpu_worker", "gpu.model_runner":
        importlib.import_module(f"vllm.v1.worker.{module}")
    forking = multiprocessing.get_context("fork")
    monkeypatch.setattr("vllm.v1.executor.multiproc_executor.get_mp_context", lambda: forking)
    monkeypatch.setenv("VLLM_CPU_OMP_THREADS_BIND", "nobind")
    with contextlib.redirect_stdout(log):
        llm = engine(
            vllm, model, tensor_parallel_size=2, worker_extension_cls=f"{__name__}.Recording"
        )
    try:
        llm.collective_rpc("record_tokens")
        # None has a seed.
        params = [
            vllm.SamplingParams(top_p=0.9, max_tokens=3, ignore_eos=True, extra_args=each)
            for each in (None, XTC, XTC)
        ]
        texts = [each.outputs[0].token_ids for each in generate(llm, params)]
        first, second = llm.collective_rpc("recorded_tokens")
    finally:
        llm.llm_engine.engine_core.shutdown()
    assert first == second
    assert (first[0], sorted(first[1])) == (
        "FusedSampler",
        sorted(t for each in texts for t in each),
    )


@pytest.fixture(scope="module")
def llm(vllm, model, log):
    # The workers above have written to it.
    log.truncate(0)
    with contextlib.redirect_stdout(log):
        return start(vllm, model)[0]


def test_the_news_reach_vllms_log(llm, log):
    log.seek(0)
    text = log.read()
    assert re.search(r"INFO .* Sampling with samp", text)
    assert re.search(r"INFO .* samp compiled \d+ kernels", text)


def test_greedy_text_and_logprobs_are_those_of_transformers(vllm, model, llm):
    params = vllm.SamplingParams(
        temperature=0, repetition_penalty=1.5, max_tokens=6, logprobs=2, prompt_logprobs=1
    )
    for prompt, result in zip(PROMPTS, generate(llm, params), strict=True):
        [tokens] = model.generate(torch.tensor([prompt]), max_new_tokens=6, repetition_penalty=1.5)
        assert prompt + list(result.outputs[0].token_ids) == tokens.tolist()
        expected = model(tokens[None]).logits[0, :-1].log_softmax(-1)
        found = [*result.prompt_logprobs[1:], *result.outputs[0].logprobs]
        for token, scores, row in zip(tokens[1:].tolist(), found, expected, strict=True):
            assert {token, int(row.argmax())} <= scores.keys()
            for other, score in scores.items():
                assert score.logprob == pytest.approx(row[other].item(), abs=1e-4)
                assert score.rank == (row >= row[other]).sum()


def test_bad_arguments_for_a_sampler_fail_only_their_request(vllm, llm):
    with pytest.raises(Exception, match=r"the request lacks xtc\.probability"):
        generate(llm, vllm.SamplingParams(extra_args={"xtc.threshold": 0.1}))
    params = vllm.SamplingParams(extra_args=XTC, max_tokens=1, logprobs=1)
    assert [len(each.outputs[0].token_ids) for each in generate(llm, params)] == [1, 1, 1]


def test_the_core_refuses_bad_arguments_that_a_front_end_let_pass(vllm, llm):
    engine, params = llm.llm_engine, vllm.SamplingParams(extra_args=XTC)
    prompt = {"type": "token", "prompt_token_ids": PROMPTS[0]}
    request = engine.input_processor.process_inputs("0", prompt, params, ("generate",))
    request.sampling_params.extra_args = {"xtc": 1}
    with pytest.raises(vllm.exceptions.VLLMValidationError, match="the request lacks xtc"):
        engine.engine_core.add_request(request)


def test_a_seeded_text_is_the_same_with_speculation(vllm, model, llm):
    settings = {"temperature": 2, "top_k": 2, "frequency_penalty": 0.1, "max_tokens": 10}
    params = [
        vllm.SamplingParams(seed=seed, allowed_token_ids=FEW_TOKENS, **settings)
        for seed in range(3)
    ]
    without = [each.outputs[0].token_ids for each in generate(llm, params)]
    params[1].extra_args = XTC
    expected = [each.outputs[0].token_ids for each in generate(llm, params)]
    assert [a == b for a, b in zip(without, expected, strict=True)] == [True, False, True]
    ngrams = {
        "method": "ngram_gpu",
        "num_speculative_tokens": 2,
        "prompt_lookup_min": 1,
        "prompt_lookup_max": 2,
    }
    speculating, runner = start(vllm, model, speculative_config=ngrams, disable_log_stats=False)
    assert type(runner.rejection_sampler).__name__ == "FusedVerifier"
    assert [each.outputs[0].token_ids for each in generate(speculating, params)] == expected
    counts = {each.name: getattr(each, "value", None) for each in speculating.get_metrics()}
    accepted = counts["vllm:spec_decode_num_accepted_tokens"]
    assert 0 < accepted < counts["vllm:spec_decode_num_draft_tokens"]


def test_it_has_the_tvm_ffi_that_vllm_pins():
    assert f"apache-tvm-ffi=={tvm_ffi.__version__}" in importlib.metadata.requires("vllm")


def test_nothing_happens_until_it_is_turned_on():
    code = "import samp.vllm, sys; samp.vllm.register(); sys.exit('vllm' in sys.modules)"
    variables = {name: value for name, value in os.environ.items() if name != "SAMP_VLLM"}
    subprocess.run([sys.executable, "-c", code], env=variables, check=True)
