"""Every name that can be traced, on PyTorch's own samples for it: each is equal or refused.

By default a name runs until a few samples of each type were equal. SAMP_OPINFO=all runs them all.
"""

import collections
import operator
import os
import random

import numpy as np
import pytest

import samp
from samp._trace.traced import FUNCTIONS

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest", reason="PyTorch's samples import expecttest")

import eager  # noqa: E402
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402
from torch.testing._internal.opinfo.core import SampleInput  # noqa: E402
from torch.utils._pytree import tree_flatten, tree_unflatten  # noqa: E402

RUNS_ALL = os.environ.get("SAMP_OPINFO") == "all"
# How many equal samples are enough.
ENOUGH = {torch.float32: 2, torch.bfloat16: 1, torch.int64: 1, torch.bool: 1}
TYPES = [*ENOUGH, torch.float16, torch.int32] if RUNS_ALL else list(ENOUGH)
HALVES = torch.float16, torch.bfloat16
ROWS = 2


def assign(x, key):
    y = x.clone()
    y[key] = 2
    return y


def numpy_or_torch(ours, theirs):
    """For NumPy's names, which a real tensor lacks."""
    return lambda x, *rest: (ours if hasattr(x, "astype") else theirs)(x, *rest)


# These have no samples under their own names, and take another's.
BORROWED = {
    "__setitem__": ("__getitem__", assign),
    "as_tensor": ("float", lambda x: torch.as_tensor(x, dtype=torch.float32)),
    "astype": ("float", numpy_or_torch(lambda x: x.astype(np.float16), torch.Tensor.half)),
    "concatenate": ("cat", torch.concatenate),
    "copy": ("maximum", lambda x, y: x.clone().copy_(y)),
    "detach": ("float", lambda x: x.detach() * x),
    "dim": ("float", lambda x: x + x.dim()),
    "empty": ("zeros", lambda *given, **named: torch.empty(*given, **named).zero_()),
    "empty_like": ("float", lambda x: torch.empty_like(x).copy_(x)),
    "new_empty": ("float", lambda x: x.new_empty(x.shape).copy_(x)),
    "is_floating_point": ("float", lambda x: x + x.is_floating_point()),
    "left_shift": ("bitwise_left_shift", numpy_or_torch(np.left_shift, operator.lshift)),
    "linalg_norm": ("linalg.vector_norm", torch.linalg.norm),
    "log_sigmoid": ("nn.functional.logsigmoid", torch.nn.functional.logsigmoid),
    "ndimension": ("float", lambda x: x + x.ndimension()),
    "right_shift": ("bitwise_right_shift", numpy_or_torch(np.right_shift, operator.rshift)),
    # Their own samples have fewer rows of ids.
    "scatter": ("gather", lambda x, dim, ids: x.scatter(dim, ids, 1)),
    "scatter_reduce": (
        "gather",
        lambda x, dim, ids: x.scatter_reduce(dim, ids, x.gather(dim, ids).flip(dim), "amax"),
    ),
    "size": ("float", lambda x: x + x.size(-1)),
    "tensor": ("float", lambda x: torch.tensor(x) * x),
    # PyTorch's own samples of `to` give float64.
    "to": ("float", lambda x: (x.to(torch.float16), x.to(x.device, torch.int64, copy=True))),
    "type": ("float", lambda x: x.type(torch.bfloat16)),
    "type_as": ("maximum", lambda x, y: x.type_as(y > 0)),
    "zero": ("zero_", lambda x: x.clone().zero_()),
}
# Their own samples all move entries between rows. So they also run with the sample as each row.
ON_EACH_ROW = {
    "view": lambda x, *shape: x.view(x.shape[0], *eager.leaves(shape)),
    "reshape": lambda x, *shape: x.reshape(x.shape[0], *eager.leaves(shape)),
    "unflatten": lambda x, dim, sizes: x.unflatten(dim + (dim >= 0), sizes),
}
REFLECTED = {"__radd__": "add", "__rsub__": "sub", "__rmul__": "mul", "__rdiv__": "div"}
REFLECTED |= {"__rmod__": "remainder", "__rpow__": "pow", "__rand__": "bitwise_and"}
REFLECTED |= {"__ror__": "bitwise_or", "__rxor__": "bitwise_xor"}


def method(name):
    return lambda x, *rest, **named: getattr(x, name)(*rest, **named)


def in_place(name):
    return lambda x, *rest, **named: getattr(x.clone(), name)(*rest, **named)


def spellings(name):
    """Pairs of an OpInfo and a function that takes its samples."""
    if name in BORROWED:
        source, function = BORROWED[name]
        yield from ((info, function) for info in op_db if info.name == source)
    # What an empty tensor holds is open.
    for info in () if "empty" in name else op_db:
        if REFLECTED.get(info.name) == name:
            yield info, method(info.name.replace("rdiv", "rtruediv"))
        for each in info, *info.aliases:
            short = each.name.removeprefix("nn.functional.").removeprefix("special.")
            if short.replace(".", "_") != name:
                continue
            yield info, method(name) if each.op is getattr(torch.Tensor, name, 0) else each.op
            if hasattr(torch.Tensor, name):
                yield info, method(name)
            if hasattr(torch.Tensor, f"{name}_"):
                yield info, in_place(f"{name}_")
            if each is info and info.operator_variant:
                yield info, info.operator_variant


