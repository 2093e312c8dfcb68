"""A traced function follows what it reads from outside, and runs once for each trace."""

import argparse
import array
import codecs
import collections
import contextvars
import copy
import cProfile
import dataclasses
import datetime
import functools
import gc
import itertools
import os
import random
import sys
import time
import warnings
import weakref
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import samp
from samp._call import families

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close

X = torch.tensor([[1.0, 2.0, 3.0, 4.0], [0.5, -1.0, 2.0, 0.0]])
scale = 2.0


def by_global():
    return scale


class Settings:
    shared = 2.0

    def __init__(self):
        self.scale = 2.0

    @property
    def derived(self):
        return self.scale + 1

    def method(self):
        return self.scale

    def __call__(self):
        return self.scale


class Inherited(Settings):
    def method(self):
        return super().method() + 1


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.weight = 2.0, torch.nn.Parameter(torch.ones(3))

    def forward(self, x=1):
        return x * (self.scale if self.training else 5.0)


@dataclasses.dataclass
class State:
    scale: float = 2.0
    step: int = 0


def field_of(holder):
    return holder.scale


def rescale(holder):
    holder.scale = 3.0


def put(key):
    return lambda holder: holder.__setitem__(key, 3.0)


def as_module():
    module = ModuleType("settings")
    module.scale = 2.0
    return module


def nested():
    return SimpleNamespace(parts={"loss": [Settings()]})


def change_nested(holder):
    rescale(holder.parts["loss"][0])


def by_pattern(holder):
    match holder:
        case State(scale=found):
            return found


def by_position(holder):
    match holder:
        case State(found):
            return found


def cached(make, size, is_filled=True):
    get = functools.lru_cache(size)(lambda: make())
    if is_filled:
        get()
    return get


def dispatching():
    holder, general = Settings(), functools.singledispatch(lambda _: 0)
    general.register(int, lambda _: holder.scale)
    general.holder = holder
    return general


def with_defaults():
    return lambda first=1.0, *, second=1.0: first + second


def parameter():
    made = torch.nn.Parameter(torch.tensor(2.0))
    made.grad, made.scale = torch.tensor(2.0), 2.0
    return made


def assign(name, value):
    return lambda holder: setattr(holder, name, value)


def of_new_class():
    return [type("New", (), {"method": lambda _: 2.0, "__call__": lambda _: 2.0})()]


class Named:
    __slots__ = ("scale",)
    __hash__ = None

    def __init__(self, scale):
        self.scale = scale

    def __eq__(self, other):
        return True


def closing_over(v):
    """For each way to read a number from v, a function that has v in its closure."""
    name = "".join(["sca", "le"])
    return {
        "attribute": lambda: v.scale,
        "class attribute": lambda: v.shared,
        "property": lambda: v.derived,
        "method": lambda: v.method(),
        "call": lambda: v(),
        "helper": lambda: field_of(v),
        "partial": functools.partial(field_of, v),
        "default": lambda holder=v: holder.scale,
        "comparison": lambda: 1 + (v == State()),
        "choice": lambda: (v if name else None).scale,
        "getattr": lambda: getattr(v, "later", 2.0),
        "computed name": lambda: getattr(v, name),
        "vars": lambda: vars(v)[name],
        "path": lambda: v.parts["loss"][0].scale,
        "loop": lambda: sum(each.scale for part in v.parts.values() for each in part),
        "item": lambda: v[0],
        "get": lambda: v.get("later", 2.0),
        "computed key": lambda: v[name],
        "length": lambda: len(v),
        "float": lambda: float(v[0]),
        "item()": lambda: (v * 2).sum().item(),
        "get()": lambda: v.get(),
        "cached": functools.wraps(field_of)(lambda: v.scale),
        "decorated": torch.no_grad()(lambda: v.scale),
        "modules": lambda: v(1),
        "pattern": lambda: by_pattern(v),
        "positional pattern": lambda: by_position(v),
        "result": lambda: v().scale,
        "results": lambda: sum(each().scale for each in [v]),
        "result's item": lambda: v()["scale"],
        "requires_grad": lambda: 2 + v.requires_grad,
        "grad": lambda: 0 if v.grad is None else v.grad.item(),
        "data": lambda: v.data.item(),
        "methods": lambda: sum(each.method() for each in v),
        "calls": lambda: sum(each() for each in v),
        "part": lambda: v.part.scale,
    }


