"""The parts of the run. Each has two servers of its own."""

import argparse
import contextlib
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import transformers
from server import models, traffic
from server.report import Report
from server.traffic import Settings

from sglang_server import verdicts
from sglang_server.client import Server

PROMPT = 32
TEXTS = 64
GREEDY = {"temperature": 0}
FILTERS = {"temperature": 0.7, "top_k": 20, "top_p": 0.8}
PENALTIES = {"repetition_penalty": 1.1, "frequency_penalty": 0.2, "presence_penalty": 0.3}
BIASES = {"logit_bias": {str(token): token % 7 - 2.0 for token in range(0, 900, 3)}}
DRY = {
    f"dry.{name}": each for name, each in (verdicts.DRY | {"breakers": traffic.BREAKERS}).items()
}


def _logprobs(count: int, **more: Any) -> Settings:
    return {"return_logprob": True, "top_logprobs_num": count, **more}


def _drafts(algorithm: str, steps: int, topk: int, nodes: int, **more: Any) -> Settings:
    options = {"algorithm": algorithm, "num_steps": steps, "eagle_topk": topk, **more}
    return {f"speculative_{k}": v for k, v in (options | {"num_draft_tokens": nodes}).items()}


CHECKS: dict[str, Settings] = {
    "plain": {},
    "ngrams": {"speculative_algorithm": "NGRAM", "speculative_num_draft_tokens": 8},
    "trees": _drafts("STANDALONE", 3, 4, 8),
    "chains": _drafts("STANDALONE", 3, 1, 4),
}
# A name, sampling parameters, and other fields of the request.
TIMED: list[tuple[str, Settings, Settings]] = [
    ("Greedy", GREEDY, {}),
    ("Top-k and top-p", FILTERS, {}),
    ("The same with penalties", FILTERS | PENALTIES, {}),
    ("Top-p, 5 log-probabilities", {"top_p": 0.95}, _logprobs(5)),
]


