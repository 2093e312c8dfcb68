"""Seeded programs with views, writes, `no_grad`, outside values and ranks 1 to 4.

Each runs in eager PyTorch and under `samp.jit`, on two sets of inputs, and the values and gradients
must agree. A line that the tracer refuses is taken out, and the rest still runs. As a script:

    python test/python/generated.py --programs 10000 --processes 16 --device cuda

With --laws it draws the formulas of laws.py instead, and compares rewrites on and off.
"""

import argparse
import collections
import math
import multiprocessing
import os
import random
import re
import sys
import tempfile
import time
import traceback
import types
import warnings

import eager
import laws
import torch

import samp

# So many programs take the same inputs, and share their kernels.
GROUP = 10
# In seconds, for a group.
PATIENCE = 60
FILE = "<generated>"
PARAMETERS = "x, y, t, bias, ids, real, whole, flag"

# {new} is a new name, {a} and {b} are earlier values, {w} is one that may be written to, and {g} is
# one of those with groups. Other names in braces stand for any of their WORDS.
VIEWS = [
    "{new} = {w}[..., {index}]",
    "{new} = {w}[..., {index}]",
    "{new} = {g}[..., {index}, :]",
    "{new} = {g}[..., {index}, {index}]",
    "{new} = {w}[..., None]",
    "{new} = {w}[..., None, {index}]",
    "{new} = {w}.{alias}",
    "{new} = {w}.{alias}",
    "{new} = {w}.{reshape}(*{w}.shape[:-1], 2, -1)",
    "{new} = {w}.unflatten(-1, (-1, 2))",
    "{new} = {g}.flatten(-2)",
    "{new} = {g}.{groups}[{end}]",
    "{new} = {w}.flatten(0, -2).mul({number}).view_as({w})",
    "{new} = {w}.{parts}[{end}]",
    "{new} = {w}.select(-1, {end})",
    "{new} = {w}.unsqueeze(-1)",
    "{new} = {w}.squeeze(-1)",
    "{new} = {w}.expand_as({a})",
]
WRITES = [
    "{w} {plus}= {number}",
    "{w} {plus}= {b} * 1",
    "{w}.{method}_({b}.clone())",
    "{w}[..., {index}] = {number}",
    "{w}[..., {index}] = {b}[..., {index}].clone()",
    "{w}[..., {index}] = {b} * {number}",
    "{g}[..., {index}, {index}] = {number}",
    "{g}[..., {index}, {index}] {plus}= {b}[..., :1].clone()",
    "{g}[..., {index}, :] = {g}[..., {index}, :] * 2",
    "{w}[..., {index}] {plus}= {number}",
    "{w}[..., {columns}] = {number}",
    "{w}.{filling}",
]
COPIES = [
    "{new} = {a} {plus} {b}",
    "{new} = {a} {plus} {number}",
    "{new} = {number} {plus} {a}",
    "{new} = {a} {plus} {b}[..., None]",
    "{new} = helper({a})",
    "{new} = {a}.clone()",
    "{new} = torch.{maker}({a})",
    "{new} = {a}.sum(-1, keepdim={bool})",
    "{new} = {a}[..., {columns}]",
    "{new} = {a}.gather(-1, ids)",
    "{new} = {a}.flip(-1)",
    "{new} = torch.{join}([{a}, {b}], -1)",
    "{new} = {a}.scatter_add(-1, ids, {b}[..., :2])",
    "{new} = {a} if isinstance({either}, {kind}) else -{a}",
]
# These jump, so they come before anything that rounds.
STEPS = [
    "{new} = {a}.{extreme}(-1, keepdim={bool})",
    "{new} = {a}.{selection}(-1).values",
    "{new} = torch.{choice}({a}, {b})",
    "{new} = torch.where({a} > {number}, {a}, {b})",
    "{new} = {a}.clamp({bounds})",
    "{new} = {a}.{kink}()",
    "{new} = {a} % {divisor}",
    "{w}.clamp_({bounds})",
    "{w}[{b} > {number}] = {number}",
    "{w}.masked_fill_({b} < 0, {number})",
    "{w}.scatter_(-1, ids, 0.5)",
]
# By the rank, these are along the columns or across the rows.
BY_RANK = [
    "{new} = {w}[:, {index}]",
    "{new} = {w}[..., {index}, :]",
    "{w}[:, {index}] = {number}",
    "{new} = {a}.{any_dim}({axis})",
    "{new} = {a}.{any_dim}({axis})",
    "{new} = {g}.{any_dim}(-2)",
    "{new} = {g}.{any_dim}(-2)",
    "{new} = {w}.select({axis}, {end})",
    "{new} = torch.{join}([{a}, {b}], {axis})",
]
ROUNDING = [
    "{new} = {a}.{smooth}(-1)",
    "{new} = {g}.{smooth}(-2)",
    "{new} = {a}.{curve}()",
    "{w}.{curve}_()",
]
WORDS = {
    "index": ["0", "-1", "1", "whole", ":2", "1:", "::2", "-2:", "1:3", ":"],
    "columns": ["[1, 0]", "[-1]", "[True, False, False, True]", "[False, True]"],
    "axis": ["-2", "0", "1", "2", "3"],
    "any_dim": ["sum", "amax", "flip", "unsqueeze", "squeeze", "cumsum"],
    "groups": ["unbind(-2)", "chunk(2, -2)"],
    "end": ["0", "-1"],
    "alias": ["float()", "contiguous()", "detach()", "to(torch.float32)", "narrow(-1, 1, 1)"],
    "reshape": ["view", "reshape"],
    "parts": ["unbind(-1)", "chunk(2, -1)", "split(1, -1)", "split(3, -1)"],
    "plus": ["+", "-", "*"],
    "method": ["add", "mul", "copy", "sub"],
    "filling": ["zero_()", "fill_(2)", "neg_()"],
    "maker": ["zeros_like", "tensor", "as_tensor", "square"],
    "join": ["cat", "stack"],
    "bool": ["True", "False"],
    "either": ["x", "real", "whole", "flag", "real * 2", "whole + flag", "x.sum(-1, keepdim=True)"],
    "kind": ["torch.Tensor", "float", "int", "bool"],
    "number": [
        *("0.5", "-1", "2", "real", "whole", "(1 - real)", "(flag + flag)", "(whole // 2)"),
        *("scale", "settings.shift", "table['gain']"),
    ],
    "divisor": ["0.75", "-2"],
    "bounds": ["-1, 1", "min=0", "max=real", "min=y, max=y * y", "-real, real"],
    "extreme": ["amax", "amin"],
    "selection": ["max", "min"],
    "choice": ["maximum", "minimum", "fmax"],
    "kink": ["abs", "relu", "floor"],
    "smooth": ["softmax", "log_softmax", "logsumexp", "mean", "cumsum"],
    "curve": ["tanh", "sigmoid"],
}