READS = [
    *[(way, Settings, rescale) for way in ("attribute", "property", "method", "call", "helper")],
    *[(way, Settings, rescale) for way in ("partial", "default", "choice", "computed name")],
    *[(way, Settings, rescale) for way in ("vars", "cached", "decorated")],
    ("comparison", State, rescale),
    ("method", Inherited, rescale),
    (
        "class attribute",
        lambda: type("New", (Settings,), {})(),
        lambda v: setattr(type(v), "shared", 3),
    ),
    ("helper", lambda: type("New", (), {"scale": 2.0}), rescale),
    ("helper", lambda: argparse.Namespace(scale=2.0), rescale),
    *[(way, as_module, rescale) for way in ("attribute", "helper")],
    ("getattr", Settings, lambda v: setattr(v, "later", 3.0)),
    *[(way, nested, change_nested) for way in ("path", "loop")],
    ("item", lambda: [2.0], put(0)),
    ("item", lambda: collections.deque([2.0]), put(0)),
    ("get", dict, put("later")),
    ("computed key", lambda: {"scale": 2.0}, put("scale")),
    ("length", lambda: {1, 2}, lambda v: v.add(3)),
    ("float", lambda: np.full(2, 2.0), put(0)),
    ("float", lambda: torch.full((2,), 2.0), lambda v: v.data.add_(1)),
    ("item()", lambda: torch.ones(5000), put(0)),
    ("get()", lambda: contextvars.ContextVar("scale", default=2.0), lambda v: v.set(3.0)),
    ("call", Layer, lambda v: v.eval()),
    ("modules", lambda: torch.nn.Sequential(Layer(), Layer()), lambda v: rescale(v[1])),
    *[(way, State, rescale) for way in ("pattern", "positional pattern")],
    *[("result", lambda n=n: cached(Settings, n), lambda v: rescale(v())) for n in (None, 8)],
    ("result's item", lambda: cached(lambda: {"scale": 2.0}, 8), lambda v: v().update(scale=3)),
    ("call", lambda: cached(random.random, 8), lambda v: v.cache_clear()),
    ("requires_grad", parameter, lambda v: v.requires_grad_(False)),
    *[("grad", parameter, assign("grad", each)) for each in (None, torch.tensor(3.0))],
    ("data", parameter, assign("data", torch.tensor(3.0))),
    *[(way, parameter, rescale) for way in ("attribute", "helper")],
    ("methods", of_new_class, lambda v: setattr(type(v[0]), "method", lambda _: 3.0)),
    ("calls", of_new_class, lambda v: setattr(type(v[0]), "__call__", lambda _: 3.0)),
    ("part", lambda: SimpleNamespace(part=Named(2.0)), assign("part", Named(3.0))),
    ("call", with_defaults, assign("__defaults__", (3.0,))),
    ("call", with_defaults, lambda v: v.__kwdefaults__.update(second=3.0)),
    ("modules", dispatching, lambda v: rescale(v.holder)),
    ("modules", dispatching, lambda v: v.register(int, lambda _: 3.0)),
    ("item", lambda: array.array("d", [2.0]), put(0)),
]


def assert_follows(read, change):
    """By the programs' texts, which need no kernel."""
    runs = []

    @samp.jit
    def scaled(x):
        runs.append(None)
        return x * read()

    for _ in range(2):
        number = read()
        expected = samp.jit(lambda x, *, by: x * by).mlir(X, by=number).partition("(")[2]
        assert [scaled.mlir(X).partition("(")[2] for _ in range(2)] == [expected] * 2
        change()
    assert len(runs) == 2


@pytest.mark.parametrize(("way", "make", "change"), READS, ids=[each[0] for each in READS])
def test_a_change_is_seen(way, make, change):
    holder = make()
    assert_follows(closing_over(holder)[way], lambda: change(holder))


@pytest.mark.parametrize("way", ["result", "results"])
def test_a_weak_reference_is_followed(way):
    holder = Settings()
    assert_follows(closing_over(weakref.ref(holder))[way], lambda: rescale(holder))


