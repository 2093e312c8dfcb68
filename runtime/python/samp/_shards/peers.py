"""The other ranks. This is the only file that talks to `torch.distributed`."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from samp._native import NotCompiledError
from samp._torch import torch


def _as_bytes(tensor: Any) -> Any:
    """For a contiguous tensor. Not every backend takes every type."""
    return tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8)


class Group:
    """A process group. Its tensors are contiguous, and its ranks count from 0."""

    def __init__(self, group: Any) -> None:
        import torch.distributed as distributed

        if not distributed.is_available() or (group is None and not distributed.is_initialized()):
            raise ValueError("shard: there is no default group; call init_process_group first")
        self.handle = distributed.group.WORLD if group is None else group
        if not isinstance(self.handle, distributed.ProcessGroup):
            raise TypeError(
                f"shard: expected None or a ProcessGroup that this process is in, got {group!r}"
            )
        self.rank, self.size = int(self.handle.rank()), int(self.handle.size())
        self._distributed = distributed

    def all_gather(self, received: Any, sent: Any) -> None:
        """With the ranks' rows end to end."""
        self._distributed.all_gather_into_tensor(received, sent, self.handle)

    def all_to_all(self, received: Any, sent: Any, receives: list[int], sends: list[int]) -> None:
        """The lists count elements."""
        size = sent.element_size()
        self._distributed.all_to_all_single(
            _as_bytes(received),
            _as_bytes(sent),
            [each * size for each in receives],
            [each * size for each in sends],
            self.handle,
        )

    def all_gather_object(self, sent: Any) -> list[Any]:
        received = [None] * self.size
        self._distributed.all_gather_object(received, sent, self.handle)
        return received


def is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


class _Failure(NamedTuple):
    kind: type[Exception]
    message: str


class Meeting:
    """A `Group` for the first use of a call, in which no rank is left waiting for one that failed.

    Every rank says that it is still there before each exchange. One that has an error sends that
    instead, and all of them raise.
    """

    def __init__(self, group: Group, owner: str, device: str) -> None:
        self.rank, self.size, self.owner = group.rank, group.size, owner
        self._group, self._device = group, device
        # False while an error would be the transport's, or one that all ranks have.
        self._may_fail_alone = True

    @contextlib.contextmanager
    def sharing_errors(self) -> Iterator[None]:
        """The other ranks hear of an error at their next `share`."""
        try:
            yield
        except Exception as error:
            if self._may_fail_alone and not is_capturing():
                self._may_fail_alone = False
                kinds = (NotCompiledError, TypeError, ValueError)
                kind = next((each for each in kinds if isinstance(error, each)), RuntimeError)
                self._gather(_Failure(kind, str(error)))
            raise

    def share(self, step: str, note: Any = None) -> list[Any]:
        """Every rank's note."""
        if is_capturing():
            raise RuntimeError(
                f"{self.owner}: the ranks must compare this call before a CUDA graph can hold it; "
                "make it once outside the capture"
            )
        self._may_fail_alone = False
        heard = self._gather((f"{step} {self.owner}", note))
        for rank, each in enumerate(heard):
            if isinstance(each, _Failure):
                raise each.kind(f"{self.owner}: the call failed on rank {rank}: {each.message}")
        self.expect_equal("what to call", [each[0] for each in heard])
        self._may_fail_alone = True
        return [each[1] for each in heard]

    def compare(self, step: str, facts: dict[str, Any]) -> None:
        self.expect_same_facts(self.share(step, facts))

    def expect_same_facts(self, facts: list[dict[str, Any]]) -> None:
        """Takes what all ranks have heard. A fact that a rank leaves out is not held against it."""
        for name in dict.fromkeys(name for each in facts for name in each):
            self.expect_equal(name, [each.get(name) for each in facts])

    def expect_equal(self, what: str, values: list[Any]) -> None:
        (first, expected), *others = [each for each in enumerate(values) if each[1] is not None]
        for rank, value in others:
            if value != expected:
                raise self.disagreement(
                    f"the ranks disagree on {what}: rank {first} has {expected}, and rank {rank} "
                    f"has {value}"
                )

    def disagreement(self, message: str) -> ValueError:
        """For what every rank finds by itself."""
        self._may_fail_alone = False
        return ValueError(f"{self.owner}: {message}")

    def all_gather(self, *arguments: Any) -> None:
        with self._exchanging():
            self._group.all_gather(*arguments)

    def all_to_all(self, *arguments: Any) -> None:
        with self._exchanging():
            self._group.all_to_all(*arguments)

    @contextlib.contextmanager
    def _exchanging(self) -> Iterator[None]:
        self.share("an exchange of")
        self._may_fail_alone = False
        yield
        self._may_fail_alone = True

    def _gather(self, note: Any) -> list[Any]:
        from torch.utils._python_dispatch import _disable_current_modes

        # NCCL sends objects by way of the current device.
        is_gpu = self._device.startswith("cuda")
        device = torch.cuda.device(self._device) if is_gpu else contextlib.nullcontext()
        # A tracer may be at work, and these tensors must be real.
        with device, _disable_current_modes(), torch._C.DisableTorchFunction():
            return self._group.all_gather_object(note)


Peers = Group | Meeting
