"""What a traced function reads from outside, and whether that is still as it was."""

from samp._trace.watch.recording import (
    current_tape,
    note_setting,
    outside_trace,
    recorded,
    with_gradients,
)
from samp._trace.watch.watch import Watch, Weak, is_held_weakly, pinned

__all__ = [
    "Watch",
    "Weak",
    "current_tape",
    "is_held_weakly",
    "note_setting",
    "outside_trace",
    "pinned",
    "recorded",
    "with_gradients",
]
