"""A row for each node (features, activations), and lazy selections of those rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from dglsamp.graph.block import Block
from dglsamp.kernels.cpu.sparsify import sparse_rows
from dglsamp.ops.sparse_rows import EntryBound, SparseRows, row_lengths, select_rows
from dglsamp.runtime.cache import as_run
from dglsamp.runtime.transfer import CPU, free_bytes, gather, handed_over, send, view
from dglsamp.store.arrays import spans
from dglsamp.store.workspace import require_memory

type Matrix = np.ndarray | sp.csr_array
type Nodes = np.ndarray | torch.Tensor
SHARE_OF_FREE_GPU_MEMORY = 0.4


def room(device: torch.device) -> float:
    """The bytes that one more table may take on `device`. The host sets no limit, since it maps its tables."""
    free = free_bytes(device)
    return free if math.isinf(free) else SHARE_OF_FREE_GPU_MEMORY * free


def bytes_of(data: Matrix | torch.Tensor) -> int:
    """What a table takes on a device."""
    return data.nbytes if isinstance(data, np.ndarray | torch.Tensor) else 8 * (data.nnz + data.shape[0] + 1)


class Table:
    """A dense or CSR table whose rows are wanted on `device`. It keeps its dtype, and float16 rows load as float32.

    With `in_place` it lies on the device, and is read there. Otherwise it stays on the host, and rows are sent as
    they are asked for. By default a dense table goes to the device if it fits, and SciPy's CSR stays. With
    `stays_sparse`, a model must make no dense table of its width for all nodes.
    """

    collective = False  # whether every rank must ask for rows at the same time, on its main thread

    def __init__(
        self, data: Any, device: torch.device = CPU, stays_sparse: bool = False, in_place: bool | None = None
    ) -> None:
        self.data, self.device, self.shape, self.stays_sparse = data, device, tuple(data.shape), stays_sparse
        self.sparse = not isinstance(data, np.ndarray | torch.Tensor)
        self.csr: Block | None = data if isinstance(data, Block) else None  # as tensors on the device
        self.bound: EntryBound | None = None
        if self.sparse:
            self.in_place = self.csr is not None or (device == CPU if in_place is None else in_place)
            if self.in_place and self.csr is None and device != CPU:
                parts = data.indptr.astype(np.int64), data.indices, data.data
                offsets, columns, values = (view(part).to(device) for part in parts)
                self.csr, self.bound = Block(offsets, columns, values, self.shape[1]), EntryBound(data.indptr)
            return
        self.tensor = view(data) if isinstance(data, np.ndarray) else data
        if in_place is None:
            in_place = self.tensor.device == device or self.tensor.nbytes < room(device)
        self.in_place = in_place
        if in_place:
            self.tensor = self.tensor.to(device)

    def rows(self, nodes: Nodes) -> Rows | torch.Tensor:
        """Lazy where the table is read in place. Ids on a GPU must be distinct if the table is sparse."""
        if self.in_place:
            return Rows(self, send(nodes, self.device), self._entries(nodes))
        rows = self.take(nodes)
        if isinstance(rows, Block):
            return Rows(self, send(nodes, self.device), loaded=rows)
        return fetched(rows)

    def rows_by_step(self, steps: Sequence[Nodes]) -> Iterator[Rows | torch.Tensor]:
        """`rows` of each step's nodes, as the steps come. What the host must know of ids on a GPU is read once."""
        on_device = [ids for ids in steps if isinstance(ids, torch.Tensor) and not ids.is_cpu]
        if on_device and not self.in_place:
            return map(self.rows, torch.cat(on_device).cpu().split([len(ids) for ids in on_device]))
        if on_device and self.csr is not None:
            lengths = row_lengths(self.csr, torch.cat(on_device)).split([len(ids) for ids in on_device])
            sizes = torch.stack([part.sum() for part in lengths]).tolist()
            return (Rows(self, ids, size) for ids, size in zip(on_device, sizes))
        return map(self.rows, steps)

    def take(self, nodes: Nodes, entries: int | None = None) -> torch.Tensor | Block:
        """A copy of the rows on the device, in the table's dtype. Sparse ones hold at most `entries`."""
        if not self.sparse:
            pin = self.tensor.is_cpu and self.device.type == "cuda"
            return send(gather(self.tensor, send(nodes, self.tensor.device), pin), self.device)
        if self.csr is None:
            csr = self.data
            offsets, *parts = sparse_rows(csr.indptr, csr.indices, csr.data, send(nodes, CPU).numpy())
            starts, columns, values = (send(part, self.device) for part in (offsets, *parts))
            return SparseRows(starts, columns, values, self.shape[1], bound=lambda count: int(offsets[count]))
        ids = send(nodes, self.device)
        if entries is None or ids.is_cpu:
            counted = ids.is_cpu or self.bound is None
            entries = int(row_lengths(self.csr, ids).sum()) if counted else self.bound(len(ids))  # type: ignore[misc]
        return select_rows(self.csr, ids, entries, self.bound)

    def host_rows(self, nodes: np.ndarray) -> sp.csr_array:
        """The rows of a sparse table, on the host."""
        return self.data[nodes]

    def entries_per_row(self) -> int:
        """The mean of a sparse table, rounded up."""
        return 1 + self.data.nnz // max(1, self.shape[0])

    def per_node(self, compute: Callable[[Rows | torch.Tensor], torch.Tensor]) -> torch.Tensor:
        """compute(all rows), in bounded memory. Its result has a row for each row that it is given."""
        step = max(1 << 14, (1 << 21 if self.device == CPU else 1 << 27) // self.shape[1])
        chunks = [np.arange(span.start, span.stop) for span in spans(self.shape[0], step)] or [np.arange(0)]
        return torch.cat([compute(self.rows(nodes)) for nodes in chunks])

    def _entries(self, nodes: Nodes) -> int | None:
        """How many entries the rows hold, where a device needs that and the host can count them."""
        if self.bound is None or (isinstance(nodes, torch.Tensor) and not nodes.is_cpu):
            return None
        offsets, ids = self.data.indptr, np.asarray(nodes)
        return int((offsets[1:][ids] - offsets[ids]).sum())


@dataclass
class Rows:
    """table[ids], not yet copied; all rows where `ids` is None."""

    table: Table
    ids: torch.Tensor | None = None
    entries: int | None = None  # that sparse rows hold at most, where the host knows
    loaded: Block | None = None  # sparse rows that have been sent ahead

    @property
    def shape(self) -> tuple[int, int]:
        return (self.table.shape[0] if self.ids is None else self.ids.shape[0]), self.table.shape[1]

    @property
    def device(self) -> torch.device:
        return self.table.device

    def locate(self, positions: torch.Tensor) -> torch.Tensor:
        """The table's rows for some of these."""
        return positions if self.ids is None else self.ids.index_select(0, positions)

    def first(self, count: int) -> Rows:
        ids = torch.arange(count, device=self.device) if self.ids is None else self.ids[:count]
        entries, bound = self.entries, self.table.bound
        if entries and bound and count < self.shape[0]:
            entries = min(entries, bound(count))
        return Rows(self.table, ids, entries)

    def load(self, copy: bool = True) -> torch.Tensor | Block:
        """Without `copy`, consecutive rows are a view of the table, which must not be written to."""
        table = self.table
        if self.loaded is not None:
            return self.loaded
        ids = self.ids
        if ids is None:
            ids = torch.arange(table.shape[0], device=self.device if table.in_place else CPU)
        if table.sparse:
            return table.take(ids, self.entries)
        run = None if copy or not ids.is_cpu else as_run(ids.numpy())
        rows = gather(table.tensor, ids) if run is None else table.tensor[run]
        return rows.float() if rows.dtype == torch.float16 else rows


def fetched(rows: torch.Tensor, order: torch.Tensor | None = None) -> Rows | torch.Tensor:
    """rows[order] as a layer's input. On the CPU they are lazy, and so meet the dropout of a whole table's rows."""
    if rows.is_cpu:
        return Rows(Table(rows), torch.arange(len(rows)) if order is None else order)
    return handed_over((rows if order is None else rows.index_select(0, order)).float())


def require_dense(rows: int, width: int) -> None:
    if rows * width <= 1 << 24:  # an ordinary batch skips the slow look-up of memory limits
        return
    require_memory(
        4 * rows * width,
        f"As a dense array, {rows:,} rows of {width:,} features",
        "Read fewer rows at a time, or train a built-in model, which keeps sparse features sparse.",
    )
