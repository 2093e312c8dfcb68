"""What the benchmark can run. Each part starts its own engines."""

import argparse
import contextlib
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from server import checks, models, traffic
from server.engine import Engine, EngineError
from server.report import Report

_FILTERS = {"temperature": 0.7, "top_k": 20, "top_p": 0.8}
TIMED_SETTINGS: dict[str, traffic.Settings] = {
    "greedy": {"temperature": 0},
    "t=.7 k=20 p=.8": _FILTERS,
    "the same with penalties": _FILTERS | {"presence_penalty": 1.5, "repetition_penalty": 1.05},
    "p=.95, 5 log-probabilities": {"top_p": 0.95, "logprobs": 5},
}
# A round penalty would make ties among bf16 logits, which the last bit of a product then decides.
_PENALTIES = {"repetition_penalty": 1.1731, "frequency_penalty": 0.137, "presence_penalty": 0.419}
_GREEDY_SETTINGS: dict[str, traffic.Settings] = {
    "plain": {},
    "penalties": _PENALTIES,
    "log-probabilities": {"logprobs": 5, "prompt_logprobs": 1},
}

_BOTH = traffic.DRY | traffic.TOP_N_SIGMA
# For an engine and a name: extra arguments, and one in how many requests has them.
_SAMPLER_CELLS: dict[tuple[str, str], tuple[traffic.Settings, int]] = {
    ("own", "none"): ({}, 1),
    ("own", "both"): (_BOTH, 1),
    ("own", "DRY"): (traffic.DRY, 1),
    ("own", "top-n-sigma"): (traffic.TOP_N_SIGMA, 1),
    ("own", "both, for 1 request in 16"): (_BOTH, 16),
    ("ordinary", "none"): ({}, 1),
    ("ordinary", "both"): (_BOTH, 1),
}

_RUN_ALONE = 8

