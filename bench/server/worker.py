"""Methods that vLLM adds to its worker, for `collective_rpc`."""

from typing import Any

import torch

from server import models
from server.audit import Audit
from server.clock import Clock


class Extension:
    model_runner: Any
    vllm_config: Any

    def bench_fill_weights(self) -> None:
        models.fill_weights(self.model_runner.get_model(), is_drafter=False)
        if (drafter := self.model_runner.get_draft_model()) is not None:
            models.fill_weights(drafter, is_drafter=True)

    def bench_facts(self) -> dict[str, Any]:
        runner, config = self.model_runner, self.vllm_config
        on_gpu = runner.device.type == "cuda"
        return {
            "device": torch.cuda.get_device_name(runner.device) if on_gpu else str(runner.device),
            "torch": str(torch.__version__),
            "flashinfer": bool(runner.sampler.use_flashinfer),
            "compile": config.compilation_config.mode.name,
            "graphs": config.compilation_config.cudagraph_mode.name,
            "vocab_size": config.model_config.get_vocab_size(),
            "max_num_seqs": config.scheduler_config.max_num_seqs,
        }

    def bench_start_clock(self) -> None:
        self._bench_clock = Clock(self.model_runner)

    def bench_stop_clock(self, rows: int) -> list[tuple[float, float, float]]:
        return self._bench_clock.stop(rows)

    def bench_start_audit(self) -> None:
        self._bench_audit = Audit(self.model_runner)

    def bench_tally(self) -> dict[str, Any]:
        return self._bench_audit.tally()

    def bench_stop_audit(self) -> None:
        self._bench_audit.close()
