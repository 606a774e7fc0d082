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
from jsrdn.utils.environment import is_distributed

Item = TypeVar("Item")

# One process may be hours ahead of another, in a list of scenes. One that dies is noticed at once.
TIMEOUT = timedelta(days=7)

rank: Callable[[], int] = dist.get_rank
world_size: Callable[[], int] = dist.get_world_size
is_main_process: Callable[[], bool] = dist.is_main_process
all_gather: Callable[[Item], list[Item]] = dist.all_gather_object


@contextmanager
def process_group(device: str) -> Iterator[None]:
    """Gives each process a GPU of its own, unless `device` is "cpu". Messages go by gloo either way."""
    if not is_distributed():
        yield
        return
    backend = "gloo"
    if device != "cpu" and torch.cuda.is_available():
        if (own := int(os.environ.get("LOCAL_RANK", 0))) >= (gpus := torch.cuda.device_count()):
            raise UserError(f"This machine has {gpus} GPUs. Start no more processes on it than that.")
        torch.cuda.set_device(own)
        backend = "cpu:gloo,cuda:nccl"
    torch.distributed.init_process_group(backend, timeout=TIMEOUT)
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


def run_on_main(work: Callable[[], Item]) -> Item:
    """The first process does the work. All wait for it, and get its result or its refusal."""
    outcome: list[Any] = [None, None]
    if is_main_process():
        try:
            outcome[0] = work()
        except (UserError, OSError) as error:
            outcome[1] = error
    dist.broadcast_object_list(outcome)
    if outcome[1]:
        raise outcome[1]
    return outcome[0]


def shard(items: Sequence[Item]) -> Sequence[Item]:
    """Dealt in turn, with none repeated to make the shares even."""
    return items[rank() :: world_size()]


def gather_shards(own: Sequence[Item]) -> list[Item]:
    """Undoes `shard`, for a result of each item."""
    gap = object()
    turns = zip_longest(*all_gather(own), fillvalue=gap)
    return [item for item in chain.from_iterable(turns) if item is not gap]  # type: ignore[misc]


def all_reduce_mean(values: torch.Tensor) -> torch.Tensor:
    values = values.detach().clone()
    dist.all_reduce(values, "mean")
    return values


def broadcast_buffers(module: torch.nn.Module) -> None:
    """DDP does this before each pass, but batch norm then updates its statistics in each process."""
    for buffer in module.buffers() if world_size() > 1 else ():
        dist.broadcast(buffer)
