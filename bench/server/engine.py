"""A vLLM engine in processes of its own, with a log and a time limit for each call."""

import contextlib
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

_BENCH = str(Path(__file__).resolve().parents[1])
_SAMP_SAYS = re.compile(r"(?:Sampling with samp|(?<=[\]:] )samp [a-z]+ ).*")
_EXCEPTION = re.compile(r"\b[\w.]*(?:Error|Exception): .*")


class EngineError(RuntimeError):
    pass


class Engine:
    """Calling it runs a method of `driver.Driver`."""

    def __init__(self, log: Path, *, has_plugin: bool, timeout: float, **more: str) -> None:
        """`more` are environment variables."""
        self.name, self.has_plugin = log.stem, has_plugin
        self.facts: dict[str, Any] = {}
        self._log, self._timeout = log, timeout
        self._driver, theirs = multiprocessing.Pipe()
        variables = {
            "SAMP_VLLM": "strict" if has_plugin else "0",
            "SAMP_SAMPLERS": "",
            "PYTHONPATH": os.pathsep.join(filter(None, [_BENCH, os.environ.get("PYTHONPATH")])),
            "PYTHONUNBUFFERED": "1",
        }
        with theirs, log.open("w") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "server.driver", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                env=os.environ | variables | more,
            )

    def __call__(self, name: str, *arguments: Any) -> Any:
        deadline = time.monotonic() + self._timeout
        try:
            self._driver.send((name, arguments))
            while not self._driver.poll(0.5):
                if self._process.poll() is not None:
                    raise EOFError
                if time.monotonic() > deadline:
                    raise self._error(name, f"no answer in {self._timeout:g} s")
            answer, failure = self._driver.recv()
        except (EOFError, ConnectionError):
            raise self._error(name, "the process ended") from None
        if failure:
            raise self._error(name, failure)
        return answer

    def samp_says(self) -> list[str]:
        """The plugin's lines in the log: its warm-up, its self-check and what it leaves to vLLM."""
        return list(
            dict.fromkeys(match[0] for match in map(_SAMP_SAYS.search, self._lines()) if match)
        )

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.communicate()
        self._driver.close()

    def _error(self, call: str, failure: str) -> EngineError:
        """vLLM's front end says only that its core failed. The cause is in the log."""
        lines = [each for each in self._lines() if "WARNING" not in each]
        found = (match[0] for match in map(_EXCEPTION.search, lines) if match)
        causes = [each for each in dict.fromkeys(found) if each != failure]
        shown = [each[:300] for each in (failure, *causes[-3:])]
        return EngineError(f"{self.name}, in {call}: {' | '.join(shown)} (see {self._log})")

    def _lines(self) -> list[str]:
        return self._log.read_text(errors="replace").splitlines()
