"""The processes that `torchrun` started, if it started any."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.distributed as dist


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes for the length of the block, each on its own GPU."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield
        return
    if torch.cuda.is_available():
        # With --device cpu, there may be more processes than GPUs.
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def share(count: int) -> slice:
    """This process's part of `count` items."""
    return slice(count * rank() // world_size(), count * (rank() + 1) // world_size())


def map_shared[T](work: Callable[[Sequence[T]], torch.Tensor], items: Sequence[T]) -> torch.Tensor:
    """`work(items)`, with each process doing its part."""
    if world_size() == 1:
        return work(items)
    ours = items[share(len(items))]
    return torch.cat([part for part in gather(work(ours) if ours else None) if part is not None])


def gather[T](value: T) -> list[T]:
    """Every process's `value`, by rank."""
    values = [value] * world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values
