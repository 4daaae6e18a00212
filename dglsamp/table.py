"""A row for each node (features, activations), and lazy selections of those rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dglsamp.cache import as_run
from dglsamp.kernels.sparsify import sparse_rows
from dglsamp.matrix import Matrix
from dglsamp.transfer import CPU, gather, send, view

SHARE_OF_FREE_GPU_MEMORY = 0.4


def fits(size: int, device: torch.device) -> bool:
    return device.type != "cuda" or size < SHARE_OF_FREE_GPU_MEMORY * torch.cuda.mem_get_info(device)[0]


class Table:
    """A dense or SciPy CSR table, read `in_place` where it lies on the device that computes.

    A sparse table lies on the CPU, and rows go to the device as they are read. With `stays_sparse`, a model must
    make no dense table of its width for all nodes.
    """

    def __init__(self, data: Any, device: torch.device = CPU, stays_sparse: bool = False) -> None:
        self.data, self.device, self.shape = data, device, tuple(data.shape)
        self.sparse = not isinstance(data, np.ndarray | torch.Tensor)
        self.in_place, self.stays_sparse = True, stays_sparse
        if not self.sparse:
            self.tensor = view(data) if isinstance(data, np.ndarray) else data
            self.in_place = self.tensor.device == device or fits(6 * self.tensor.numel(), device)
            if self.in_place and self.tensor.device != device:
                self.tensor = self.tensor.to(device).float()  # torch would sum float16 in float16

    def rows(self, nodes: np.ndarray) -> Rows | torch.Tensor:
        """Lazy where the table is read in place; otherwise gathered and sent to the device."""
        if self.in_place:
            return Rows(self, send(nodes, self.device))
        return send(gather(self.tensor, view(nodes), pin=self.device.type == "cuda"), self.device).float()


@dataclass
class Rows:
    """table[ids], not yet copied; all rows where `ids` is None."""

    table: Table
    ids: torch.Tensor | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return (self.table.shape[0] if self.ids is None else self.ids.shape[0]), self.table.shape[1]

    @property
    def device(self) -> torch.device:
        return self.table.device

    def locate(self, positions: torch.Tensor) -> torch.Tensor:
        """The table's rows for some of these."""
        return positions if self.ids is None else self.ids.index_select(0, positions)

    def load(self, copy: bool = True) -> torch.Tensor | Matrix:
        """Without `copy`, consecutive rows are a view of the table, which must not be written to."""
        table = self.table
        ids = torch.arange(table.shape[0], device=self.device) if self.ids is None else self.ids
        if not table.sparse:
            run = None if copy or not ids.is_cpu else as_run(ids.numpy())
            rows = gather(table.tensor, ids) if run is None else table.tensor[run]
            return rows.float() if rows.dtype == torch.float16 else rows
        parts = sparse_rows(table.data.indptr, table.data.indices, table.data.data, ids.cpu().numpy())
        offsets, columns, values = map(torch.from_numpy, parts)
        return Matrix(offsets, columns, values, table.shape[1]).to(self.device)
