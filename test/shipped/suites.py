"""Every program that ships."""

import importlib.util
import inspect
import random
import runpy
import sys
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import torch
from operands import NODES, Operands

import samp
from samp._check.reference import TYPES
from samp._check.trial import Trial
from samp._engines.samplers import Chain

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "test" / "python"))

import test_jit_random  # noqa: E402


class Suite(NamedTuple):
    # Takes rows, a device and a seed, and gives trials by name.
    make: object
    # Short rows are cheap to check, so a batch has this many times as many.
    more_rows: int = 1
    is_plugin: bool = False


@cache
def _chain():
    return Chain({name: _example("samplers.py")[name] for name in ("dry", "top_n_sigma")}, 1024)


def plugin(engine, cols, rows, device, seed):
    shipped = importlib.import_module(f"samp._engines.{engine}.calls").shipped
    options = {"chain": _chain()} if "chain" in inspect.signature(shipped).parameters else {}
    calls = shipped(cols, rows, device, seed, **options)
    return {name: Trial.of(call) for name, call in calls.items()}


def mlir_examples(rows, device, seed):
    trials = {}
    for path in sorted((ROOT / "examples").rglob("*.mlir")):
        program = samp.compile(path.read_text())
        arguments = program._ops()["arguments"]
        widest = max(arguments, key=lambda each: (each["shape"][1:] or [0])[0] or 0)
        cols, dtype = (widest["shape"][1:] or [2])[0], TYPES[widest["type"]]
        operands = Operands(
            cols, dtype if dtype.is_floating_point else torch.half, rows, device, seed
        )
        inputs = []
        for name, argument in zip(program.input_names, arguments, strict=True):
            length, *width = argument["shape"]
            # A static length is that of a vector along the columns.
            made = operands.normal(length) if length else operands.make(name, *map(_or_800, width))
            inputs.append(made.to(TYPES[argument["type"]]))
        trials[str(path.relative_to(ROOT))] = Trial(program, inputs)
    return trials


def _or_800(width):
    return width or 800


