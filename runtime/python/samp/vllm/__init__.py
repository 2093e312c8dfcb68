"""Has vLLM sample with samp where SAMP_VLLM=1 is set. docs/vllm.md is the manual."""

import functools
from typing import Any

from samp import _engines

__all__ = ["register"]

_SERIES = "0.35"


def register() -> None:
    """The entry point, which vLLM calls in each of its processes."""
    if _engines.is_on("SAMP_VLLM"):
        import vllm

        _engines.check_version("vLLM", vllm.__version__, _SERIES)
        _watch_workers()


@functools.cache
def _watch_workers() -> None:
    """Only a worker may import the model runner, which a worker makes along with its device."""
    from vllm.v1.worker.worker_base import WorkerWrapperBase

    init_device = WorkerWrapperBase.init_device

    @functools.wraps(init_device)
    def init_device_and_watch(wrapper: Any) -> None:
        init_device(wrapper)
        from samp.vllm._runner import watch

        watch(wrapper.worker.model_runner)

    WorkerWrapperBase.init_device = init_device_and_watch