# Engines share the card, so each is told the size of its KV cache.
_SHARING = {"gpu_memory_utilization": 0.02, "max_num_seqs": 256, "max_model_len": 1024}
_TIMED = _SHARING | {"kv_cache_memory_bytes": 12 << 30}
_UNTIMED = _SHARING | {
    "kv_cache_memory_bytes": 1 << 30,
    "max_num_batched_tokens": 2048,
    # For the driver, which makes a reasoning_config of it.
    "has_budgets": True,
    # torch.compile is slow to start, and may give two engines kernels that round differently.
    "compilation_config": {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"},
}


class Parts:
    def __init__(self, flags: argparse.Namespace, report: Report) -> None:
        self._flags, self._report = flags, report
        self._model = models.options_for(flags.model, flags.out / "models")

    def throughput(self) -> None:
        with self._engines("throughput", _TIMED, "off", "on") as (off, on):
            for name, settings in TIMED_SETTINGS.items():
                for count in self._flags.requests:
                    self._time(off, on, name, self._alike(on, count, settings))

    def samplers(self) -> None:
        sides = list(dict.fromkeys(side for side, _ in _SAMPLER_CELLS))
        with self._engines("samplers", _TIMED, *sides) as engines:
            plain, cells = self._alike(engines[0], max(self._flags.requests), _FILTERS), {}
            for (side, name), (arguments, period) in _SAMPLER_CELLS.items():
                requests, settings = [*plain], plain[0].settings | {"extra_args": arguments}
                requests[::period] = [each._replace(settings=settings) for each in plain[::period]]
                cells[side, name] = engines[sides.index(side)], requests
            times = self._in_turns(cells, "step_times")
        without = _medians(times["own", "none"])[0]
        for (side, name), runs in times.items():
            step, on_device, on_host = _medians(runs)
            each_run = [_medians([each])[0] for each in runs]
            row = {"engine": side, "samplers": name, "requests": len(plain), "step": round(step)}
            row["step, range"] = f"{min(each_run):,.0f} to {max(each_run):,.0f}"
            row["change"] = f"{step / without - 1:+.1%}"
            row |= {"sampling": round(on_device), "sampling on the host": round(on_host)}
            title = f"Microseconds a step with users' samplers, {self._flags.model}"
            self._report.add(title, row, runs=runs)

    def audit(self) -> None:
        with self._engines("audit", _UNTIMED, "on") as [engine]:
            self._audit_waves(engine, speculates=False)

    def greedy(self) -> None:
        with self._engines("greedy", _UNTIMED, "off", "on") as (off, on):
            self._compare_greedy(off, on)

    def speculation(self, drafting: str) -> None:
        options = self._with_drafts(drafting)
        with self._engines(f"{drafting}-drafts", options, "off", "on") as (off, on):
            self._compare_greedy(off, on)
            off.stop()
            self._audit_waves(on, speculates=True)

    def blocks(self) -> None:
        options = self._with_drafts("probabilistic", rejection_sample_method="block")
        with self._engines("blocks", options, "on") as [engine]:
            self._audit_waves(engine, speculates=True)

    def own_samplers(self, drafting: str | None) -> None:
        options = self._with_drafts(drafting) if drafting else _UNTIMED
        with self._engines(f"{drafting or 'no'}-drafts", options, "own") as [engine]:
            self._audit_waves(engine, speculates=bool(drafting), has_samplers=True)

    def invariant(self) -> None:
        with self._engines("invariant", _UNTIMED, "on", VLLM_BATCH_INVARIANT="1") as [engine]:
            settings = _FILTERS | _PENALTIES | {"logprobs": 5, "seed": 1}
            requests = self._alike(engine, engine.facts["max_num_seqs"], settings)
            together = engine("generate", requests)
            alone = [engine("generate", [each])[0] for each in requests[:_RUN_ALONE]]
            scoring = {"max_tokens": 1, "logprobs": 0, "prompt_logprobs": 0}
            prompts = [
                traffic.Request(each.prompt + text["tokens"], scoring)
                for each, text in zip(requests, together, strict=True)
            ]
            faults = checks.invariance_faults(together, alone, engine("generate", prompts))
            row = {"texts": len(together), "run alone": len(alone)}
            row["log-probabilities"] = sum(len(each["tokens"]) for each in together)
            self._report.add("Batch invariance", row, faults)
            self._audit_waves(engine, speculates=False)

    def processed(self) -> None:
        options = _UNTIMED | {"logprobs_mode": "processed_logprobs", "max_logprobs": -1}
        with self._engines("processed", options, "on") as [engine]:
            vocab_size = engine.facts["vocab_size"]
            with _audited(engine):
                delivered = 0
                for listed in (min(each, vocab_size) for each in (20, 300, 4096, vocab_size)):
                    settings = _FILTERS | _PENALTIES | {"logprobs": listed, "max_tokens": 2}
                    texts = engine("generate", traffic.alike(vocab_size, 2, 8, settings))
                    delivered += sum(len(each["tokens"]) for each in texts)
                    faults = checks.processed_faults(texts, listed, int(_FILTERS["top_k"]))
                    self._report.add("Processed log-probabilities", {"logprobs": listed}, faults)
                self._add_audit(engine, delivered, speculates=False)

    def _with_drafts(self, drafting: str, **more: Any) -> dict[str, Any]:
        config = {
            "method": "draft_model",
            "model": self._flags.drafter or self._model["model"],
            "num_speculative_tokens": 3,
            "draft_sample_method": drafting,
        }
        return _UNTIMED | {"speculative_config": config | more}

    def _time(self, off: Engine, on: Engine, name: str, requests: list[traffic.Request]) -> None:
        row: dict[str, Any] = {"setting": name, "requests": len(requests)}
        rates = self._in_turns({"off": (off, requests), "on": (on, requests)}, "decode_rate")
        for side, each in rates.items():
            row[side] = round(statistics.median(each), 1)
            row[f"{side}, range"] = f"{min(each):,.1f} to {max(each):,.1f}"
        before, after = map(statistics.median, rates.values())
        row["change"] = f"{after / before - 1:+.1%}"
        title = f"Decoded tokens a second, {self._flags.model}"
        self._report.add(title, row, off_runs=rates["off"], on_runs=rates["on"])

    def _in_turns(
        self, cells: dict[Any, tuple[Engine, list[traffic.Request]]], meter: str
    ) -> dict[Any, list[Any]]:
        """For each cell, what the driver's `meter` gives in each run."""
        results: dict[Any, list[Any]] = {name: [] for name in cells}
        for engine, requests in cells.values():
            brief = [each._replace(settings=each.settings | {"max_tokens": 8}) for each in requests]
            engine("count_tokens", brief)
        for run in range(self._flags.runs):
            for name in reversed(cells) if run % 2 else cells:
                engine, requests = cells[name]
                results[name].append(engine(meter, requests))
        return results

    def _compare_greedy(self, off: Engine, on: Engine) -> None:
        for name, settings in _GREEDY_SETTINGS.items():
            requests = self._alike(on, on.facts["max_num_seqs"], settings | {"temperature": 0})
            with ThreadPoolExecutor() as pool:
                runs = [pool.submit(each, "generate", requests) for each in (off, on)]
                before, after = (each.result() for each in runs)
            equal, gap, faults = checks.compare_texts(before, after)
            row = {"engine": on.name, "setting": name, "texts": len(after), "equal": equal}
            row["distinct tokens"] = len({token for each in after for token in each["tokens"]})
            self._report.add("Greedy text", row | {"log-probability gap": f"{gap:.1e}"}, faults)

    def _audit_waves(self, engine: Engine, *, speculates: bool, has_samplers: bool = False) -> None:
        facts, delivered = engine.facts, 0
        waves = traffic.waves(
            facts["vocab_size"], facts["max_num_seqs"], self._flags.tokens, has_samplers
        )
        with _audited(engine):
            while delivered < self._flags.draws:
                delivered += engine("count_tokens", next(waves))
                self._report.note("audit so far", engine=engine.name, **engine("worker", "tally"))
            self._add_audit(engine, delivered, speculates=speculates, is_mixed=True)

    def _add_audit(self, engine: Engine, delivered: int, **expected: bool) -> None:
        tally = engine("worker", "tally")
        faults = checks.audit_faults(tally, delivered, **expected)
        examples, drafts, accepted = map(tally.pop, ("examples", "drafts", "accepted"))
        row = {"engine": engine.name} | {name.replace("_", " "): n for name, n in tally.items()}
        row["rows"] = "{} to {}".format(*tally["rows"])
        row["decided"] = [f"{name}: {count:,}" for name, count in tally["decided"].items()]
        row["drafts accepted"] = f"{accepted / drafts:.0%} of {drafts:,}" if drafts else ""
        self._report.add("Audit", row, faults, examples=examples)

    def _alike(self, engine: Engine, count: int, settings: traffic.Settings) -> list[Any]:
        tokens = self._flags.tokens
        settings = settings | {"max_tokens": tokens}
        return traffic.alike(engine.facts["vocab_size"], count, 2 * tokens, settings)

    @contextlib.contextmanager
    def _engines(
        self, part: str, options: dict[str, Any], *sides: str, **variables: str
    ) -> Iterator[list[Engine]]:
        """The sides "on" and "own" have the plugin. "own" and "ordinary" have two samplers."""
        flags = self._flags
        options = merged(self._model | options, flags.options)
        ordinary = options | {"logits_processors": ["server.ordinary:Ordinary"]}
        with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
            engines = []
            for side in sides:
                log = flags.out / f"{part}-{side}.log"
                has_plugin, samplers = side in ("on", "own"), traffic.SAMPLERS * (side == "own")
                more = variables | {"SAMP_SAMPLERS": samplers}
                engines.append(Engine(log, has_plugin=has_plugin, timeout=flags.timeout, **more))
                stack.callback(self._stop, engines[-1])
            each_sides = [ordinary if side == "ordinary" else options for side in sides]
            list(pool.map(self._start, each_sides, engines))
            yield engines

    def _start(self, options: dict[str, Any], engine: Engine) -> None:
        began = time.monotonic()
        engine.facts = engine("start", options)
        row = {"engine": engine.name, "start, s": round(time.monotonic() - began), **engine.facts}
        self._report.add("Engines", row, options=options, samp_says=engine.samp_says())
        # Without samp's entry point, SAMP_VLLM does nothing, and two engines would agree in all.
        with _audited(engine):
            engine("count_tokens", [traffic.Request([1, 2], {"max_tokens": 1})])
            if bool(engine("worker", "tally")["by_samp"]) != engine.has_plugin:
                who = "vLLM's own code" if engine.has_plugin else "something other than vLLM"
                raise EngineError(f"{engine.name}: {who} drew the first token. Is samp installed?")

    def _stop(self, engine: Engine) -> None:
        engine.stop()
        if engine.has_plugin:
            self._report.add(
                "The plugin's log", {"engine": engine.name, "says": engine.samp_says()}
            )


UNTIMED_PARTS: dict[str, Callable[[Parts], None]] = {
    "audit": Parts.audit,
    "greedy": Parts.greedy,
    "greedy-drafts": partial(Parts.speculation, drafting="greedy"),
    "probabilistic-drafts": partial(Parts.speculation, drafting="probabilistic"),
    "blocks": Parts.blocks,
    "own": partial(Parts.own_samplers, drafting=None),
    "own-greedy-drafts": partial(Parts.own_samplers, drafting="greedy"),
    "own-probabilistic-drafts": partial(Parts.own_samplers, drafting="probabilistic"),
    "invariant": Parts.invariant,
    "processed": Parts.processed,
}
TIMED_PARTS = {"throughput": Parts.throughput, "samplers": Parts.samplers}
PARTS = UNTIMED_PARTS | TIMED_PARTS


@contextlib.contextmanager
def _audited(engine: Engine) -> Iterator[None]:
    engine("worker", "start_audit")
    yield
    engine("worker", "stop_audit")


def _medians(runs: list[Any]) -> list[float]:
    """Of each figure, over all steps of the runs."""
    steps = [step for each in runs for step in each]
    return [statistics.median(figures) for figures in zip(*steps, strict=True)]


def merged(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """The user's options win, but a dictionary such as speculative_config keeps our other keys."""
    both = [k for k, v in theirs.items() if isinstance(v, dict) and isinstance(ours.get(k), dict)]
    return ours | theirs | {key: merged(ours[key], theirs[key]) for key in both}
