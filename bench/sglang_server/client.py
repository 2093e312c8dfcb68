"""A server in processes of its own, with a log, and requests to it over HTTP."""

import contextlib
import json
import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from server.traffic import Settings

HOST = "127.0.0.1"
_BENCH = str(Path(__file__).resolve().parents[1])
_RATE = re.compile(r"#running-req: (\d+),.* gen throughput \(token/s\): ([\d.]+)")
_WITHOUT_PROXIES = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(self, log: Path, options: Settings, variables: dict[str, str], timeout: float):
        self._log, self._timeout, self._is_stopped = log, timeout, False
        with socket.create_server((HOST, 0)) as probe:
            self._port = probe.getsockname()[1]
        command = [sys.executable, "-m", "sglang_server.launch"]
        for name, value in (options | {"host": HOST, "port": self._port}).items():
            values = [] if value is True else value if isinstance(value, list) else [value]
            command += [f"--{name.replace('_', '-')}", *map(str, values)] * (value is not False)
        path = os.pathsep.join(filter(None, [_BENCH, os.environ.get("PYTHONPATH")]))
        with log.open("w") as output:
            self._process = subprocess.Popen(
                command,
                stdout=output,
                stderr=output,
                start_new_session=True,
                env=os.environ | variables | {"PYTHONPATH": path},
            )

    def wait(self) -> None:
        deadline = time.monotonic() + self._timeout
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection((HOST, self._port)):
                return
            time.sleep(0.2)
        raise RuntimeError(f"the server did not start; see {self._log}")

    def generate(self, prompts: list[list[int]], settings: list[Settings], **options: Any) -> Any:
        """They reach the scheduler together, so that two servers form the same batches."""
        params = [{"ignore_eos": True} | each for each in settings]
        body = json.dumps({"input_ids": prompts, "sampling_params": params, **options}).encode()
        url, headers = f"http://{HOST}:{self._port}/generate", {"Content-Type": "application/json"}
        request = urllib.request.Request(url, body, headers)
        try:
            with _WITHOUT_PROXIES.open(request, timeout=self._timeout) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            raise RuntimeError(f"{error.read().decode()}; see {self._log}") from None
        except OSError as error:
            raise RuntimeError(f"{error}; see {self._log}") from None

    def decode_rate(self, prompts: list[list[int]], settings: Settings, **options: Any) -> float:
        start = len(self._text())
        self.generate(prompts, [settings] * len(prompts), **options)
        return logged_rate(self._text()[start:], len(prompts))

    def samp_says(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"(?<=[\]:] )samp [a-z]+ .*", self._text())))

    def stop(self) -> None:
        if not self._is_stopped:
            self._is_stopped = True
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _text(self) -> str:
        return self._log.read_text(errors="replace")


def logged_rate(log: str, requests: int) -> float:
    """The scheduler's own figure. Its first interval has the prompts, and its last the replies."""
    rates = [float(rate) for count, rate in _RATE.findall(log) if int(count) == requests][1:-1]
    if not rates:
        raise RuntimeError(f"too few steps had all {requests} requests; raise --tokens")
    return statistics.harmonic_mean(rates)
