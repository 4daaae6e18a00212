"""The sparse matrix that the aggregation operator multiplies by."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import torch

from dglsamp.kernels.link import transpose
from dglsamp.transfer import send


@dataclass
class Matrix:
    """CSR, on any device. Row i reads `columns[offsets[i]:offsets[i + 1]]`."""

    offsets: torch.Tensor
    columns: torch.Tensor
    values: torch.Tensor
    width: int
    own: torch.Tensor | None = None  # the column of each row's own node; None where row i's is column i
    reverse: tuple[torch.Tensor, ...] | None = None  # the transposed offsets, columns and order of values

    transpose: Matrix | None = field(default=None, init=False, repr=False)  # layers may share a matrix

    def __len__(self) -> int:
        return self.offsets.shape[0] - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def device(self) -> torch.device:
        return self.offsets.device

    def counts(self) -> torch.Tensor:
        return self.offsets.diff()

    def rows(self) -> torch.Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.counts(), output_size=len(self.columns))

    def with_values(self, values: torch.Tensor) -> Matrix:
        return replace(self, values=values)

    def to(self, device: torch.device, backward: bool = False) -> Matrix:
        """On `device`; with `backward`, the transposed structure is made first, on the CPU."""
        offsets, columns, values = (send(part, device) for part in (self.offsets, self.columns, self.values))
        own = None if self.own is None else send(self.own, device)
        return Matrix(
            offsets, columns, values, self.width, own, self._reverse_on(device) if backward else None
        )

    def transposed(self) -> Matrix:
        if self.transpose is None:
            offsets, columns, order = self.reverse or self._reverse_on(self.device)
            self.transpose = Matrix(offsets, columns, self.values.index_select(0, order), len(self))
        return self.transpose

    def _reverse_on(self, device: torch.device) -> tuple[torch.Tensor, ...]:
        parts = transpose(self.offsets.cpu().numpy(), self.columns.cpu().numpy(), self.width)
        return tuple(send(part, device) for part in parts)
