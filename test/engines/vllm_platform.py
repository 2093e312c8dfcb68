"""A platform plugin for vLLM's CUDA wheel on a machine with no GPU.

The wheel has vLLM's code for CPUs but not its compiled kernels, so attention goes to Triton's.
"""

import vllm.platforms.cpu
from vllm.v1.attention.backends.registry import AttentionBackendEnum


def name():
    return f"{__name__}.Platform"


class Platform(vllm.platforms.cpu.CpuPlatform):
    @classmethod
    def get_attn_backend_cls(cls, *arguments, **keywords):
        return AttentionBackendEnum.TRITON_ATTN.get_path()

    @classmethod
    def register_triton_kernel_overrides(cls):
        """Each worker calls this before it is made."""
        import torch
        import vllm_setup

        vllm_setup.use_plain_filters()
        # It binds memory to a NUMA node.
        torch.ops._C.init_cpu_memory_env = lambda nodes: None
        # Layers look these up, but use PyTorch's ops when vLLM's custom ones are off.
        torch.ops._C.gelu_new = torch.ops._C.silu_and_mul = None
        # Attention chooses its tiles by this.
        torch.cuda.get_device_capability = lambda device=None: (9, 0)