def arguments_for(choose, leading, cols):
    """Quarters, so that sums are exact and ties are many."""

    def filled(shape, low, high):
        count = torch.Size(shape).numel()
        return torch.tensor([choose.randrange(low, high) for _ in range(count)]).view(shape)

    rows = [filled((*leading, *cols), -6, 7) / 4 for _ in "xy"]
    t, bias = filled(leading, -6, 7) / 4, filled(cols or (4,), -6, 7) / 4
    numbers = choose.choice([0.25, 1.5]), choose.choice([-2, -1, 0, 1]), choose.random() < 0.5
    return *rows, t, bias, filled((*leading, 2), 0, 2), *numbers


class Outside:
    """The globals of the programs. A helper among them has a closure."""

    def __init__(self):
        factor = 1

        def set_factor(value):
            nonlocal factor
            factor = value

        self._set_factor = set_factor
        self.names = {"torch": torch, "helper": lambda x: x * factor}
        self.names |= {"settings": types.SimpleNamespace(), "table": {}}

    def set(self, values):
        self.names["scale"], self.names["settings"].shift, self.names["table"]["gain"] = values[:3]
        self._set_factor(values[3])


class Group:
    def __init__(self, number):
        choose = random.Random(f"group {number}")
        span = choose.choice([0, 1, 1, 1, 1, 2, 2, 2, 3, 3])
        cols = (choose.choice([4, 4, 6]),) if span else ()
        first = [choose.choice([1, 2, 4]) for _ in range(max(span, 1))]
        self.leadings = [tuple(first), tuple(3 if each > 1 else 2 for each in first)]
        self.inputs = [arguments_for(choose, each, cols) for each in self.leadings]
        values = [choose.choice([0.5, -1, 2]) for _ in range(4)]
        self.values = [values, list(values)]
        if choose.random() < 0.3:
            self.values[1][choose.randrange(4)] = 1.5
        self.outside = Outside()

    def function(self, lines):
        source = "\n    ".join([f"def program({PARAMETERS}):", *lines])
        exec(compile(source, FILE, "exec"), self.outside.names)
        return self.outside.names.pop("program")

    def outcomes(self, function, device):
        """What is outside changes between the first call and its backward."""

        def call(*given):
            results = function(*given)
            self.outside.set(self.values[1])
            return results

        self.outside.set(self.values[0])
        return [eager.outcome(call, each, device) for each in self.inputs]


