"""The process of one vllm.LLM. It answers the calls of an `engine.Engine`."""

import gc
import os
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any, NamedTuple
from unittest import mock

from server.traffic import END_THINKING, START_THINKING, Request

# The first steps with every request in them may still follow a prompt.
_SETTLING_STEPS = 3


class Step(NamedTuple):
    time: float
    requests: int
    tokens: int


class Driver:
    def start(self, options: dict[str, Any]) -> dict[str, Any]:
        import vllm

        self._make_params = vllm.SamplingParams
        if options.pop("has_budgets", False):
            options["reasoning_config"] = _reasoning_by_ids()
        self._llm = vllm.LLM(worker_extension_cls="server.worker.Extension", **options)
        if options.get("load_format") == "dummy":
            self.worker("fill_weights")
        # As `vllm serve` does.
        gc.freeze()
        return {"vllm": vllm.__version__, **self.worker("facts")}

    def worker(self, name: str, *arguments: Any) -> Any:
        return self._llm.collective_rpc(f"bench_{name}", args=arguments)[0]

    def count_tokens(self, requests: list[Request]) -> int:
        return sum(len(each.outputs[0].token_ids) for each in self._run(requests))

    def generate(self, requests: list[Request]) -> list[dict[str, Any]]:
        """For each request its tokens, and a dictionary of scores for each that has them."""
        texts = []
        for result in self._run(requests):
            [output] = result.outputs
            rows = [*(result.prompt_logprobs or [])[1:], *(output.logprobs or [])]
            scores = [{token: each.logprob for token, each in row.items()} for row in rows]
            texts.append({"tokens": list(output.token_ids), "logprobs": scores})
        return texts

    def decode_rate(self, requests: list[Request]) -> float:
        """Tokens a second that reach this process, over the steps in which all requests decode."""
        core, steps = self._llm.llm_engine.engine_core, []
        get_output = core.get_output

        def timed() -> Any:
            step = get_output()
            tokens = sum(len(each.new_token_ids) for each in step.outputs)
            steps.append(Step(time.perf_counter(), len(step.outputs), tokens))
            return step

        gc.collect()
        with mock.patch.object(core, "get_output", timed):
            self._run(requests)
        # The last step also ends the requests.
        full = [each for each in steps if each.requests == len(requests)][_SETTLING_STEPS:-1]
        if len(full) < 2:
            raise _too_few_steps(len(full), len(requests))
        timed_steps = steps[steps.index(full[0]) + 1 : steps.index(full[-1]) + 1]
        return sum(each.tokens for each in timed_steps) / (full[-1].time - full[0].time)

    def step_times(self, requests: list[Request]) -> Any:
        """What `Clock.stop` gives, for the steps in which all requests decode."""
        self.worker("start_clock")
        self._run(requests)
        if not (steps := self.worker("stop_clock", len(requests))[_SETTLING_STEPS:]):
            raise _too_few_steps(0, len(requests))
        return steps

    def _run(self, requests: list[Request]) -> Any:
        """All are queued before the first step, so that two engines form the same batches."""
        llm = self._llm
        prompts = [{"prompt_token_ids": each.prompt} for each in requests]
        params = [self._make_params(ignore_eos=True, **each.settings) for each in requests]
        llm.sleep(level=0)
        llm.enqueue(prompts, params, use_tqdm=False)
        llm.wake_up(tags=["scheduling"])
        return llm.wait_for_completion(use_tqdm=False)


def _too_few_steps(steps: int, requests: int) -> RuntimeError:
    return RuntimeError(
        f"only {steps} steps could be timed with all {requests} requests; "
        "raise --tokens, or the options max_num_seqs and kv_cache_memory_bytes"
    )


def _reasoning_by_ids() -> Any:
    """A model with random weights has no tokenizer to spell the markers."""
    from vllm.config.reasoning import ReasoningConfig

    config = ReasoningConfig()
    config._reasoning_start_token_ids = START_THINKING
    config._reasoning_end_token_ids = END_THINKING
    config._natural_reasoning_end_token_ids = END_THINKING[-1:]
    return config


def _end_with_parent() -> None:
    """Nothing is ever written to the standard input, so a read returns when the parent is gone."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    # vLLM's processes join this group, and so end together.
    os.setpgrp()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    parent, driver = Connection(int(sys.argv[1])), Driver()
    while True:
        name, arguments = parent.recv()
        try:
            parent.send((getattr(driver, name)(*arguments), None))
        except Exception as error:
            traceback.print_exc()
            parent.send((None, f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    main()
