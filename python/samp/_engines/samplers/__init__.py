"""Users' own samplers: the functions that SAMP_SAMPLERS names, with each request's numbers.

A plugin gets the `Chain` from `configured`, fails a request for which `Chain.read` raises, keeps
what it read in a `Table`, and calls `apply` within its own traced step.
"""

from samp._engines.samplers.chain import VARIABLE, Chain, configured
from samp._engines.samplers.table import Table, apply, latest, sent

__all__ = ["VARIABLE", "Chain", "Table", "apply", "configured", "latest", "sent"]