class Writer:
    """Tries each line in PyTorch, and keeps those that it takes."""

    def __init__(self, group, seed):
        self._group, self._choose, self._seed = group, random.Random(seed), seed
        self.lines, self._names = [], []
        group.outside.set(group.values[0])
        self._scopes = []
        for given in group.inputs:
            scope = dict(zip(PARAMETERS.split(", "), given, strict=True))
            for name in "x", "y", "t", "bias":
                scope[name] = scope[name].clone().requires_grad_()
            self._scopes.append(group.outside.names | scope)

    def write(self):
        choose = self._choose
        self._add([f"{{new}} = {choose.choice(['x * 1', 'x + y', 'x.clone()'])}"])
        for _ in range(choose.randint(4, 8)):
            self._add(choose.choice([VIEWS, VIEWS, WRITES, WRITES, COPIES, STEPS] * 2 + [BY_RANK]))
        for _ in range(choose.randint(0, 3)):
            self._add(choose.choice([ROUNDING, ROUNDING, VIEWS, WRITES]))
        leading = len(self._group.leadings[0])
        kept = [name for name in self._names if self._has_rows(name)]
        for name in dict.fromkeys([*kept[:1], *kept[-2:]]):
            flat = f".flatten({leading})" if self._scopes[0][name].ndim > leading + 1 else ""
            self.lines.append(f"results.append({name}.clone(){flat})")
        return self.lines

    def _has_rows(self, name):
        pairs = zip(self._scopes, self._group.leadings, strict=True)
        return all(scope[name].shape[: len(leading)] == leading for scope, leading in pairs)

    def _add(self, templates):
        choose, new = self._choose, f"v{self._seed}_{len(self._names)}"
        for _ in range(8):
            names = {key: choose.choice(["x", "y", "t", "bias", *self._names * 2]) for key in "ab"}
            names |= {"new": new, "w": choose.choice([*self._names, *self._names[-1:]] or ["x"])}
            rank = len(self._group.leadings[0]) + 2
            grouped = [each for each in self._names if self._scopes[0][each].ndim == rank]
            names["g"] = choose.choice(grouped or ["nothing"])
            line = re.sub(
                r"\{(\w+)\}",
                lambda found, names=names: names.get(found[1]) or choose.choice(WORDS[found[1]]),
                choose.choice(templates),
            )
            if choose.random() < 0.15:
                line = f"with torch.no_grad(): {line}"
            try:
                for scope in self._scopes:
                    exec(line, scope)
            except (RuntimeError, IndexError, TypeError, NameError):
                continue
            self.lines.append(line)
            self._names += [new] * (new in line)
            return


def body(lines):
    return ["results = []; assert x.shape[0] == y.shape[0] == t.shape[0]", *lines, "return results"]


