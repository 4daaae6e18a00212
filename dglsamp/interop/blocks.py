"""From a Block to a DGL block and back, without copying."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch

from dglsamp.graph.block import Block
from dglsamp.interop.backend import DGLBlock, dgl
from dglsamp.store.errors import DglsampError

_EXTRAS = ("ratio", "exact", "proposal")  # the fields that a DGL block has no place for, but our models read
_MOST_KEPT_BITS = 22
# DGL would convert the list at each call, which costs as much as the call.
_FORMATS = dgl._ffi.object_generic.convert_to_object(["coo", "csr", "csc"])


def as_index(array: np.ndarray, idtype: torch.dtype) -> torch.Tensor:
    return torch.from_numpy(array.astype(np.int32 if idtype == torch.int32 else np.int64, copy=False))


@cache
def _kept_numbers(bits: int, idtype: torch.dtype) -> torch.Tensor:
    return as_index(np.arange(1 << bits), idtype)


def _numbers(count: int, idtype: torch.dtype) -> torch.Tensor:
    """0 to count - 1. Batches share them, but those of a huge block are freed with it."""
    bits = count.bit_length()
    return (
        _kept_numbers(bits, idtype)[:count] if bits <= _MOST_KEPT_BITS else as_index(np.arange(count), idtype)
    )


def structure_of(block: Block[np.ndarray], idtype: torch.dtype) -> Any:
    """What dgl.create_block makes, less a pass over the edges to check what the kernels guarantee."""
    # DGL takes an empty array of edge numbers too, but its CPU kernels then fail on edge weights.
    numbers = _numbers(block.num_edges, idtype)
    arrays = as_index(block.offsets, idtype), as_index(block.columns, idtype), numbers
    return dgl.heterograph_index.create_unitgraph_from_csr(
        2, block.num_src, len(block), *arrays, _FORMATS, True
    )


class _LazyIds(dgl.frame.Column):
    """Made when they are first read, which most programs never do."""

    def __init__(self, make: Callable[[], np.ndarray], idtype: torch.dtype) -> None:
        self._make, self.scheme = make, dgl.frame.Scheme((), idtype)
        self.index = self.device = self.deferred_dtype = self._data_nd = None
        self.pinned_by_dgl = False

    @cached_property
    def storage(self) -> torch.Tensor:
        return as_index(self._make(), self.scheme.dtype)

    def __reduce__(self) -> tuple:
        return dgl.frame.Column, (self.data,)


def edge_frame(
    block: Block[np.ndarray], make_ids: Callable[[], np.ndarray], idtype: torch.dtype
) -> dgl.frame.Frame:
    frame = dgl.frame.Frame(
        {} if block.weights is None else {"weight": weight_tensor(block)}, block.num_edges
    )
    frame._columns[dgl.EID] = _LazyIds(make_ids, idtype)
    return frame


def to_dgl(
    blocks: Sequence[Block[np.ndarray]],
    edge_ids: Sequence[np.ndarray],
    idtype: torch.dtype = torch.int64,
    ntype: str = "_N",
    etype: str = "_E",
) -> list[DGLBlock]:
    structures, converted, frame = {}, [], dgl.frame.Frame
    for block, ids in zip(blocks, edge_ids):
        if id(block.columns) not in structures:  # the layers of a subgraph share one
            structures[id(block.columns)] = structure_of(block, idtype)
        dst = {dgl.NID: as_index(block.dst, idtype)}
        if block.loss_weights is not None:
            dst["loss_weight"] = torch.from_numpy(block.loss_weights)
        nodes = [frame({dgl.NID: as_index(block.inputs, idtype)}, block.num_src), frame(dst, len(block))]
        structure, edges = (
            structures[id(block.columns)],
            [edge_frame(block, partial(np.asarray, ids), idtype)],
        )
        converted.append(DGLBlock(structure, ([ntype], [ntype]), [etype], nodes, edges))
        converted[-1].extras = {name: getattr(block, name) for name in _EXTRAS}
    return converted


def weight_tensor(block: Block[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(block.coefficients()) if block.learnt is None else block.learnt


def end_nodes(blocks: Sequence[DGLBlock]) -> tuple[torch.Tensor, torch.Tensor]:
    """A batch's input and output nodes. `srcdata` and `dstdata` take much longer to say so."""
    return blocks[0]._node_frames[0][dgl.NID], blocks[-1]._node_frames[1][dgl.NID]


def inherit_data(block: DGLBlock, g: dgl.DGLGraph, edges_too: bool) -> None:
    """As in DGL, a block shows its graph's data, which is copied only when read."""
    frames = [(frame, parent, dgl.NID) for frame, parent in zip(block._node_frames, 2 * g._node_frames)]
    if edges_too:
        frames += [(frame, parent, dgl.EID) for frame, parent in zip(block._edge_frames, g._edge_frames)]
    for frame, parent, ids in frames:
        for name, column in parent._columns.items():
            if name not in frame:
                frame._columns[name] = column.subcolumn(frame[ids])


def as_block(block: DGLBlock | Block) -> Block:
    """The arrays of any DGL block; a Block comes back as it is."""
    if isinstance(block, Block):
        return block
    if len(block.canonical_etypes) != 1:
        raise DglsampError("this model reads blocks of one relation: for several, use DGL's HeteroGraphConv")
    offsets, columns, order = (part.cpu().long().numpy() for part in block.adj_tensors("csc"))
    src, dst = (
        data[dgl.NID].cpu().long().numpy() if dgl.NID in data else np.arange(count)
        for data, count in ((block.srcdata, block.num_src_nodes()), (block.dstdata, block.num_dst_nodes()))
    )
    lists_destinations, extras = np.array_equal(src[: len(dst)], dst), getattr(block, "extras", {})
    arrays = Block(offsets, columns, None, len(src), dst, src, order, lists_destinations, **extras)
    if (values := _given_coefficients(block)) is not None:
        values = values.float().reshape(-1)
        values = values[torch.from_numpy(order)] if len(order) else values
        arrays.weights = values.detach().cpu().numpy()
        arrays.learnt = values if values.requires_grad and torch.is_grad_enabled() else None
    return arrays


class LazyCoefficients:
    """Computed if a model asks for them. Pickling sends the outcome, not the graph."""

    def __init__(self, make: Callable[[], torch.Tensor] | torch.Tensor | DglsampError) -> None:
        self._outcome = make

    def _computed(self) -> torch.Tensor | DglsampError:
        if callable(self._outcome):
            try:
                self._outcome = self._outcome()
            except DglsampError as error:  # of no concern to a program that never asks
                self._outcome = error
        return self._outcome

    def __call__(self) -> torch.Tensor:
        if isinstance(outcome := self._computed(), DglsampError):
            raise outcome
        return outcome

    def __reduce__(self) -> tuple:
        return LazyCoefficients, (self._computed(),)


def _given_coefficients(block: DGLBlock) -> torch.Tensor | None:
    """A block whose `edata["weight"]` shows the graph's own weights keeps its coefficients aside."""
    aside = getattr(block, "lazy_coefficients", None)
    return block.edata.get("weight") if aside is None else aside().to(block.device)


def coefficients(block: DGLBlock) -> torch.Tensor:
    """What to sum a block's messages under, one per edge, whichever sampler and kind of graph it is from."""
    given = _given_coefficients(block)
    return 1 / block.in_degrees()[block.edges()[1].long()] if given is None else given
