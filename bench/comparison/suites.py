"""Every suite by its name, and the workloads of those that follow what engines run."""

from collections.abc import Callable

from comparison import cases, cliffs, records
from comparison.cases import VOCABULARY, Case

BATCHES = (1, 32, 256)
SETTINGS = (
    "real greedy",
    "real t=1",
    "real t=0.7 top_k=20 top_p=0.8",
    "real t=1 top_p=0.95",
    "real t=1 top_k=100 top_p=0.95",
    "real t=1 top_k=1024 top_p=0.99",
    "real t=1.5 min_p=0.02",
    "flat t=1 top_p=0.95",
    "real t=0.7 top_k=20 top_p=0.8 logprobs=5",
)
INDEXER_WIDTH = 131072


def sampler_cases() -> list[Case]:
    return [
        *(
            Case("sampler", "sample", rows, VOCABULARY, "bf16", settings)
            for settings in SETTINGS
            for rows in BATCHES
        ),
        Case("sampler", "argmax", 256, VOCABULARY, "bf16", "real"),
        Case("sampler", "log_softmax", 1024, VOCABULARY, "bf16", "real"),
    ]


def indexer_cases() -> list[Case]:
    return [
        Case("indexer", "indexer", rows, INDEXER_WIDTH, dtype, f"k={k} length={length}")
        for dtype, k in (("f32", 2048), ("f32", 512), ("bf16", 512))
        for length in (8192, INDEXER_WIDTH)
        for rows in (1, 64, 256)
    ]


def router_cases() -> list[Case]:
    return [Case("router", "router", rows, 256, "bf16", "") for rows in (1, 256, 16384)]


ENGINE_SUITES: dict[str, Callable[[], list[Case]]] = {
    "sampler": sampler_cases,
    "indexer": indexer_cases,
    "router": router_cases,
    "cliffs": cliffs.all_cases,
}
SUITES: dict[str, Callable[[], list[Case]]] = {
    "targets": cases.target_cases,
    "gpt2": cases.gpt2_cases,
    "warm": cases.warm_cases,
    "grid": cases.grid_cases,
    "scaling": cases.scaling_cases,
    **ENGINE_SUITES,
}


def peers_of(suite: str) -> tuple[str, ...]:
    if suite in ("scaling", "cliffs"):
        return ()
    return records.ENGINES if suite in ENGINE_SUITES else records.LIBRARIES