def without(lines, index):
    """Drops a line, and those that need what it defines."""
    kept, lost = lines[:index], set()
    for place, line in enumerate(lines[index:]):
        if place == 0 or lost & set(re.findall(r"v\d+_\d+", line)):
            lost |= set(re.findall(r"(v\d+_\d+) = ", line))
        else:
            kept.append(line)
    return kept


def accepted(group, lines, counts):
    """The lines that both take."""
    while any(each.startswith("results") for each in lines):
        function = group.function(body(lines))
        try:
            group.outside.set(group.values[0])
            samp.jit(function).explain(*group.inputs[0])
        except Exception as error:
            if not eager.is_refusal(error, FILE):
                raise
            counts["lines refused"] += 1
            lines = without(lines, int(str(error).split(":")[1]) - 3)
            continue
        try:
            group.outcomes(function, "cpu")
        except RuntimeError:
            # A write has spoilt what PyTorch's backward needs, or changed a view illegally.
            writes = [i for i, each in enumerate(lines) if not re.search(r"_\d+ = |^results", each)]
            lines = without(lines, writes[-1] if writes else 0)
            continue
        return lines
    return []


def compare(group, lines, device):
    function = group.function(body(lines))
    pairs = zip(group.outcomes(samp.jit(function), device), group.outcomes(function, "cpu"))  # noqa: B905
    for got, expected in pairs:
        eager.assert_same(got, expected)


def run_group(number, device):
    """Counts, and a report for each program that failed."""
    group, counts, failures, programs = Group(number), collections.Counter(), [], {}

    def attempt(name, lines, action):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return action()
        except Exception:
            shapes = [tuple(each[0].shape) for each in group.inputs]
            failures.append(
                "\n".join([f"{name}, x of {shapes}:", *lines, traceback.format_exc(-1)])
            )
            return None

    for seed in range(number * GROUP, (number + 1) * GROUP):
        lines = attempt(f"program {seed}", [], Writer(group, seed).write) or []
        if kept := attempt(f"program {seed}", lines, lambda v=lines: accepted(group, v, counts)):
            programs[seed] = kept
        counts["programs compared" if kept else "programs refused whole"] += 1
    together, before = [line for each in programs.values() for line in each], len(failures)
    counts["lines compared"] += len(together)
    if together:
        attempt(f"group {number}", together, lambda: compare(group, together, device))
    if len(failures) > before:
        of_group = failures.pop()
        for seed, lines in programs.items():
            attempt(f"program {seed}", lines, lambda v=lines: compare(group, v, device))
        # Together they may be refused: for their size, or for using one vector in two ways.
        if len(failures) == before and not re.search(r"\n\S*(Value|Program)Error: ", of_group):
            failures.append(of_group)
    return counts, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--programs", type=int, default=10000, help="rounded up to tens")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--laws", action="store_true", help="formulas over wide rows")
    parser.add_argument("--seconds", type=float, default=math.inf, help="when to stop early")
    options = parser.parse_args()
    numbers = range(options.first // GROUP, -(-(options.first + options.programs) // GROUP))
    total = collections.Counter({"failures": 0})
    end = time.monotonic() + options.seconds
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ["SAMP_CACHE_DIR"] = cache
        with multiprocessing.get_context("spawn").Pool(
            options.processes, torch.set_num_threads, [1]
        ) as pool:
            run = laws.run_group if options.laws else run_group
            jobs = [pool.apply_async(run, (each, options.device)) for each in numbers]
            for number, job in zip(numbers, jobs, strict=True):
                job.wait(PATIENCE)
                hang = {}, [f"group {number} hangs, or its process has died\n"]
                counts, failures = job.get() if job.ready() else hang
                total.update({**counts, "failures": len(failures)})
                print(*failures, sep="\n", end="", flush=True)
                if time.monotonic() > end:
                    break
            print(", ".join(f"{count} {name}" for name, count in total.items()), flush=True)
    return total["failures"] > 0


if __name__ == "__main__":
    sys.exit(main())
