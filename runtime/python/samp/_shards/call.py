"""A call that the ranks have agreed on, and its PyTorch operators."""

import weakref
from typing import Any, NamedTuple

from samp import _torch
from samp._arguments import Values
from samp._callee import Callee
from samp._shards.exchanges import Exchange
from samp._shards.peers import Group, Meeting
from samp._torch import Tensor, torch
from samp._tracer.sizes import Source


class Buffer(NamedTuple):
    """A result, as this rank has it."""

    # The input that has its rows. After the inputs comes the number `rows`.
    source: int | None
    sizes: tuple[int, ...]
    dtype: Any
    fill: int | None

    def shape(self, inputs: Values, rows: Any) -> Values:
        if self.source is None:
            return self.sizes
        return (rows if self.source == len(inputs) else inputs[self.source].shape[0], *self.sizes)


class Call:
    """It serves every row count. `trace` is the specialization of the program for whole rows."""

    def __init__(
        self,
        key: str,
        trace: Any,
        fixed: dict[Source, int],
        group: Group,
        exchange: Exchange,
        sharded: list[int],
        buffers: list[Buffer],
    ) -> None:
        self.key, self.layout, self.exchange = key, trace.layout, exchange
        self.fixed = tuple(fixed.items())
        self._whole: Callee = trace.function
        self._sources, self._rows_like = trace.sources, trace.rows_like
        self._group, self._sharded, self._buffers = group, sharded, buffers
        self._has_run = False
        _alive[key] = self

    def __call__(self, arguments: Values, out: Values | None, is_plain: bool) -> Values:
        inputs = tuple([arguments[each] for each in self._sources])
        rows = None if self._rows_like is None else arguments[self._rows_like].shape[0]
        if is_plain:
            return self.run(inputs, rows, out)

        name, logits = self._whole.name, inputs[self._sharded[0]]
        given = _torch.tensors_among(inputs + (out or ()))
        if _torch.needs_operator(name, logits, given):
            tensors = [
                _torch.as_input(f"{name}: {slot.name}", value, slot.number_type, logits)
                for slot, value in zip(self._whole.inputs, inputs, strict=True)
            ]
            _keep_outside_graph(self.key)
            if out is None:
                results = tuple(_operator(self.key, tensors, rows))
            else:
                _writer.write((self.key, tensors, rows), out)
                results = out
        else:
            results = self.run_without_gradients(inputs, rows, out)
        _torch.warn_if_gradient_is_lost(given, results)
        return results

    def run_without_gradients(self, inputs: Values, rows: int | None, out: Values | None) -> Values:
        with torch.no_grad():
            resolved = [each.resolve_neg() if isinstance(each, Tensor) else each for each in inputs]
            return self.run(tuple(resolved), rows, out)

    def run(self, inputs: Values, rows: int | None, out: Values | None) -> Values:
        if self._has_run:
            out = self._results(inputs, rows, out)
            self.exchange.run(self._group, inputs, out)
            return out

        # Strides, devices, `out` and strict mode are checked only by running.
        meeting = Meeting(self._group, self._whole.name, str(inputs[self._sharded[0]].device))
        with meeting.sharing_errors():
            meeting.compare("the first run of", self._facts(inputs))
            out = self._results(inputs, rows, out)
            self.exchange.run(meeting, inputs, out)
            meeting.share("the end of")
        self._has_run = True
        return out

    def allocate(self, inputs: Values, rows: Any) -> Values:
        logits, results = inputs[self._sharded[0]], []
        for each in self._buffers:
            new = logits.new_empty(each.shape(inputs, rows), dtype=each.dtype)
            results.append(new if each.fill is None else new.fill_(each.fill))
        return tuple(results)

    def _results(self, inputs: Values, rows: int | None, out: Values | None) -> Values:
        """Some results are copied into place, and a copy would convert or broadcast."""
        if out is None:
            return self.allocate(inputs, rows)
        name, device = self._whole.name, inputs[self._sharded[0]].device
        if len(out) != len(self._buffers):
            raise ValueError(f"{name}: out: expected {len(self._buffers)} tensors, got {len(out)}")
        for label, buffer, given in zip(self._whole.output_names, self._buffers, out, strict=True):
            shape = buffer.shape(inputs, rows)
            if given.shape != shape or given.dtype != buffer.dtype or given.device != device:
                raise ValueError(
                    f"{name}: out: expected {label} to be {buffer.dtype} {list(shape)} on {device}"
                    f", got {given.dtype} {list(given.shape)} on {given.device}"
                )
        return out

    def _facts(self, inputs: Values) -> dict[str, Any]:
        facts = {"the kind of device": inputs[self._sharded[0]].device.type}
        for slot, value in zip(self._whole.inputs, inputs, strict=True):
            if not hasattr(value, "shape"):
                facts[slot.name] = repr(value)
            elif len(value.shape) > 0:
                facts[f"the number of rows of {slot.name}"] = value.shape[0]
        return facts


# The calls that graphs name. A key also tells what the results are, since PyTorch keeps compiled
# graphs from one process to the next.
_in_graphs: dict[str, Call] = {}
_alive: weakref.WeakValueDictionary[str, Call] = weakref.WeakValueDictionary()


@_torch.runs_outside_graph
def _keep_outside_graph(key: str) -> None:
    _in_graphs[key] = _alive[key]


_operator = _torch.define(
    "sharded",
    "(str key, Tensor[] inputs, SymInt? rows) -> Tensor[]",
    lambda key, inputs, rows: list(_in_graphs[key].run_without_gradients(inputs, rows, None)),
    lambda key, inputs, rows: list(_in_graphs[key].allocate(inputs, rows)),
)
_writer = _torch.Writer(
    "sharded",
    "str key, Tensor[] inputs, SymInt? rows",
    lambda key, inputs, rows, out: _in_graphs[key].run_without_gradients(inputs, rows, out),
)
