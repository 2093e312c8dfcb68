"""The process may end, or be interrupted, while samp compiles or runs."""

import os
import signal
import subprocess
import sys
import threading

import pytest

import samp

# PyTorch's import would take most of the time.
DAEMON = """
import atexit, sys, threading
sys.modules["torch"] = None
atexit.register(lambda: print(samp.argmax(x)[0]))
import numpy as np, samp

x, is_busy = np.eye(2, 8, 3, dtype=np.float32), threading.Event()
samp.argmax(x)

def work():
    for k in range(10**9):
        is_busy.set()
        {}

threading.Thread(target=work, daemon=True).start()
is_busy.wait()
threading.Event().wait(0.1)
sys.exit(7)
"""

CALLS = {
    "launches": "samp.argmax(x)",
    "traces": "samp.jit(lambda x: x * k).mlir(x)",
    "compiles": "samp.sample(np.zeros((2, 50000 + k), np.float32), 0, 0, top_k=9, top_p=0.5)",
}


@pytest.mark.parametrize("name", CALLS)
def test_the_process_ends_while_a_daemon_thread_is_in_a_call(name):
    command = [sys.executable, "-c", DAEMON.format(CALLS[name])]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (7, "3\n", "")


@pytest.mark.parametrize(("library", "cols"), [("numpy", 131080), ("torch", 131088)])
def test_ctrl_c_ends_a_warm_up_after_one_kernel(library, cols, monkeypatch):
    monkeypatch.setenv("SAMP_CACHE_MAX_MB", "0")
    module = pytest.importorskip(library)
    x = module.zeros((2, cols), dtype=module.float32)
    out = module.zeros(2, dtype=module.int64)
    before, is_over = samp.statistics().misses, threading.Event()

    def interrupt():
        while samp.statistics().misses == before and not is_over.wait(0.001):
            pass
        if not is_over.is_set():
            os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt), samp.warm_up(1, 100_000):
            samp.argmax(x, out=out)
    finally:
        is_over.set()
    interrupted = samp.statistics().misses
    with samp.warm_up(1, 100_000):
        samp.argmax(x, out=out)
    assert before < interrupted < samp.statistics().misses
