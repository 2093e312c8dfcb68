"""A whole SGLang server on the CPU, started as a user would, with requests over HTTP."""

import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from sglang_support import FOLDER, ROOT, SERVER_ARGUMENTS, save_model, torch

import samp

# The server prefills it in two chunks.
PROMPT = [5, 17, 60, 9, 33, 5]
LOG = FOLDER / "server.log"
# The server's logits differ from the model's by rounding, which can swap two tokens this close.
NEAR_TIE = 1e-4
EXAMPLES = ROOT / "examples" / "samplers.py"
SAMPLERS = {"SAMP_SAMPLERS": f"{EXAMPLES}:dry,{EXAMPLES}:top_n_sigma", "SAMP_SAMPLER_HISTORY": "64"}


def is_listening(port):
    """The log says that the server runs as soon as the port is bound, which is too early."""
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def model():
    return save_model()


@pytest.fixture(scope="module")
def generate(model):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = SERVER_ARGUMENTS | {"host": "127.0.0.1", "port": port, "chunked_prefill_size": 4}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in arguments.items()]
    command = [sys.executable, "-m", "sglang.launch_server", "--skip-server-warmup", *flags]
    without_proxies = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(settings, **options):
        settings = {"max_new_tokens": 12, "ignore_eos": True} | settings
        body = json.dumps({"input_ids": PROMPT, "sampling_params": settings, **options}).encode()
        url, headers = f"http://127.0.0.1:{port}/generate", {"Content-Type": "application/json"}
        with without_proxies.open(urllib.request.Request(url, body, headers), timeout=120) as reply:
            return json.load(reply)

    with LOG.open("w") as log:
        server = subprocess.Popen(
            command, stdout=log, stderr=log, start_new_session=True, env=os.environ | SAMPLERS
        )
    try:
        deadline = time.monotonic() + 600
        while not is_listening(port):
            assert server.poll() is None, LOG.read_text()
            assert time.monotonic() < deadline, LOG.read_text()
            time.sleep(0.5)
        yield post
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def logits_along(model, tokens):
    with torch.no_grad():
        return model(torch.tensor([PROMPT + tokens])).logits[0, len(PROMPT) - 1 : -1]


def assert_are_best(tokens, scores, count):
    assert len(tokens) == len(set(tokens)) == count
    best = scores.topk(count).values
    assert scores[tokens].tolist() == pytest.approx(best.tolist(), abs=NEAR_TIE)


def test_the_server_warms_samp_up(generate):
    assert LOG.read_text().count("samp compiled") == 1


def test_greedy_tokens_are_the_models(generate, model):
    tokens = generate({"temperature": 0})["output_ids"]
    assert tokens == logits_along(model, tokens).argmax(-1).tolist()


def test_mixed_requests_at_once(generate, model):
    def check(number):
        temperature, k = [1.0, 0.7, 2.0][number % 3], [0, 2, 2, 40][number % 4]
        reply = generate(
            {"temperature": temperature, "top_k": 4, "max_new_tokens": 4 + number},
            return_logprob=True,
            top_logprobs_num=k,
            token_ids_logprob=[3, 8] if number % 2 else None,
            return_sampling_mask=number == 5,
        )
        tokens, meta = reply["output_ids"], reply["meta_info"]
        expected = (logits_along(model, tokens) / temperature).log_softmax(-1)
        assert len(tokens) == 4 + number
        for step, token in enumerate(tokens):
            best = expected[step].sort(descending=True).values
            top = meta["output_top_logprobs"][step] if k else []
            listed = meta["output_token_ids_logprobs"][step] if number % 2 else []
            entries = [meta["output_token_logprobs"][step], *top, *listed]
            assert [each[1] for each in (entries[0], *listed)] == [token, *[3, 8] * (number % 2)]
            assert_are_best([each[1] for each in top], expected[step], k)
            for value, each, _ in entries:
                assert value == pytest.approx(expected[step, each].item(), abs=1e-4)
            assert expected[step, token] >= best[3] - NEAR_TIE
            if number == 5:
                assert_are_best(meta["output_token_sampling_mask"][step], expected[step], 4)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(12)))


def test_a_seeded_request_gets_samps_tokens(generate, model):
    tokens = generate({"temperature": 2.0, "top_p": 0.9, "sampling_seed": 7})["output_ids"]
    positions = torch.arange(len(tokens)) + len(PROMPT) - 1
    expected = samp.sample(logits_along(model, tokens) / 2, 7, positions, top_p=0.9, joint=True)
    assert tokens == expected.tokens.tolist()


@pytest.mark.parametrize("k", [2, 20])
def test_a_prompts_logprobs(generate, model, k):
    options = {"logprob_start_len": 0, "top_logprobs_num": k, "token_ids_logprob": [3, 8]}
    meta = generate({"max_new_tokens": 1}, return_logprob=True, **options)["meta_info"]
    with torch.no_grad():
        expected = model(torch.tensor([PROMPT])).logits[0, :-1].log_softmax(-1)
    fields = (meta[f"input_{name}_logprobs"][1:] for name in ("token", "token_ids", "top"))
    for each, token, own, listed, top in zip(expected, PROMPT[1:], *fields, strict=True):
        values, ids, _ = map(list, zip(own, *listed, *top, strict=True))
        assert ids[:3] == [token, 3, 8]
        assert_are_best(ids[3:], each, k)
        assert values == pytest.approx(each[ids].tolist(), abs=1e-4)


def test_a_users_sampler(generate, model):
    dry = runpy.run_path(str(EXAMPLES))["dry"]
    asked = {"dry.multiplier": 9, "dry.base": 2, "dry.allowed": 0}
    settings = {"temperature": 0, "max_new_tokens": 60}
    with ThreadPoolExecutor(2) as pool:
        replies = pool.map(generate, [settings, settings | {"custom_params": asked}])
        plain, tokens = (each["output_ids"] for each in replies)
    assert plain == logits_along(model, plain).argmax(-1).tolist() != tokens
    history = torch.tensor([-1] * (64 - len(PROMPT)) + PROMPT + tokens[:-1]).unfold(0, 64, 1)
    logits = logits_along(model, tokens)
    expected = dry(logits, history, torch.zeros(logits.shape[1], dtype=torch.bool), 9.0, 2, 0)
    assert tokens == expected.argmax(-1).tolist()
    with pytest.raises(urllib.error.HTTPError) as refused:
        generate({"custom_params": {"dry.base": 2}})
    assert refused.value.code == 400
    assert "lacks dry.multiplier" in refused.value.read().decode()


def test_biases_and_penalties(generate, model):
    settings = {"temperature": 0, "logit_bias": {"9": 100}, "frequency_penalty": 2}
    assert generate(settings)["output_ids"] == [9] * 12
    tokens = generate(settings | {"logit_bias": None})["output_ids"]
    logits = logits_along(model, tokens)
    for step, token in enumerate(tokens):
        logits[step + 1 :, token] -= 2
    assert tokens == logits.argmax(-1).tolist() != generate({"temperature": 0})["output_ids"]
