"""Runs workloads in child processes, which compile side by side and then measure one at a time.

A workload is measured by the process that compiled it, so nothing is traced twice. A route that
crashes or hangs costs only that process: another goes on with the next route.
"""

import dataclasses
import importlib
import multiprocessing
import signal
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from comparison.cases import Case
from comparison.records import SAMP, Record

MAX_DETAIL = 300
# FlashInfer builds its CUDA modules on first use.
COMPILE_SECONDS = 3600
EXIT_SECONDS = 5


@dataclass(frozen=True)
class Attempt:
    """Announces a route, so that there is a record of it if the process never answers again."""

    record: Record


class WorkerError(Exception):
    """A process raised an error, ended or stopped answering."""


def describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:MAX_DETAIL]


def _serve(module_name: str, pipe: Connection) -> None:
    """Answers each request with any number of messages and then None."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        module = importlib.import_module(module_name)
        module.start()
        pipe.send(None)
        while True:
            function, arguments = pipe.recv()
            for message in getattr(module, function)(*arguments) or ():
                pipe.send(message)
            module.release()
            pipe.send(None)
    except (EOFError, ConnectionError):
        pass
    except Exception as error:
        pipe.send(WorkerError(describe(error)))


class _Worker:
    def __init__(self, module_name: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(module_name, far_end))
        self._process.start()
        far_end.close()
        self._started = False

    def request(self, function: str, *arguments: object) -> None:
        if not self._started:
            self.receive(COMPILE_SECONDS)
            self._started = True
        try:
            self.pipe.send((function, arguments))
        except OSError as error:
            raise WorkerError("the process ended while it was idle") from error

    def receive(self, seconds: float) -> Any:
        if not self.pipe.poll(seconds):
            raise WorkerError(f"no answer in {seconds:g} s")
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            raise WorkerError(f"the process ended with status {self._process.exitcode}") from None
        if isinstance(message, WorkerError):
            raise message
        return message

    def end(self, patience_seconds: float) -> None:
        self._process.join(patience_seconds)
        self._process.kill()
        self._process.join()


class Workers:
    """`module_name` has the functions of measure.py. `timeout` is in seconds, for each route."""

    def __init__(self, module_name: str, count: int, timeout: float) -> None:
        self._module_name = module_name
        self._timeout = timeout
        self._workers = [_Worker(module_name) for _ in range(count)]
        self._slot_of: dict[Case, int] = {}

    def close(self) -> None:
        for worker in self._workers:
            worker.pipe.close()
        deadline = time.monotonic() + EXIT_SECONDS
        for worker in self._workers:
            worker.end(max(0, deadline - time.monotonic()))

    def warm_up(self, jobs: Sequence[tuple[Case, Sequence[str]]]) -> Iterator[Case]:
        """Yields each case once it is compiled. Raises WorkerError if a process cannot start."""
        waiting = deque(jobs)
        busy: dict[int, Case] = {}
        while waiting or busy:
            for slot, worker in enumerate(self._workers):
                if waiting and slot not in busy:
                    case, peers = waiting.popleft()
                    worker.request("warm_up", case, peers)
                    busy[slot], self._slot_of[case] = case, slot
            ready = wait([self._workers[slot].pipe for slot in busy], COMPILE_SECONDS)
            for slot in [slot for slot in busy if not ready or self._workers[slot].pipe in ready]:
                try:
                    self._workers[slot].receive(0)
                except WorkerError:
                    self._replace(slot)
                yield busy.pop(slot)

    def measure(self, case: Case, peers: Sequence[str]) -> Iterator[Record]:
        slot = self._slot_of.get(case, 0)
        done: set[str] = set()
        while True:
            attempt = None
            try:
                self._workers[slot].request("measure", case, peers, done)
                while message := self._workers[slot].receive(self._timeout):
                    attempt = message.record if isinstance(message, Attempt) else None
                    if attempt is None:
                        done.add(message.label)
                        yield message
                return
            except WorkerError as error:
                self._replace(slot)
                # A neighbour has long since imported PyTorch.
                slot = (slot + 1) % len(self._workers)
                if attempt is None:
                    # No route is to blame, so trying again would end the same way.
                    yield Record(case, SAMP, "setup", detail=str(error))
                    return
                done.add(attempt.label)
                yield dataclasses.replace(attempt, detail=str(error))

    def _replace(self, slot: int) -> None:
        self._workers[slot].end(0)
        self._workers[slot] = _Worker(self._module_name)
