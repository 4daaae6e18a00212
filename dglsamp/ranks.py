"""What the processes of a data-parallel run say to each other. With one process, nothing."""

from __future__ import annotations

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from dglsamp.store.errors import DglsampError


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

    @staticmethod
    def _host() -> str:
        """Where small messages travel. The trainer's group has gloo for them, so no GPU has to wait."""
        return "cuda" if dist.get_backend() == "nccl" else "cpu"

    def add(self, *numbers: float) -> list[float]:
        """The sum of each number over all ranks."""
        if self.size == 1:
            return list(numbers)
        total = torch.tensor(numbers, dtype=torch.float64, device=self._host())
        dist.all_reduce(total)
        return total.tolist()

    def exchange(self, *tensors: torch.Tensor) -> list[tuple[torch.Tensor, ...]]:
        """Every rank's vectors or matrices, in rank order. Their shapes may differ."""
        if self.size == 1:
            return [tensors]
        everyone = torch.zeros(self.size, len(tensors), 2, dtype=torch.int64, device=self._host())
        everyone[self.rank] = torch.tensor([(len(tensor), tensor.shape[-1]) for tensor in tensors])
        dist.all_reduce(everyone)
        gathered = []
        for rank, shapes in enumerate(everyone.tolist()):
            parts = []
            for tensor, shape in zip(tensors, shapes):
                parts.append(
                    tensor.contiguous() if rank == self.rank else tensor.new_empty(shape[: tensor.ndim])
                )
                if shape[0]:
                    dist.broadcast(parts[-1], rank)
            gathered.append(tuple(parts))
        return gathered

    def from_leader(self, work: Callable[[], Any]) -> Any:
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
        message = torch.frombuffer(payload, dtype=torch.uint8).to(self._host())
        dist.broadcast(message, 0)
        outcome = torch.load(io.BytesIO(message.cpu().numpy().tobytes()), "cpu", weights_only=True)
        if "error" in outcome:
            raise DglsampError(outcome["error"])
        return outcome["result"]
