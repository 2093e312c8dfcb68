"""Every suite. An op's workload is named by its rows, its columns, their type and its settings."""

import head
import host
import hunt
import ops
import plugin
import sglang_plugin
import shards
import steps
import traced
import training
import vllm_drafting
from case import COMPILED, EAGER, FLASHINFER, FLOOR, SGLANG, TRITON, Case

BATCHES = (1, 32, 256)


def _names(pattern: str, *rows: int) -> list[str]:
    return [pattern.format(each) for each in rows]


# S is the length of a draft, and the rows of an op with drafts are its requests.
SINGLE_OPS = [
    *_names("topk {} 128256 bf16 k=8", 1, 8, 64, 256, 1335),
    *_names("topk {} 128256 f16 k=8", 1, 256),
    *_names("topk {} 128256 f32 k=8", 1, 16, 1335),
    *_names("topk {} 151936 f32 k=50", 1, 64, 1024),
    "topk 1335 16 f32 k=2",
    "topk 16384 256 bf16 k=8",
    *_names("topk {} 131072 f32 k=2048 unsorted", 1, 64),
    *_names("topk {} 131072 f32 k=2048", 1, 64),
    *_names("count_ge {} 151552 f32", 1, 64, 1024, 8192),
    "count_ge 256 50257 bf16",
    "reject_greedy 1 i32 S=1",
    "reject_greedy 256 i32 S=2",
    *_names("reject_greedy 2048 i32 S={}", 1, 2, 8),
    "expand 2048 f32 S=2",
    *_names("reject_greedy {} 128256 bf16 from logits, S=4", 1, 64),
    *_names("gather_logprobs {} 151936 bf16 k=20", 1, 64, 256, 1024, 8192),
    *_names("sample {} 151936 f32 top_k=50 top_p=0.9", 1, 64, 1024),
    *_names("sample {} 151936 f32 top_p=0.9 peaked", 1, 64, 1024),
    *_names("sample {} 151936 f32 top_p=0.9", 1, 64, 1024),
    *_names("sample {} 151936 f32 no filter", 1, 64, 1024),
    "reject_random 64 128256 f32 S=4",
    "reject_random 64 128256 f32 S=4 draft_probs",
]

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
ENGINE_OPS = [
    *(f"sample {rows} 151936 bf16 {settings}" for settings in SETTINGS for rows in BATCHES),
    "argmax 256 151936 bf16 real",
    "log_softmax 1024 151936 bf16 real",
    *(
        f"indexer {rows} 131072 {scores} length={length}"
        for scores in ("f32 k=2048", "f32 k=512", "bf16 k=512")
        for length in (8192, 131072)
        for rows in (1, 64, 256)
    ),
    *_names("router {} 256 bf16", 1, 256, 16384),
]

# What costs far more than its neighbours.
CLIFFS = [
    *_names("sample {} 151936 bf16 real t=1 top_k=4096 top_p=0.99", *BATCHES),
    *_names("sample {} 151936 bf16 flat t=1 top_k=4096 top_p=0.95", *BATCHES),
    *_names("truncate {} 151936 bf16 real t=1 top_k=20 top_p=0.8", *BATCHES),
    *_names("truncate {} 151936 bf16 real t=1 top_p=0.95", *BATCHES),
    "indexer 256 131072 bf16 k=512 length=131072 smoothing=64",
]

_LIBRARIES = FLOOR, EAGER, COMPILED, TRITON, FLASHINFER
SUITES: dict[str, list[Case]] = {
    "targets": [ops.alone(name, _LIBRARIES) for name in SINGLE_OPS],
    "engines": [
        *(ops.in_engine(name, [SGLANG]) for name in ENGINE_OPS),
        *steps.CASES,
        *training.CASES,
    ],
    "programs": traced.CASES,
    "samplers": hunt.SAMPLERS,
    "processors": hunt.PROCESSORS,
    "generated": hunt.DRAWN,
    "cliffs": [ops.in_engine(name, []) for name in CLIFFS],
    "training": training.CASES,
    "head": head.CASES,
    "shards": shards.CASES,
    "host": host.CALLS,
    "first-call": host.FIRST_CALLS,
    "vllm-start": plugin.STARTS,
    "vllm": [*plugin.STEPS, *vllm_drafting.CASES],
    "sglang": sglang_plugin.CASES,
}
ON_REAL_LOGITS = {
    *("engines", "programs", "samplers", "processors", "generated", "cliffs"),
    *("vllm-start", "vllm", "sglang"),
}
