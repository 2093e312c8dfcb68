"""Has vLLM sample with samp where SAMP_VLLM is 1 or strict. docs/engines.md is the manual."""

import functools
import os
from typing import Any

from samp import _engines
from samp._engines import samplers

__all__ = ["register"]


def register() -> None:
    """The entry point, which vLLM calls in each of its processes."""
    has_samplers = bool(os.environ.get(samplers.VARIABLE, "").strip())
    if _engines.is_on("SAMP_VLLM"):
        # vLLM sets up no logger but its own.
        _engines.log_through("vllm")
        _watch_workers()
        if has_samplers:
            _add_processor()
    elif has_samplers:
        _engines.logger.warning("%s does nothing in vLLM without SAMP_VLLM=1", samplers.VARIABLE)


@functools.cache
def _add_processor() -> None:
    """Puts users' samplers before the custom logits processors. An error here stops the server."""
    from vllm.v1.engine.core import EngineCore
    from vllm.v1.worker.gpu.sample.logits_processor import loader

    load = loader._load_v2_logitsprocs

    def with_samplers(*arguments: Any, **keywords: Any) -> list[Any]:
        from samp._engines.vllm.processor import UserSamplers

        return [UserSamplers] * bool(samplers.configured()) + [*load(*arguments, **keywords)]

    loader._load_v2_logitsprocs = with_samplers
    _follow(EngineCore, "preprocess_add_request", _check_request)


def _check_request(core: Any, request: Any) -> None:
    """Only vLLM's Python front ends ask the processors. An error here fails just the request."""
    from vllm.exceptions import VLLMValidationError

    if (chain := samplers.configured()) and request.sampling_params is not None:
        try:
            chain.read(request.sampling_params.extra_args)
        except ValueError as error:
            raise VLLMValidationError(str(error)) from error


@functools.cache
def _watch_workers() -> None:
    """Only a worker may import the model runner, which a worker makes along with its device."""
    try:
        from vllm.v1.worker.worker_base import WorkerWrapperBase

        _follow(WorkerWrapperBase, "init_device", _watch_runner)
    except Exception as error:
        _engines.leave("vLLM", "sampling", repr(error))


def _watch_runner(wrapper: Any, *_: Any) -> None:
    """A runner makes its samplers when it loads the model."""
    try:
        from samp._engines.vllm.runner import take_over

        runner = wrapper.worker.model_runner
        _follow(runner, "load_model", lambda *_: take_over(runner))
    except Exception as error:
        _engines.leave("vLLM", "sampling", repr(error))


def _follow(owner: Any, name: str, then: Any) -> None:
    method = getattr(owner, name)

    @functools.wraps(method)
    def followed(*arguments: Any, **keywords: Any) -> Any:
        result = method(*arguments, **keywords)
        then(*arguments)
        return result

    setattr(owner, name, followed)
