"""The processes that torchrun starts. Alone, a process is the first of one, and nothing is sent."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import chain, zip_longest
from typing import Any, TypeVar

import torch
import torch.distributed
import torch.distributed.nn  # imported later, it would hold on to the group in its default arguments
from mmengine import dist

from jsrdn.errors import UserError, first_line

Item = TypeVar("Item")

# One process may be hours ahead of another, in a list of scenes. One that dies is noticed at once.
PATIENCE = timedelta(days=7)

rank: Callable[[], int] = dist.get_rank
count: Callable[[], int] = dist.get_world_size
is_first: Callable[[], bool] = dist.is_main_process
gathered: Callable[[Item], list[Item]] = dist.all_gather_object


def count_on_this_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if count() > 1 else 1


@contextmanager
def joined(device: str) -> Iterator[None]:
    """Gives each process a GPU of its own, unless `device` is "cpu". Messages go by gloo either way."""
    backend = "gloo"
    if device != "cpu" and torch.cuda.is_available():
        if (own := int(os.environ.get("LOCAL_RANK", 0))) >= (gpus := torch.cuda.device_count()):
            raise UserError(f"This machine has {gpus} GPUs. Start no more processes on it than that.")
        torch.cuda.set_device(own)
        backend = "cpu:gloo,cuda:nccl"
    torch.distributed.init_process_group(backend, timeout=PATIENCE)
    try:
        yield
    except RuntimeError as error:
        if "gloo/transport" in str(error):
            cause = first_line(error).rpartition("] ")[2].partition(". ")[0]
            raise UserError(f"Another process has stopped ({cause}). See its message.") from error
        raise
    finally:
        # gloo's threads end only with the last reference to the group. One that is still freeing a tensor
        # when Python shuts down aborts the process.
        gc.collect()
        torch.distributed.destroy_process_group()


def on_first(work: Callable[[], Item]) -> Item:
    """The first process does the work. All wait for it, and get its result or its refusal."""
    outcome: list[Any] = [None, None]
    if is_first():
        try:
            outcome[0] = work()
        except (UserError, OSError) as error:
            outcome[1] = error
    dist.broadcast_object_list(outcome)
    if outcome[1]:
        raise outcome[1]
    return outcome[0]


def own_share(items: Sequence[Item]) -> Sequence[Item]:
    """Dealt in turn, with none repeated to make the shares even."""
    return items[rank() :: count()]


def all_shares(own: Sequence[Item]) -> list[Item]:
    """Undoes `own_share`, for a result of each item."""
    gap = object()
    turns = zip_longest(*gathered(own), fillvalue=gap)
    return [item for item in chain.from_iterable(turns) if item is not gap]  # type: ignore[misc]


def mean(values: torch.Tensor) -> torch.Tensor:
    values = values.detach().clone()
    dist.all_reduce(values, "mean")
    return values


def take_firsts_buffers(module: torch.nn.Module) -> None:
    """DDP does this before each pass, but batch norm then updates its statistics in each process."""
    for buffer in module.buffers() if count() > 1 else ():
        dist.broadcast(buffer)