def test_a_cache_that_the_trace_fills():
    get = cached(Settings, 8, is_filled=False)
    traced = samp.jit(lambda x: x * get().scale)
    first = traced._specialize((X,), {})
    assert traced._specialize((X,), {}) is first
    rescale(get())
    assert traced.mlir(X) != first.text


def test_a_closure_that_only_a_library_knows():
    holder = Settings()
    codecs.register_error("samp test", lambda error: (str(holder.scale), error.end))
    assert_follows(lambda: float("é".encode("ascii", "samp test")), lambda: rescale(holder))


def test_native_code_may_read_any_field():
    class Config(pytest.importorskip("pydantic").BaseModel):
        scale: float = 2.0

    config = Config()
    assert_follows(lambda: config.model_dump()["scale"], lambda: rescale(config))


def test_a_global_that_is_defined_later(monkeypatch):
    assert_follows(
        lambda: globals().get("later", 2.0), lambda: monkeypatch.setitem(globals(), "later", 3.0)
    )


def test_the_process_group():
    group = torch.distributed

    def start():
        if not group.is_initialized():
            group.init_process_group("fake", store=group.HashStore(), rank=1, world_size=3)

    pytest.importorskip("torch.testing._internal.distributed.fake_pg")
    try:
        assert_follows(lambda: group.get_world_size() if group.is_initialized() else 2, start)
    finally:
        group.destroy_process_group()


def test_the_default_type_is_watched_where_it_matters():
    halved, doubled = samp.jit(lambda x: x / 2), samp.jit(lambda x: x * 2)
    halved.mlir(X.int())
    doubled.mlir(X)
    assert doubled._families.find({}, (), None).watch.holds is None
    torch.set_default_dtype(torch.bfloat16)
    try:
        with pytest.raises(TypeError, match="default type"):
            halved.mlir(X.int())
    finally:
        torch.set_default_dtype(torch.float32)


def by_imported_clock():
    import time as imported

    return imported.thread_time()


@pytest.mark.parametrize(
    "clock", [lambda: datetime.datetime.now(), lambda: time.process_time(), by_imported_clock]
)
def test_a_clock_is_read_in_each_call(clock):
    runs = []
    traced = samp.jit(lambda x: (runs.append(clock()), x * 2)[1])
    traced.mlir(X)
    traced.mlir(X)
    assert len(runs) == 2


def imported():
    from samp_test_settings import scale

    return scale


def test_globals_imports_and_the_environment(monkeypatch):
    monkeypatch.setitem(sys.modules, "samp_test_settings", as_module())
    assert_follows(imported, lambda: rescale(sys.modules["samp_test_settings"]))
    assert_follows(by_global, lambda: monkeypatch.setitem(globals(), "scale", 3.0))
    assert_follows(lambda: by_global(), lambda: monkeypatch.setitem(globals(), "by_global", int))
    for read in lambda: int(os.environ["SCALE"]), lambda: int(os.getenv("SCALE", "0")):
        monkeypatch.setenv("SCALE", "2")
        assert_follows(read, lambda: monkeypatch.setenv("SCALE", "3"))


def test_warm_calls_follow_too(device):
    x, beta = X.to(device), 0.0
    annealed = samp.jit(lambda x: (x * beta).logsumexp(-1))
    for beta in 1.0, 1.0, 0.1, 0.1, 1.0:
        assert_close(annealed(x), (x * beta).logsumexp(-1))
        assert_close(annealed(x, out=x.new_empty(2)), (x * beta).logsumexp(-1))


def test_what_it_does_not_read_may_change():
    layer, calls, counts = Layer(), 0, {"calls": 0}
    layer.step, layer.calls, state = 0, 0, State()

    @samp.jit
    def scaled(x):
        nonlocal calls
        calls += 1
        counts["calls"] += 1
        layer.calls += 1
        x = x * field_of(state) * torch.from_numpy(np.ones(5000)).sum().item()
        return layer(x.float()).to(next(layer.parameters()).dtype) * layer.weight.shape[0]

    for _ in range(3):
        scaled.mlir(X)
        layer.step = state.step = state.step + 1
        layer.scale = float("2")
        torch.nn.init.normal_(layer.weight)
    assert (calls, counts["calls"], layer.calls) == (1, 1, 1)


