"""Those of Transformers' logits processors that `samp.jit` traces as they are installed."""

from typing import Any

# Where those that depend on the length of the ids change what they do.
LENGTH = 8


def arguments(cols: int, device: str) -> dict[str, tuple[Any, ...]]:
    """For the constructor of each class. Ids under 4 make up the n-grams."""
    ends = [2, cols - 1]
    biases = [[[3], 1.5], [[cols - 2], -2.0], [[1, 2], 4.0], [[2, 2], 0.5], [[1, 3, 7], -1.0]]
    return {
        "AlternatingCodebooksLogitsProcessor": (3, cols // 4, cols // 2),
        "BarkEosPrioritizerLogitsProcessor": (ends, 1e-4, device),
        "EpsilonLogitsWarper": (3e-4,),
        "EtaLogitsWarper": (9e-4, -float("inf"), 1, device),
        "ExponentialDecayLengthPenalty": ((LENGTH - 3, 1.01), ends, 2),
        "ForcedBOSTokenLogitsProcessor": (1,),
        "ForcedEOSTokenLogitsProcessor": (LENGTH + 1, ends, device),
        "InfNanRemoveLogitsProcessor": (),
        "LogitNormalization": (),
        "MinLengthLogitsProcessor": (LENGTH, ends, device),
        "MinNewTokensLengthLogitsProcessor": (2, LENGTH - 2, 2, device),
        "MinPLogitsWarper": (0.05,),
        "NoBadWordsLogitsProcessor": ([[5], [1, 9], [2, 3, 11]], 2),
        "NoRepeatNGramLogitsProcessor": (3,),
        "RepetitionPenaltyLogitsProcessor": (1.2,),
        "SequenceBiasLogitsProcessor": (biases,),
        "SuppressTokensAtBeginLogitsProcessor": ([1, 7, cols - 3], LENGTH, device),
        "SuppressTokensLogitsProcessor": (range(0, min(cols, 900), 10), device),
        "TemperatureLogitsWarper": (0.7,),
        "TopHLogitsWarper": (0.4,),
        "TopKLogitsWarper": (50,),
        "TopPLogitsWarper": (0.9,),
        "TypicalLogitsWarper": (0.9,),
    }


NAMES = tuple(arguments(LENGTH, "cpu"))


def make(name: str, cols: int, device: str) -> Any:
    from transformers.generation import logits_process

    return getattr(logits_process, name)(*arguments(cols, device)[name])
