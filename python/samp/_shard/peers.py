"""The other ranks. This is the only file that talks to `torch.distributed`."""

import collections
import contextlib
import logging
import pickle
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from samp._native import NotCompiledError
from samp._torch import torch

_logger = logging.getLogger("samp")
# In seconds.
_PATIENCE = 5

# The groups in which this rank has waited in vain. Its next exchange would meet an earlier call's.
_out_of_step: set[Any] = set()
_OUT_OF_STEP = "shard: the ranks are out of step, so samp cannot use this process group again"
# How many this rank has begun in each group. A GPU's may still wait for the other ranks.
_exchanges: collections.Counter[Any] = collections.Counter()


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
        # PyTorch 2.14 deprecates the second name.
        self._all_gather = (
            getattr(distributed, "all_gather_single", None) or distributed.all_gather_into_tensor
        )

    def all_gather(self, received: Any, sent: Any) -> None:
        """With the ranks' rows end to end."""
        _exchanges[self.handle] += 1
        self._all_gather(received, sent, self.handle)

    def all_reduce(self, summed: Any) -> None:
        _exchanges[self.handle] += 1
        self._distributed.all_reduce(summed, group=self.handle)

    def all_to_all(self, received: Any, sent: Any, receives: list[int], sends: list[int]) -> None:
        """The lists count elements."""
        _exchanges[self.handle] += 1
        size = sent.element_size()
        self._distributed.all_to_all_single(
            _as_bytes(received),
            _as_bytes(sent),
            [each * size for each in receives],
            [each * size for each in sends],
            self.handle,
        )

    def all_gather_object(self, sent: Any) -> list[Any]:
        """By way of the group's store. A collective would pair with the tensors of a busy rank."""
        if self.handle in _out_of_step:
            raise RuntimeError(_OUT_OF_STEP)
        store = self._store()
        # Also an interrupt leaves it so.
        _out_of_step.add(self.handle)
        turn = store.add(f"samp/turn/{self.rank}", 1)
        store.set(f"samp/{turn}/{self.rank}", pickle.dumps((_exchanges[self.handle], sent)))
        try:
            received = [pickle.loads(store.get(f"samp/{turn}/{i}")) for i in range(self.size)]
        except RuntimeError as error:
            raise RuntimeError(f"{_OUT_OF_STEP}: not all came: {error}") from error
        # Every rank has read the turn before, since it has written this one.
        store.delete_key(f"samp/{turn - 1}/{self.rank}")
        counts, notes = zip(*received, strict=True)
        if len(set(counts)) > 1:
            causes = [each.message for each in notes if isinstance(each, _Failure)]
            raise RuntimeError(": ".join([_OUT_OF_STEP, *causes[:1]]))
        _out_of_step.discard(self.handle)
        return list(notes)

    def _store(self) -> Any:
        if hasattr(self.handle, "get_group_store"):
            return self.handle.get_group_store()
        return self._distributed.distributed_c10d._get_process_group_store(self.handle)


def waits_on_host(group: Group) -> bool:
    """Whether its exchanges do, so that comparing every call adds no wait of a new kind."""
    return (
        isinstance(group.handle, torch.distributed.ProcessGroup) and group.handle.name() == "gloo"
    )


def is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


class _Failure(NamedTuple):
    kind: type[Exception]
    message: str


class Meeting:
    """A `Group` for one call, in which a rank that has an error sends that and nothing else.

    If it is careful, every rank says that it is still there before each exchange, and all of them
    raise at once. If not, the others do not listen: they wait in their exchange, and the rank with
    the error waits for them, until the group's time is up.
    """

    def __init__(self, group: Group, owner: str, is_careful: bool = True) -> None:
        if group.handle in _out_of_step:
            raise RuntimeError(f"{owner}: {_OUT_OF_STEP}")
        self.rank, self.size, self.owner = group.rank, group.size, owner
        self._group, self._is_careful = group, is_careful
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
                self._tell(_Failure(kind, str(error)))
            raise

    def leave(self) -> None:
        """After the last exchange. An error then leaves no rank waiting, unless they take care."""
        self._may_fail_alone = self._is_careful

    def share(self, step: str, note: Any = None) -> list[Any]:
        """Every rank's note."""
        if is_capturing():
            raise RuntimeError(
                f"{self.owner}: the ranks must compare this call before a CUDA graph can hold it; "
                "make it once outside the capture"
            )
        self._may_fail_alone = False
        heard = self._group.all_gather_object((f"{step} {self.owner}", note))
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
        self._exchange(self._group.all_gather, arguments)

    def all_to_all(self, *arguments: Any) -> None:
        self._exchange(self._group.all_to_all, arguments)

    def _exchange(self, collective: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        if self._is_careful:
            self.share("an exchange of")
        self._may_fail_alone = False
        collective(*arguments)
        self._may_fail_alone = True

    def _tell(self, failure: _Failure) -> None:
        # The wait may be long, and end with the process.
        text = "%s failed on rank %d, which waits for the other ranks to hear of it: %s"
        timer = threading.Timer(_PATIENCE, _logger.error, (text, self.owner, self.rank, failure[1]))
        timer.daemon = True
        timer.start()
        try:
            # The caller raises the error itself, which says more than that of the wait.
            with contextlib.suppress(RuntimeError):
                self._group.all_gather_object(failure)
        finally:
            timer.cancel()