@cache
def _example(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def _trial(function, operands, *rest, given=(), **statics):
    """`rest` names what the function takes as *arguments, and `given` has operands by name."""
    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    given = dict(given)
    arguments = [given[each] if each in given else operands.make(each) for each in (*names, *rest)]
    return Trial.of(partial(function, *arguments, **statics))


def python_examples(rows, device, seed):
    """serving/step.py prints step.mlir, and the scripts call what `ops` does."""
    filters, trees = _example("filters.py"), _example("draft_trees.py")
    wide = Operands(32000, torch.bfloat16, rows, device, seed)
    narrow = Operands(256, torch.bfloat16, rows, device, seed)
    trials = {}
    for name in "transformers_order", "llama_cpp_order":
        trials[name] = _trial(filters[name], wide)
        settings = "temperature", "top_k", "top_p", "min_p"
        trials[f"draw by {name}"] = _trial(filters["draw"], wide, *settings, order=filters[name])
    trials["processed_logprobs"] = _trial(filters["processed_logprobs"], wide, most_kept=100)
    paths = {"path_scores": wide.make("path_scores", 4), "vocabulary": wide.make("ids")}
    trials["extend_drafts"] = _trial(trees["extend_drafts"], wide, given=paths, k=4)
    links = ("node_rows", "draft", "first_child", "next_sibling")
    tree = {name: wide.make(name, NODES) for name in links}
    trials["verify_tree"] = _trial(trees["verify_tree"], wide, given=tree, max_draft=3)
    router = _example("grouped_router.py")["route"]
    trials["route"] = _trial(router, narrow, given={"bias": narrow.normal(256) / 8})
    return trials


@cache
def _drawing(name):
    filter_ = _example("samplers.py")[name]
    return samp.jit(lambda x, seed, *rest: samp.sample(filter_(x.float(), *rest), seed, 0))


def samplers(rows, device, seed):
    example, wide = _example("samplers.py"), Operands(32000, torch.bfloat16, rows, device, seed)
    x, seeds, share = wide.hard.logits, wide.make("seed"), wide.normal(rows, 1).sigmoid()
    # So few tokens that they repeat.
    text = wide.integers(-1, 4, 300), wide.normal(wide.cols) > 1
    operands = {
        "top_n_sigma": [4 * share - 1],
        "typical": [share],
        "xtc": [share / 8, 0.7, share.flip(0)],
        "dry": [*text, share, 1.75, 2],
        "mirostat": [16 * share],
    }
    calls = {name: partial(_drawing(name), x, seeds, *each) for name, each in operands.items()}
    calls["mirostat_step"] = partial(example["mirostat_step"], x, seeds, 0, 16 * share, 5.0, 0.1)
    defaults = torch.tensor([*example["LLAMA_CPP"].values()], device=device)
    settings = defaults + wide.normal(rows, 1).relu() * wide.normal(rows, len(defaults)) / 8
    calls["llama_cpp_step"] = partial(example["llama_cpp_step"], x, seeds, 0, *text, settings)
    return {name: Trial.of(each) for name, each in calls.items()}


# They take x, a list of ids, and a value for each id.
_WORDS = {
    "sort": lambda x, ids, v: x.sort(-1),
    "sort of f32": lambda x, ids, v: (x.float() * v[:, :1]).sort(-1, descending=True),
    "median": lambda x, ids, v: x.median(-1),
    "running sums": lambda x, ids, v: ((x > 0).cumsum(-1), v.abs().cumsum(-1), v.cumprod(-1)),
    "scatter": lambda x, ids, v: x.float().scatter(1, ids, v),
    "scatter_reduce": lambda x, ids, v: x.float().scatter_reduce(1, ids, v, "amax"),
    "uniform": lambda x, ids, v: samp.uniform(ids[:, 0], ids[:, 1], cols=x.shape[-1]),
    "nan_last": lambda x, ids, v: samp.topk(x, 20, nan_last=True),
    "windows": lambda x, ids, v: x.roll(3, -1).unfold(-1, 4, 3).amax(-1),
    "isin": lambda x, ids, v: torch.isin(ids, torch.arange(0, 900, 9)),
}
_traced_word = cache(lambda name: samp.jit(_WORDS[name]))


def words(rows, device, seed):
    trials = {}
    for cols in 1000, 9000:
        made = Operands(cols, torch.bfloat16, rows, device, seed)
        given = made.hard.logits, made.make("ids", 100), made.normal(rows, 100)
        for name in _WORDS:
            trials[f"{name} of {cols}"] = Trial.of(partial(_traced_word(name), *given))
    return trials


@samp.jit
def _topk(logits, *, k, is_sorted=True):
    return samp.topk(logits, k, sorted=is_sorted)


@samp.jit
def _topk_of_range(logits, starts, lengths, *, k):
    return samp.topk(logits, k, starts=starts, lengths=lengths, sorted=False)


@samp.jit
def _draw(logits, seed, position, temperature):
    return samp.sample(logits, seed, position, temperature=temperature)


@samp.jit
def _filtered_draw(logits, seed, position, temperature, top_k, top_p, min_p):
    filters = {"top_k": top_k, "top_p": top_p, "min_p": min_p}
    return samp.sample(logits, seed, position, temperature=temperature, logprobs=5, **filters)


@samp.jit
def _truncated_draw(logits, seed, position, tokens, top_k, top_p, min_p):
    kept = samp.truncate(logits, top_k=top_k, top_p=top_p, min_p=min_p)
    return kept, samp.sample(kept, seed, position), samp.gather_logprobs(kept, tokens, 2)


@samp.jit
def choice_in_long_formula(logits, *, dtype=torch.float32):
    """Its outlined part takes one column, and has more parameters than travel in registers."""
    x = logits.float()
    terms = [x[:, each, None] for each in range(16)]
    first, second = (x[:, each].to(dtype)[:, None] for each in (16, 17))
    for each in terms * 17:
        x = samp.maximum(x, each) * 0.5
    return samp.where(x > terms[0], first, second)


def ops(rows, device, seed):
    """At sizes that take each algorithm."""
    trials = {}
    for function, cols, dtype, statics in [
        (_topk, 8, "f32", {"k": 2}),
        (_topk, 256, "bf16", {"k": 8}),
        (_topk, 256, "f32", {"k": 8}),
        (_topk, 32000, "f16", {"k": 50}),
        (_topk, 50257, "f32", {"k": 1024}),
        (_topk, 8192, "bf16", {"k": 512, "is_sorted": False}),
        (_topk_of_range, 200000, "bf16", {"k": 2048}),
        (_draw, 32000, "bf16", {}),
        (_filtered_draw, 1000, "f32", {}),
        (_filtered_draw, 151936, "bf16", {}),
        (choice_in_long_formula, 300, "f32", {}),
        (_truncated_draw, 3000, "f16", {}),
        (_truncated_draw, 151936, "bf16", {}),
    ]:
        name = f"{function.__name__.lstrip('_')} of {cols} {dtype} {statics or ''}".strip()
        trials[name] = _trial(function, Operands(cols, TYPES[dtype], rows, device, seed), **statics)
    return trials


@cache
def _benchmarked():
    programs = runpy.run_path(str(ROOT / "bench" / "programs.py"))["PROGRAMS"]
    return {each.__name__: samp.jit(each) for each, *_ in programs}


def rewritten_programs(rows, device, seed):
    x, y = (Operands(32000, torch.bfloat16, rows, device, seed + each) for each in (0, 1))
    arguments = x.hard.logits, y.hard.logits, x.integers(0, x.cols)
    return {name: Trial.of(partial(each, *arguments)) for name, each in _benchmarked().items()}


@cache
def _random_program(number):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(number)
        choose = random.Random(number)
        per_row, tables = test_jit_random.random_arguments(choose)
        source = test_jit_random.random_source(choose, per_row | tables)
    return samp.jit(test_jit_random.defined(source, samp)), per_row | tables


def random_programs(count, rows, device, seed):
    trials = {}
    for number in range(count):
        function, small = _random_program(number)
        logits = small["logits"]
        operands = Operands(logits.shape[1], logits.dtype, rows, device, seed)
        hard = operands.hard
        own = {
            "logits": hard.logits,
            "slot": operands.integers(-1, test_jit_random.SLOTS + 1),
            "position": operands.make("position"),
            "t": hard.temperature + 0.25,
            "k": hard.top_k,
            "p": hard.top_p,
        }
        arguments = [
            own.get(name, each).to(device, each.dtype) if torch.is_tensor(each) else each
            for name, each in small.items()
        ]
        trials[f"program {number}"] = Trial.of(partial(function, *arguments))
    return trials


def plugin_suites(vocabularies):
    return {
        f"{engine} {cols}": Suite(
            partial(plugin, engine, cols), min(max(210000 // cols, 1), 8), True
        )
        for cols in vocabularies
        for engine in ("sglang", "transformers", "vllm")
        # Its programs are traced from its own code.
        if engine != "transformers" or importlib.util.find_spec(engine)
    }


def all_suites(vocabulary, random_count):
    return {
        "ops": Suite(ops),
        "mlir": Suite(mlir_examples),
        "python": Suite(python_examples, 4),
        "samplers": Suite(samplers),
        "words": Suite(words),
        "rewritten": Suite(rewritten_programs),
        "random": Suite(partial(random_programs, random_count), 8),
        **plugin_suites([vocabulary]),
    }