def test_a_model_may_be_handed_to_a_helper():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=8, n_embd=2, n_layer=2, n_head=1, scale=2.0)
    model = transformers.GPT2LMHeadModel(config)
    assert_follows(lambda: (lambda v: field_of(v.config))(model), lambda: rescale(model.config))


def test_a_profiler_keeps_its_hook():
    profiler = cProfile.Profile()
    profiler.runcall(lambda: (samp.jit(lambda x: x * scale).mlir(X), by_global()))
    assert by_global.__code__ in [each.code for each in profiler.getstats()]


def test_what_is_new_in_each_call_is_traced_in_each_call():
    def formulas():
        step, counter, draws = 0, itertools.count(), random.Random(0)

        def stepping(x):
            nonlocal step
            step = (step + 1) % 2
            return x * step

        return stepping, lambda x: x * next(counter), lambda x: x * draws.random()

    for ours, theirs in zip(formulas(), formulas(), strict=True):
        traced = samp.jit(ours)
        assert [traced.mlir(X) for _ in range(4)] == [samp.jit(theirs).mlir(X) for _ in range(4)]


@dataclasses.dataclass(frozen=True)
class Frozen:
    scale: float


def test_static_values_are_compared_in_depth():
    runs = []

    @samp.jit
    def shifted(x, *, by):
        runs.append(by)
        return x.int() + (
            by if isinstance(by, float) else by[0][0] if type(by) is tuple else by.scale
        )

    def is_new(by):
        before = len(runs)
        shifted.mlir(X, by=by)
        return len(runs) > before

    assert [is_new(((each,),)) for each in (1, 1.0, True, 1)] == [True, True, True, False]
    assert [is_new(each) for each in (0.0, -0.0, 0.0)] == [True, True, False]
    assert [is_new(Frozen(each)) for each in (1, 1, 1.0)] == [True, False, True]
    settings = Settings()
    assert [is_new(settings), is_new(settings)] == [True, False]
    rescale(settings)
    assert is_new(settings)


def test_the_backward_is_that_of_the_forward_that_ran(device):
    runs, weight = [], 0.0

    @samp.jit
    def weighted(x):
        runs.append(None)
        return (x * weight).sum(-1)

    x, total = X.to(device, copy=True).requires_grad_(), 0
    for weight in 1.0, 2.0:  # noqa: B007
        with torch.inference_mode():
            weighted.mlir(x)
        total = total + weighted(x).sum()
    weight = 7.0
    assert_close(torch.autograd.grad(total, x)[0], torch.full_like(x, 3))
    assert len(runs) == 2


def test_grad_mode():
    def factor():
        return 2 if torch.is_grad_enabled() else 3

    traced = samp.jit(lambda x: x * factor())
    for is_on in False, True, False:
        with torch.set_grad_enabled(is_on):
            assert_close(traced(X), X * (2 if is_on else 3))


def test_it_may_be_called_in_a_custom_forward():
    class Custom(torch.autograd.Function):
        forward = staticmethod(lambda _, x: samp.jit(lambda x: x * 2)(x))

    assert_close(Custom.apply(X), X * 2)


def test_autocast_holds_for_its_own_device():
    traced, x = samp.jit(lambda x: x.log_softmax(-1)), X.bfloat16()
    types = []
    for is_on in False, True, False:
        torch.set_autocast_enabled("cuda", is_on)
        try:
            types.append((traced(x.to("meta")).dtype, traced(x).dtype))
        finally:
            torch.set_autocast_enabled("cuda", False)
    assert types == [(x.dtype, x.dtype), (torch.float32, x.dtype), (x.dtype, x.dtype)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda f, settings, n: (setattr(settings, "scale", n), f(X, k=1)), "settings.scale has"),
        (lambda f, settings, n: f(X, k=n), "k has a new value"),
        (lambda f, settings, n: f(torch.zeros(1, n), k=1), "x has a new shape"),
    ],
)
def test_tracing_again_and_again_warns_once(call, cause):
    settings = Settings()
    traced = samp.jit(lambda x, *, k: x * settings.scale * k)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for n in range(1, 21):
            call(traced.mlir, settings, n)
            assert len(said) == (n > 8)
    assert cause in str(said[0].message)
    assert said[0].filename == __file__


