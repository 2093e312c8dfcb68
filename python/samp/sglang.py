"""Has SGLang sample with samp where SAMP_SGLANG=1 is set. docs/engines.md is the manual."""

import os

from samp import _engines
from samp._engines import samplers
from samp._engines.sglang import parts

__all__ = ["register"]

_SWITCH = "SAMP_SGLANG"


def register() -> None:
    """The entry point, which SGLang calls in each of its processes."""
    try:
        if _engines.is_on(_SWITCH):
            # A bad setting stops the server here.
            samplers.configured()
            _install()
        elif os.environ.get(samplers.VARIABLE, "").strip():
            _engines.logger.warning(
                "%s does nothing in SGLang without %s=1", samplers.VARIABLE, _SWITCH
            )
    except (ValueError, _engines.StrictError) as error:
        # SGLang would log any other exception, and serve without samp.
        raise SystemExit(str(error)) from error


def _install() -> None:
    try:
        from samp._engines.sglang.hooks import install

        install()
    except Exception as error:
        parts.leave_all(f"its hooks do not fit this SGLang: {error!r}")
        # Or else each process that SGLang starts would repeat the warning.
        os.environ[_SWITCH] = "0"
