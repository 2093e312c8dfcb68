"""Puts samp's sampler and verifier in the place of a model runner's own."""

import functools
from typing import Any

from vllm import envs
from vllm.logger import init_logger
from vllm.platforms import current_platform
from vllm.v1.worker.gpu.sample.sampler import Sampler
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler

from samp._engines import log_fallback
from samp._native import __version__
from samp.vllm._sampler import FusedSampler
from samp.vllm._verifier import FusedVerifier

# The programs spell out each draft, and a program has a limit on its ops.
_MOST_DRAFTS = 32


def watch(runner: Any) -> None:
    """A runner makes its samplers when it loads the model."""
    if not (current_platform.is_cuda() or current_platform.is_cpu()):
        raise RuntimeError(
            f"samp needs an NVIDIA GPU, but vLLM runs on {current_platform.device_name}; "
            "unset SAMP_VLLM"
        )
    load_model = runner.load_model

    @functools.wraps(load_model)
    def load_model_and_take_over(*arguments: Any, **keywords: Any) -> None:
        load_model(*arguments, **keywords)
        take_over(runner)

    runner.load_model = load_model_and_take_over


def take_over(runner: Any) -> None:
    sampler, verifier = runner.sampler, getattr(runner, "rejection_sampler", None)
    # Pooling models and the early stages of a pipeline sample nothing.
    if sampler is None:
        return
    if reason := _why_not_sampler(sampler, verifier):
        log_fallback("vLLM", reason)
        return
    runner.sampler = FusedSampler(sampler, runner.model_config.max_logprobs)
    runner.sampler.scorer.install()
    if verifier is not None and (reason := _why_not_verifier(verifier)):
        log_fallback("vLLM", reason)
    elif verifier is not None:
        drafts = runner.speculator.draft_logits
        runner.rejection_sampler = FusedVerifier(verifier, runner.sampler, drafts)
    # Under vLLM's name, since its settings hide the news of other loggers.
    init_logger("vllm.samp").info("Sampling with samp %s", __version__)


def _why_not_sampler(sampler: Any, verifier: Any) -> str | None:
    if type(sampler) is not Sampler:
        return f"sampling with {type(sampler).__name__}"
    if verifier is not None and type(verifier) is not RejectionSampler:
        return f"sampling with {type(verifier).__name__}"
    if sampler.use_fp64_gumbel:
        return "sampling with use_fp64_gumbel"
    # A batch's settings pick the program, and two programs may round a sum differently.
    if envs.VLLM_BATCH_INVARIANT:
        return "sampling with VLLM_BATCH_INVARIANT"
    if sampler.req_states.num_speculative_steps > _MOST_DRAFTS:
        return f"sampling with more than {_MOST_DRAFTS} speculative tokens"
    return None


def _why_not_verifier(verifier: Any) -> str | None:
    if verifier.use_block_verification:
        return "block verification"
    if verifier.synthetic_conditional_rates is not None:
        return "synthetic verification"
    if verifier.fly_window_size:
        return "FLy verification"
    return None
