"""What a worker process does with a workload on the GPU: compile it, check it and time it."""

import contextlib
import dataclasses
import gc
import importlib
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

import graph_timing
import torch

from comparison import checks, records
from comparison.cases import Case
from comparison.options import LOGITS_VARIABLE
from comparison.pool import Pool
from comparison.problem import Problem, Route
from comparison.records import Record
from comparison.suites import ENGINE_SUITES
from comparison.workers import Attempt, describe

DEVICE = "cuda"
MODULES = {
    records.FLOOR: "floor_routes",
    records.SAMP: "samp_routes",
    records.EAGER: "torch_routes",
    records.COMPILED: "torch_routes",
    records.TRITON: "triton_routes",
    records.FLASHINFER: "flashinfer_routes",
    records.SGLANG: "sglang_routes",
    records.VLLM: "vllm_routes",
}
# Each failed import would otherwise be repeated for every workload.
_import_errors: dict[str, Exception] = {}


def start() -> None:
    if not torch.cuda.is_available():
        raise RuntimeError("PyTorch finds no CUDA device")
    importlib.import_module("samp")


def warm_up(case: Case, peers: Collection[str]) -> None:
    """Calls every route once, which compiles it. `measure` meets any error again and records it."""
    with contextlib.suppress(Exception):
        problem = _problem(case, rotate=False)
        for peer in peers:
            with contextlib.suppress(Exception):
                for route in routes_of(peer, problem):
                    with contextlib.suppress(Exception):
                        route.call(problem.inputs[0])


def release() -> None:
    """Leaves the card's memory to the other workers. Raises if a kernel has broken the context."""
    gc.collect(1)
    graph_timing.release_memory()


def measure(
    case: Case, peers: Collection[str], done: Collection[str]
) -> Iterator[Attempt | Record]:
    """Skips the routes whose labels are in `done`. An error that escapes ends the process."""
    problem = _problem(case, rotate=True)
    check = checks.check_for(problem)
    for peer in peers:
        try:
            routes = routes_of(peer, problem)
        except Exception as error:
            status = records.MISSING if isinstance(error, ModuleNotFoundError) else records.FAILED
            if peer not in done:
                yield Record(case, peer, "", status=status, detail=describe(error), setup=_setup())
            continue
        for route in routes:
            record = Record(case, peer, route.name, route.caveat, setup=_setup())
            if record.label not in done:
                yield Attempt(record)
                yield _measure_route(record, route, problem, check)


def routes_of(peer: str, problem: Problem) -> list[Route]:
    if peer in _import_errors:
        raise _import_errors[peer].with_traceback(None)
    try:
        module = importlib.import_module(f"comparison.{MODULES[peer]}")
    except Exception as error:
        _import_errors[peer] = error
        raise
    return [route for route in module.routes(problem) if route.peer == peer]


def _problem(case: Case, *, rotate: bool) -> Problem:
    path = os.environ.get(LOGITS_VARIABLE)
    pool = Pool(DEVICE, Path(path) if path else None) if case.suite in ENGINE_SUITES else None
    return Problem(case, DEVICE, rotate=rotate, pool=pool)


def _measure_route(record: Record, route: Route, problem: Problem, check: checks.Check) -> Record:
    try:
        if route.peer != records.FLOOR:
            check(route)
        peak_mib = _peak_bytes(route, problem.inputs[0]) / 2**20
    except Exception as error:
        torch.cuda.synchronize()
        if isinstance(error, checks.WrongResultError):
            return dataclasses.replace(record, status=records.WRONG, detail=str(error))
        return dataclasses.replace(record, detail=describe(error))
    # Outside the handler, since PyTorch cannot be trusted after a capture that failed.
    time_us = graph_timing.microseconds(route.call, problem.inputs)
    return dataclasses.replace(record, status=records.OK, time_us=time_us, peak_mib=peak_mib)


def _peak_bytes(route: Route, x: torch.Tensor) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    route.call(x)
    return int(torch.cuda.max_memory_allocated() - before)


def _setup() -> str:
    names = "samp", "torch", "triton", "flashinfer", "sglang", "vllm"
    versions = (f"{name} {sys.modules[name].__version__}" for name in names if name in sys.modules)
    return ", ".join([torch.cuda.get_device_name(), *versions])
