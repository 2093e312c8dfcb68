"""Times whole vLLM engines with the plugin off and on, and audits the tokens that it draws.

The engines share one card, each with a fixed KV cache, and no HTTP is involved. A part that fails
is recorded, the others go on, and the exit status is 1. The parts:

  throughput   Decoded tokens a second in the steps in which all requests decode: the median and
               the range of runs that alternate between the two engines. It runs late, and alone.
  samplers     The median step at the most --requests, by events on the device, with DRY and
               top-n-sigma: through SAMP_SAMPLERS ("own"), and as an ordinary logits processor with
               the plugin off. Changes are from the plugin's step without them. It too runs alone.
  audit        Judges every draw of mixed traffic in float64, inside the worker.
  greedy       Requires equal greedy text from both engines, and log-probabilities within 1e-4.
  greedy-drafts, probabilistic-drafts
               Both of those, with a draft model and three drafts.
  blocks       An audit of block verification, with three probabilistic drafts.
  own, own-greedy-drafts, own-probabilistic-drafts
               Audits in which half of the requests use DRY or top-n-sigma.
  invariant    Under VLLM_BATCH_INVARIANT, requires the same seeded texts alone and in a batch, and
               the same bits of log-probabilities in a prefill. Then an audit.
  processed    Asks for processed log-probabilities, from 20 tokens to the whole vocabulary.

In an audit, samp must make every draw, and none may be `wrong`: outside the row's kept set, not
the argmax of a greedy row, or accepted and not the draft. Ties and what rounding decides are
legal. `skew` is the Kolmogorov-Smirnov statistic of the draws times the root of their number; a
right sampler exceeds 2.7 once in a million audits. No kernel may load during an audit. `decided`
counts the draws whose best token a bad word, a thinking budget or a user's sampler changed, and
each must have some. Grammars are left out.
"""

import argparse
import json
import signal
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from server.engine import EngineError
from server.models import SHAPES
from server.parts import PARTS, TIMED_PARTS, UNTIMED_PARTS, Parts
from server.report import Report


class Formatter(argparse.ArgumentDefaultsHelpFormatter, argparse.RawDescriptionHelpFormatter):
    pass


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, got {text}")
    return number


def json_object(text: str) -> dict[str, Any]:
    if not isinstance(found := json.loads(text), dict):
        raise argparse.ArgumentTypeError(f"expected a JSON object, got {text}")
    return found


def parse_flags(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench server", description=__doc__, formatter_class=Formatter)
    add = parser.add_argument
    add(
        "--parts", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART", help="what to run"
    )
    add("--model", default="2-layer", help=f"a model's name or folder, or {', '.join(SHAPES)}")
    add("--drafter", help="the draft model, if not the model itself")
    add("--options", type=json_object, default={}, help="more arguments of vllm.LLM, as JSON")
    add("--draws", type=positive, default=100_000, help="the fewest draws in an audit")
    add("--requests", type=positive, nargs="+", default=[1, 32, 256], help="batches to time")
    add("--tokens", type=positive, default=64, help="output tokens; a prompt has twice as many")
    add("--runs", type=positive, default=5, help="timed runs of each engine for a cell")
    add("--jobs", type=positive, default=1, help="untimed parts that run side by side")
    add("--timeout", type=positive, default=900, help="seconds for an engine's start or one run")
    add("--out", type=Path, default=Path("build/server"), help="the folder for results and logs")
    return parser.parse_args(words)


def main(words: list[str]) -> int:
    flags = parse_flags(words)
    # The engines end with this process, and the results so far are on the disk.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    flags.out.mkdir(parents=True, exist_ok=True)
    report = Report(flags.out)
    parts = Parts(flags, report)

    def run(name: str) -> None:
        try:
            PARTS[name](parts)
        except Exception as error:
            if not isinstance(error, EngineError):
                traceback.print_exc()
            report.add("Parts that did not finish", {"part": name}, [str(error)])

    with ThreadPoolExecutor(flags.jobs) as pool:
        list(pool.map(run, [name for name in UNTIMED_PARTS if name in flags.parts]))
    for name in TIMED_PARTS:
        if name in flags.parts:
            run(name)
    print(f"\n{report.markdown()}")
    return int(report.has_failed)