class Parts:
    def __init__(self, flags: argparse.Namespace, report: Report) -> None:
        self._flags, self._report = flags, report
        self._started: list[Server] = []
        found = models.options_for(flags.model, flags.out)
        self._model = {"model_path": found.pop("model"), **found}
        config = transformers.AutoConfig.from_pretrained(self._model["model_path"])
        self._vocab_size = config.get_text_config().vocab_size

    def check(self, part: str) -> None:
        options = CHECKS[part]
        if options.get("speculative_algorithm") == "STANDALONE":
            options = options | {"speculative_draft_model_path": self._model["model_path"]}
        with self._servers(part, [TEXTS], options, traffic.SAMPLERS) as (off, on):
            for name, (figures, faults) in self._verdicts(off, on, has_drafts=bool(options)):
                self._report.add("Checks", {"part": part, "check": name, **figures}, faults)

    def throughput(self, wait_for_others: Callable[[], object]) -> None:
        with self._servers("throughput", self._flags.requests, {}, "") as servers:
            wait_for_others()
            for name, settings, fields in TIMED:
                cells = {
                    f"{count} at once": self._rates(servers, count, settings, fields)
                    for count in self._flags.requests
                }
                self._report.add("Tokens a second, off and on", {"settings": name, **cells})

    def stop(self) -> None:
        """The servers have sessions of their own, which an interrupt does not reach."""
        for server in self._started:
            server.stop()

    def _rates(self, servers: list[Server], count: int, settings: Settings, fields: Any) -> str:
        prompts, settings = self._prompts(count), settings | {"max_new_tokens": self._flags.tokens}
        for server in servers:
            server.generate(prompts, [settings | {"max_new_tokens": 3}] * count, **fields)
        runs = [
            [server.decode_rate(prompts, settings, **fields) for server in servers]
            for _ in range(self._flags.runs)
        ]
        return " / ".join(
            f"{statistics.median(each):,.1f} ({min(each):,.0f} to {max(each):,.0f})"
            for each in zip(*runs, strict=True)
        )

    def _verdicts(
        self, off: Server, on: Server, *, has_drafts: bool
    ) -> Iterator[tuple[str, verdicts.Verdict]]:
        prompts, tokens = self._prompts(TEXTS), self._flags.tokens

        def ask(server: Server, *kinds: Settings, **fields: Any) -> Any:
            settings = [kinds[i % len(kinds)] | {"max_new_tokens": tokens} for i in range(TEXTS)]
            return server.generate(prompts, settings, **fields)

        edits = GREEDY | PENALTIES, GREEDY, GREEDY | BIASES, GREEDY | PENALTIES | BIASES
        for name, kinds in ("greedy", [GREEDY]), ("with penalties and biases", edits):
            fields = _logprobs(20, logprob_start_len=0)
            theirs, ours = ask(off, *kinds, **fields), ask(on, *kinds)
            yield name, verdicts.same_text(theirs, ours, same_batches=not has_drafts)
            if not has_drafts:
                yield f"{name}, scores", verdicts.same_logprobs(theirs, ask(on, *kinds, **fields))

        warm = FILTERS | {"temperature": 1.2}
        replies = ask(on, warm, warm | PENALTIES, **_logprobs(int(warm["top_k"])))
        figures, faults = verdicts.fair_draws(replies, warm["top_p"])
        if has_drafts:
            gains = (_tokens_a_step(ask(server, FILTERS)) for server in (off, on))
            figures["tokens a step, off and on"] = " / ".join(f"{each:.2f}" for each in gains)
        yield "draws", (figures, faults)

        replies = ask(on, GREEDY | {"custom_params": DRY}, GREEDY)
        texts = [a + b["output_ids"] for a, b in zip(prompts, replies, strict=True)][::2]
        once = [GREEDY | {"max_new_tokens": 1}] * len(texts)
        scored = off.generate(texts, once, **_logprobs(20, logprob_start_len=0))
        yield "DRY", verdicts.follows_dry(texts, scored, tokens, self._vocab_size)

    def _prompts(self, count: int) -> list[list[int]]:
        return [each.prompt for each in traffic.alike(self._vocab_size, count, PROMPT, {})]

    @contextlib.contextmanager
    def _servers(
        self, part: str, batches: list[int], options: Settings, samplers: str
    ) -> Iterator[list[Server]]:
        flags = self._flags
        # Drafts need room too.
        length = PROMPT + flags.tokens + (64 if options else 8)
        common = {
            "max_running_requests": max(batches),
            "cuda_graph_bs_decode": batches,
            "context_length": 2 * length,
            "max_total_tokens": (max(batches) + 8) * length,
            # The servers share a card, and only the number of tokens is to limit their caches.
            "mem_fraction_static": 0.97,
            "decode_log_interval": 8,
            "random_seed": 0,
            **dict.fromkeys(["disable_radix_cache", "skip_server_warmup", "sleep_on_idle"], True),
        }
        options = self._model | common | options | flags.options
        with contextlib.ExitStack() as stack:
            servers = []
            for name, switch, named in ("off", "0", ""), ("on", "strict", samplers):
                variables = {"SAMP_SGLANG": switch, "SAMP_SAMPLERS": named}
                log = flags.out / f"{part}-{name}.log"
                servers.append(Server(log, options, variables, flags.timeout))
                stack.callback(servers[-1].stop)
                self._started.append(servers[-1])
            for server in servers:
                server.wait()
            self._report.note("started", part=part)
            yield servers
            said = servers[1].samp_says()
            faults = ["samp did not start"] * (not said)
            self._report.add("The plugin's log", {"part": part, "lines": said}, faults)


def _tokens_a_step(replies: list[Any]) -> float:
    steps: int = sum(each["meta_info"]["spec_verify_ct"] for each in replies)
    return sum(len(each["output_ids"]) - 1 for each in replies) / steps