def test_a_large_container_warns_once():
    vocabulary, token = dict.fromkeys(range(6000), 2), 1
    traced = samp.jit(lambda x: x * vocabulary[token])
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for x in X, X.half():
            traced.mlir(x)
        samp.jit(lambda x: x * vocabulary[1]).mlir(X)
    assert ["any item of vocabulary" in str(each.message) for each in said] == [True]


def test_old_traces_are_freed(monkeypatch):
    monkeypatch.setattr(families, "MOST_TRACES", 3)
    traced, programs = samp.jit(lambda x, *, k: x * k - 0.125), []
    for k in range(6):
        programs.append(weakref.ref(traced._specialize((X,), {"k": k}).program))
    gc.collect()
    assert [each() is not None for each in programs] == [False] * 3 + [True] * 3
    assert_close(traced(X, k=0), X * 0 - 0.125)


def test_programs_go_with_their_function_unless_warmed_up():
    def program_of(traced):
        return weakref.ref(traced._specialize((X,), {}).program)

    loss = Loss(0.375)
    programs = [program_of(samp.jit(lambda x: x - 0.375)), program_of(loss.forward._own())]
    del loss
    with samp.warm_up(1, 1):
        programs.append(program_of(samp.jit(lambda x: x - 0.625)))
    gc.collect()
    assert [each() is not None for each in programs] == [False, False, True]


def test_tensors_and_modules_are_not_kept_alive():
    holder, references = SimpleNamespace(), []
    traced = samp.jit(lambda x, *, by: x * holder.t.shape[0] * next(by.parameters()).numel())
    for size in 5000, 5001, 5002:
        holder.t, layer = torch.zeros(size), Layer()
        references += map(weakref.ref, (holder.t, layer, layer.weight))
        found = traced._specialize((X,), {"by": layer})
        assert traced._specialize((X,), {"by": layer}) is found
        assert str(size) in found.text or f"{size / 1000}" in found.text
    holder.t = None
    gc.collect()
    assert [each() is not None for each in references] == [False] * 7 + [True] * 2
    with pytest.raises(AttributeError, match="shape"):
        traced.mlir(X, by=layer)


class Loss(torch.nn.Module):
    shared = 0.5

    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def scaled(self, x):
        return x * self.scale

    @samp.jit
    def forward(self, x):
        return self.scaled(x).logsumexp(-1)

    @samp.jit
    def twice(self, x):
        return self.forward(x) * 2

    @classmethod
    @samp.jit
    def of_class(cls, x):
        return (x * cls.shared).logsumexp(-1)

    @staticmethod
    @samp.jit
    def alone(x):
        return (x * 0.5).logsumexp(-1)


def test_methods(device):
    x, first = X.to(device), Loss(0.5)
    half, double = (x * 0.5).logsumexp(-1), (x * 2).logsumexp(-1)
    for call in first, Loss(0.5).forward, first.of_class, Loss.alone, samp.jit(first.forward):
        assert_close(call(x), half)
    assert_close(Loss.forward(first, x, out=x.new_empty(2)), half)
    assert "1 launch" in first.forward.explain(x)
    second = copy.deepcopy(first)
    second.scale = 2.0
    assert_close([first(x), second(x), second.twice(x)], [half, double, double * 2])
    first.scale = 2.0
    assert_close(first(x), double)

    reference = weakref.ref(first)
    del first, call
    gc.collect()
    assert reference() is None


def test_torch_compile_follows_too():
    loss, shift = Loss(0.5), 0.0
    shifted = samp.jit(lambda x: x + shift)
    compiled = torch.compile(lambda x: loss(shifted(x)), fullgraph=True, backend="aot_eager")
    for loss.scale, shift in (0.5, 1.0), (2.0, 1.0), (2.0, 3.0), (0.5, 1.0):
        x = X.clone().requires_grad_()
        got, expected = compiled(x), ((x + shift) * loss.scale).logsumexp(-1)
        assert_close(got, expected)
        assert_close(torch.autograd.grad(got.sum(), x), torch.autograd.grad(expected.sum(), x))

    drawing = samp.jit(lambda x: x * random.random())
    with pytest.raises(Exception, match=r"random\.random is new in each call"):
        torch.compile(drawing, fullgraph=True, backend="eager")(X)
