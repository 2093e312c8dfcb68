"""Those of Transformers' logits processors that `samp.jit` traces as they are installed."""

from typing import Any


def arguments(cols: int, device: str, length: int) -> dict[str, tuple[Any, ...]]:
    """For the constructor of each class. Those that count the ids act at this `length`."""
    ends = [2, cols - 1]
    biases = [[[3], 1.5], [[cols - 2], -2.0], [[1, 2], 4.0], [[2, 2], 0.5], [[1, 3, 7], -1.0]]
    return {
        "AlternatingCodebooksLogitsProcessor": (3, cols // 4, cols // 2),
        "BarkEosPrioritizerLogitsProcessor": (ends, 1e-4, device),
        "EpsilonLogitsWarper": (3e-4,),
        "EtaLogitsWarper": (9e-4, -float("inf"), 1, device),
        "ExponentialDecayLengthPenalty": ((length - 3, 1.01), ends, 2),
        "ForcedBOSTokenLogitsProcessor": (1,),
        "ForcedEOSTokenLogitsProcessor": (length + 1, ends, device),
        "InfNanRemoveLogitsProcessor": (),
        "LogitNormalization": (),
        "MinLengthLogitsProcessor": (length + 1, ends, device),
        "MinNewTokensLengthLogitsProcessor": (2, length - 1, 2, device),
        "MinPLogitsWarper": (0.05,),
        "NoBadWordsLogitsProcessor": ([[5], [1, 9], [2, 3, 11]], 2),
        "NoRepeatNGramLogitsProcessor": (3,),
        "RepetitionPenaltyLogitsProcessor": (1.2,),
        "SequenceBiasLogitsProcessor": (biases,),
        "SuppressTokensAtBeginLogitsProcessor": ([1, 7, cols - 3], length, device),
        "SuppressTokensLogitsProcessor": (range(0, min(cols, 900), 10), device),
        "TemperatureLogitsWarper": (0.7,),
        "TopHLogitsWarper": (0.4,),
        "TopKLogitsWarper": (50,),
        "TopPLogitsWarper": (0.9,),
        "TypicalLogitsWarper": (0.9,),
    }


NAMES = tuple(arguments(8, "cpu", 8))


def make(name: str, cols: int, device: str, length: int) -> Any:
    from transformers.generation import logits_process

    return getattr(logits_process, name)(*arguments(cols, device, length)[name])
