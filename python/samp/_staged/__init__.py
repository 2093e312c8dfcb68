"""Traced functions that are more than one program: they have a matrix product, or reduce rows.

plan.py cuts the trace into steps, and staged.py runs them. A step is a call of PyTorch, a program
(piece.py), or a walk over chunks of a head's logits (walk.py). docs/training.md is the manual.
"""

from samp._staged.staged import Staged

__all__ = ["Staged"]