def settle(name, sample):
    """Changes what has no one answer in PyTorch, or another that the manual gives."""
    x = sample.input
    if name == "take_along_dim":
        # Its ids count from the end. Here a negative id in a tensor is padding.
        ids, *dim = sample.args
        sample.args = ids % (x.shape[dim[0]] if dim else x.numel()), *dim
    elif name in ("topk", "kthvalue", "median", "quantile"):
        # It leaves the order of equal entries open.
        sample.input = x.flatten().argsort().argsort().view_as(x).to(x.dtype)
    elif name == "remainder" and x.is_floating_point():
        # Where the quotient overflows, its vector loop gives NaN and its scalar loop a number.
        for each in filter(torch.is_tensor, (x, *sample.args)):
            each[each == torch.finfo(x.dtype).tiny] = 1e-3


def samples_of(name, dtype):
    for info, function in spellings(name):
        if not info.supports_dtype(dtype, "cpu"):
            continue
        # `sample_inputs` is this, with bookkeeping that takes longer than the test.
        torch.default_generator.manual_seed(0)
        for sample in info.sample_inputs_func(info, "cpu", dtype, False):
            settle(name, sample)
            yield info, function, sample
            if name in ON_EACH_ROW and function is info.op:
                rows = torch.stack([sample.input, sample.input * 0])
                yield info, ON_EACH_ROW[name], SampleInput(rows, args=sample.args)


def presentations(function, sample):
    """Pairs of a function of tensors, and its arguments. Each means what the sample does."""
    # A trace serves every device and layout.
    named = {k: v for k, v in sample.kwargs.items() if k not in ("device", "requires_grad")}
    parts, nesting = tree_flatten(((sample.input, *sample.args), named))
    places = [i for i, each in enumerate(parts) if torch.is_tensor(each)]
    tensors = [parts[i].contiguous() for i in places]

    def call(given):
        filled = dict(zip(places, given, strict=True))
        arguments, keywords = tree_unflatten(
            [filled.get(i, v) for i, v in enumerate(parts)], nesting
        )
        return eager.leaves(function(*arguments, **keywords))

    rank = max([2, *[each.ndim for each in tensors]])

    def as_given(*given):
        return [v.flatten(rank - 1) if v.ndim > rank else v for v in call(given)]

    def in_groups(*given):
        shapes = [each.shape[1:] for each in tensors]
        grouped = [v.unflatten(1, n) if len(n) == 2 else v for v, n in zip(given, shapes)]  # noqa: B905
        return [v.flatten(1) if v.ndim > 2 else v for v in call(grouped)]

    def in_each_row(rows, *given):
        return [v.expand(rows.shape[0], *[-1] * v.ndim) for v in call(given)]

    if any(each.ndim for each in tensors):
        yield as_given, tensors
    if rank == 3:
        yield in_groups, [v.flatten(1) if v.ndim == 3 else v for v in tensors]
    if all(each.ndim < 2 for each in tensors):
        yield in_each_row, [torch.zeros(ROWS, dtype=torch.int32), *tensors]
    if not tensors:
        yield lambda _: call([]), [torch.zeros(ROWS, dtype=torch.int32)]


def check(info, function, sample, dtype, device):
    """'equal', 'refused', or None if PyTorch does not take the sample in this spelling."""
    verdict = None
    for program, arguments in presentations(function, sample):
        with_gradients = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
        try:
            expected = eager.outcome(program, arguments, "cpu", with_gradients)
        except (RuntimeError, TypeError, IndexError, AttributeError):
            continue
        try:
            got = eager.outcome(samp.jit(program), arguments, device, with_gradients)
        except Exception as error:
            if not is_refusal(error, program):
                raise
            verdict = verdict or "refused"
        else:
            if dtype in HALVES and with_gradients and "dtype" not in sample.kwargs:
                # PyTorch's own backward rounds to a half at every step.
                wide = [each.float() if each.dtype == dtype else each for each in arguments]
                exact = eager.outcome(program, wide)[1]
                expected[1] = [a.to(b.dtype) for a, b in zip(exact, expected[1], strict=True)]
            eager.assert_same(got, expected, dtype)
            verdict = "equal"
            if not RUNS_ALL:
                break
    return verdict


def is_refusal(error, program):
    """A call's own errors name the argument, and have no line."""
    is_of_call = isinstance(error, ValueError) and f"{program.__name__}: given" in str(error)
    return is_of_call or eager.is_refusal(error, __file__)


@pytest.fixture(scope="module")
def counts(request):
    counts = collections.Counter()
    yield counts
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print("\nPyTorch's samples:", ", ".join(f"{n} {each}" for each, n in counts.items()))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*FUNCTIONS, "__setitem__"])
def test_a_name(device, name, counts):
    own = collections.Counter()
    for dtype in TYPES:
        samples = list(samples_of(name, dtype))
        random.Random(0).shuffle(samples)
        before = own["equal"]
        for info, function, sample in samples:
            try:
                own[check(info, function, sample, dtype, device)] += 1
            except Exception as error:
                raise AssertionError(f"{info.name}, by {function}, on {sample}") from error
            if not RUNS_ALL and own["equal"] - before == (ENOUGH[dtype] if device == "cpu" else 1):
                break
        # A GPU's kernels take far longer to compile.
        if device == "cuda" and own["equal"] and not RUNS_ALL:
            break
    counts.update({"names": 1, "equal": own["equal"], "refused": own["refused"]})
    assert own["equal"], f"no sample checks {name}: {own['refused']} were refused"
