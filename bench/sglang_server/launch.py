"""SGLang's server, with the weights of `server.models` in place of its dummy ones."""

import itertools
import runpy
from typing import Any

from server.models import fill_weights
from sglang.srt.plugins.hook_registry import HookRegistry, HookType

_models = itertools.count()


def _fill(model: Any) -> None:
    """SGLang loads the target first."""
    fill_weights(model, is_drafter=next(_models) > 0)


# The processes that SGLang spawns import this module too.
HookRegistry.register(
    "sglang.srt.model_loader.loader.initialize_dummy_weights", _fill, HookType.REPLACE
)

if __name__ == "__main__":
    runpy.run_module("sglang.launch_server", run_name="__main__")
