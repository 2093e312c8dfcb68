"""Stands in for comparison.measure in a worker process. A peer's name says how it behaves."""

import os
import time

from comparison.records import OK, Record
from comparison.workers import Attempt


def start():
    pass


def release():
    pass


def warm_up(case, peers):
    if "exits" in peers:
        os._exit(3)


def measure(case, peers, done):
    if case.rows == 0:
        raise MemoryError("no room for the inputs")
    for peer in peers:
        if peer in done:
            continue
        yield Attempt(Record(case, peer, ""))
        if peer == "exits":
            os._exit(3)
        if peer == "hangs":
            time.sleep(600)
        if peer == "raises":
            raise RuntimeError("illegal\naddress")
        yield Record(case, peer, "", status=OK, time_us=1, detail=str(os.getpid()))
