"""Training in several processes under torchrun. Without it, there is one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist

from wlpeaks._types import Array
from wlpeaks.cnn.devices import torch_device


@dataclass(frozen=True)
class Team:
    """This process's device and rank, and the world size, for data-parallel training."""

    device: torch.device
    rank: int = 0
    size: int = 1

    def total(self, values: Array) -> Array:
        """The sum over the processes, which all wait for each other here."""
        if self.size == 1:
            return values
        tensor = torch.tensor(values, device=self.device)
        dist.all_reduce(tensor)
        return tensor.cpu().numpy()

    def seed_step(self, seed: int, step: int) -> None:
        """Dropout then depends on the step alone, so that a resumed run repeats it."""
        value = (seed * 1_000_003 + step * self.size + self.rank) % 2**63
        # `torch.manual_seed` records a stack trace for each absent kind of GPU, and takes a millisecond.
        torch.default_generator.manual_seed(value)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(value)

    def share(self, network: torch.nn.Module) -> torch.nn.Module:
        return torch.nn.parallel.DistributedDataParallel(network) if self.size > 1 else network


@contextmanager
def join_team(device: str | torch.device | None) -> Iterator[Team]:
    target = torch_device(device, int(os.environ.get("LOCAL_RANK", 0)))
    if target.type == "cuda":
        torch.cuda.set_device(target)
    starts_group = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if starts_group:
        dist.init_process_group("nccl" if target.type == "cuda" else "gloo")
    try:
        if dist.is_initialized():
            yield Team(target, dist.get_rank(), dist.get_world_size())
        else:
            yield Team(target)
    finally:
        if starts_group:
            dist.destroy_process_group()
