"""Collective operations among the ranks of a data-parallel run. With one rank they communicate nothing."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
import torch.distributed as dist

from dglsamp.store.errors import DglsampError


def group_carries(device_type: str) -> bool:
    """Whether the process group has a backend for tensors on such a device."""
    return f"{device_type}:" in dist.get_backend_config()


def _carrier(device_type: str = "cpu") -> str:
    """The device on which such a tensor travels. A caller's group may have NCCL alone; ours all have gloo too."""
    return device_type if group_carries(device_type) else "cuda"


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    @staticmethod
    def current() -> Ranks:
        return Ranks(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else Ranks()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def add(self, *numbers: float) -> list[float]:
        """The sum of each number over all ranks."""
        if self.size == 1:
            return list(numbers)
        total = torch.tensor(numbers, dtype=torch.float64, device=_carrier())
        dist.all_reduce(total)
        return total.tolist()

    def by_rank(self, numbers: Sequence[int]) -> list[list[int]]:
        """For each of this rank's `numbers`, the one in its place on every rank."""
        everyone = torch.zeros(len(numbers), self.size, dtype=torch.int64)
        everyone[:, self.rank] = torch.tensor(numbers)
        if self.size > 1:
            dist.all_reduce(everyone := everyone.to(_carrier()))
        return everyone.tolist()

    def share(self, tensors: Iterable[torch.Tensor]) -> None:
        """Overwrite every rank's `tensors` with the leader's."""
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(sent := tensor.contiguous(), 0)
            tensor.copy_(sent)

    def exchange(
        self, *tensors: torch.Tensor, lengths: Sequence[int] | None = None
    ) -> list[tuple[torch.Tensor, ...]]:
        """Every rank's vectors or matrices, in rank order.

        Their shapes may differ, and the host waits to learn them, unless they differ only in the known `lengths`.
        """
        if self.size == 1:
            return [tensors]
        if lengths is None:
            sizes = self.by_rank([size for tensor in tensors for size in (len(tensor), tensor.shape[-1])])
        else:
            sizes = [list(size) for tensor in tensors for size in (lengths, [tensor.shape[-1]] * self.size)]
        gathered = []
        for rank in range(self.size):
            shapes = [(rows[rank], width[rank]) for rows, width in zip(sizes[::2], sizes[1::2])]
            parts = []
            for tensor, shape in zip(tensors, shapes):
                part = tensor.contiguous() if rank == self.rank else tensor.new_empty(shape[: tensor.ndim])
                if len(part):
                    part = part.to(_carrier(part.device.type))
                    dist.broadcast(part, rank)
                parts.append(part.to(tensor.device))
            gathered.append(tuple(parts))
        return gathered

    def from_leader[T](self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0, and give all ranks its result (plain data and tensors) or its error."""
        if self.size == 1:
            return work()
        buffer = io.BytesIO()
        if self.leads:
            try:
                torch.save({"result": work()}, buffer)
            except (DglsampError, OSError) as error:
                torch.save({"error": str(error)}, buffer)
        (length,) = self.add(buffer.tell())
        payload = bytearray(buffer.getvalue()) if self.leads else bytearray(int(length))
        message = torch.frombuffer(payload, dtype=torch.uint8).to(_carrier())
        dist.broadcast(message, 0)
        outcome = torch.load(io.BytesIO(message.cpu().numpy().tobytes()), "cpu", weights_only=True)
        if "error" in outcome:
            raise DglsampError(outcome["error"])
        return outcome["result"]
