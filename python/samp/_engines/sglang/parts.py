"""The parts of SGLang that samp can take over."""

from samp import _engines
from samp._engines import samplers

SAMPLING, LOGPROBS, VERIFICATION = "sampling", "log-probabilities", "verification"
# It counts only with SAMPLING.
EDITS = "penalties and biases"
DRAFTING, BLOCKS = "drafting", "the verification of blocks"
# SGLang has no code for them, so a cause to leave them stops the server.
SAMPLERS = "users' samplers"
ALL = "sampling and verification"

# Empty until the start-up has checked them, so that a hook which SGLang applies alone does nothing.
taken: set[str] = set()


def leave_all(cause: str) -> None:
    refuse_samplers(cause)
    _engines.leave("SGLang", ALL, cause)


def refuse_samplers(cause: str) -> None:
    if samplers.configured():
        raise _engines.StrictError(f"{samplers.VARIABLE} is set, but cannot be served: {cause}")
