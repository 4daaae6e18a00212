"""One layer of a batch, as plain arrays, and its conversion to and from a DGL block."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from dglsamp._dgl import DGLBlock, dgl
from dglsamp.kernels.link import normalise_rows
from dglsamp.matrix import Matrix
from dglsamp.store.errors import DglsampError
from dglsamp.topology import ONE_TYPE
from dglsamp.transfer import send


@dataclass
class Hop:
    """Edges from `src` to `dst`, both in the graph's ids.

    Destination i reads the sources numbered `columns[offsets[i]:offsets[i + 1]]`. Where `src` is None, the
    sources are all `num_src` nodes of the graph and `columns` holds the graph's ids.
    """

    dst: np.ndarray
    src: np.ndarray | None
    num_src: int
    offsets: np.ndarray
    columns: np.ndarray
    positions: np.ndarray  # of the edges in the graph's CSC arrays; -1 for an added self-loop
    weight: np.ndarray | None  # coefficients for a sum; None stands for a plain mean
    dst_data: dict[str, np.ndarray] = field(default_factory=dict)
    edge_data: dict[str, np.ndarray] = field(default_factory=dict)
    extras: dict[str, Any] = field(default_factory=dict)  # what a method's model needs beyond the edges
    mirrored: Callable[[], np.ndarray] | None = None  # the transposed weights, where the edges are symmetric
    learnt: torch.Tensor | None = None  # the coefficients again, where they carry a gradient
    _sent: dict[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def inputs(self) -> np.ndarray:
        return np.arange(self.num_src) if self.src is None else self.src

    @property
    def lists_destinations(self) -> bool:
        """Whether a model can find the destinations' own rows among the sources."""
        return self.src is None or np.array_equal(self.src[: len(self.dst)], self.dst)

    def over_all(self, num_nodes: int) -> Hop:
        """The same edges, with all the graph's nodes as their sources."""
        return replace(self, src=None, num_src=num_nodes, columns=self.inputs.take(self.columns), _sent={})

    def coefficients(self) -> np.ndarray:
        if self.weight is not None:
            return self.weight
        counts = np.diff(self.offsets)
        return np.repeat(np.reciprocal(counts.clip(1), dtype=np.float32), counts)

    def values(self) -> torch.Tensor:
        return torch.from_numpy(self.coefficients()) if self.learnt is None else self.learnt

    def normalise_rows(self) -> None:
        """Rescale each row's coefficients to sum to 1."""
        self.weight = self.coefficients()
        normalise_rows(self.offsets, self.weight)

    def matrix(self, device: torch.device, backward: bool = False) -> Matrix:
        """Made once, so a loader thread can make it before the step asks."""
        if device not in self._sent:
            offsets, columns, values = map(
                torch.from_numpy, (self.offsets, self.columns, self.coefficients())
            )
            own = torch.from_numpy(self.dst) if self.src is None else None
            matrix = Matrix(offsets, columns, values, self.num_src, own).to(
                device, backward and not self.mirrored
            )
            if backward and self.mirrored:
                matrix.transpose = matrix.with_values(send(self.mirrored(), device))
            self._sent[device] = matrix if self.learnt is None else matrix.with_values(self.learnt.to(device))
        return self._sent[device]

    def nodes(self, device: torch.device) -> torch.Tensor:
        """The sources' ids as a tensor."""
        if ("nodes", device) not in self._sent:
            self._sent["nodes", device] = send(self.inputs, device)
        return self._sent["nodes", device]

    def block(
        self, edge_ids: np.ndarray, idtype: Any = np.int64, ntype: str = "_N", etype: str = "_E"
    ) -> Any:
        def index(array: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(array.astype(idtype, copy=False))

        if "structure" not in self._sent:  # the layers of a subgraph share it
            # DGL takes an empty array of edge numbers too, but its CPU kernels then fail on edge weights.
            arrays = map(index, (self.offsets, self.columns, np.arange(len(self.columns), dtype=idtype)))
            # What dgl.create_block does, less a pass over the edges to check what the kernels guarantee.
            self._sent["structure"] = dgl.heterograph_index.create_unitgraph_from_csr(
                2, self.num_src, len(self.dst), *arrays, ["coo", "csr", "csc"], True
            )
        structure = self._sent["structure"]
        dst = {dgl.NID: index(self.dst), **{name: torch.from_numpy(a) for name, a in self.dst_data.items()}}
        edges = {
            dgl.EID: index(edge_ids),
            **{name: torch.from_numpy(a) for name, a in self.edge_data.items()},
        }
        if self.weight is not None:
            edges["weight"] = self.values()
        frame = dgl.frame.Frame
        node_frames = [frame({dgl.NID: index(self.inputs)}, self.num_src), frame(dst, len(self.dst))]
        block = DGLBlock(structure, ([ntype], [ntype]), [etype], node_frames, [frame(edges, len(edge_ids))])
        block.extras = self.extras
        return block

    @staticmethod
    def of(block: Any) -> Hop:
        """The arrays of any DGL block; a Hop comes back as it is."""
        if isinstance(block, Hop):
            return block
        if len(block.canonical_etypes) != 1:
            raise DglsampError(f"the block has several edge types, but {ONE_TYPE}")
        offsets, columns, order = (part.cpu().long().numpy() for part in block.adj_tensors("csc"))

        def ids(data: Any, count: int) -> np.ndarray:
            return data[dgl.NID].cpu().long().numpy() if dgl.NID in data else np.arange(count)

        num_src = block.num_src_nodes()
        dst, src = ids(block.dstdata, block.num_dst_nodes()), ids(block.srcdata, num_src)
        hop = Hop(dst, src, num_src, offsets, columns, order, None, extras=getattr(block, "extras", {}))
        if (values := _given_coefficients(block)) is not None:
            values = values.float().reshape(-1)
            values = values[torch.from_numpy(order)] if len(order) else values
            hop.weight = values.detach().cpu().numpy()
            hop.learnt = values if values.requires_grad and torch.is_grad_enabled() else None
        return hop


class Deferred:
    """Coefficients that are computed if a model asks for them. Pickling sends the outcome, not the graph."""

    def __init__(self, make: Callable[[], torch.Tensor] | torch.Tensor | DglsampError) -> None:
        self._outcome = make

    def _settled(self) -> torch.Tensor | DglsampError:
        if callable(self._outcome):
            try:
                self._outcome = self._outcome()
            except DglsampError as error:  # of no concern to a program that never asks
                self._outcome = error
        return self._outcome

    def __call__(self) -> torch.Tensor:
        if isinstance(outcome := self._settled(), DglsampError):
            raise outcome
        return outcome

    def __reduce__(self) -> tuple:
        return Deferred, (self._settled(),)


def _given_coefficients(block: Any) -> torch.Tensor | None:
    """A block whose `edata["weight"]` shows the graph's own weights keeps its coefficients aside."""
    aside = getattr(block, "extras", {}).get("coefficients")
    return block.edata.get("weight") if aside is None else aside().to(block.device)


def coefficients(block: Any) -> torch.Tensor:
    """What to sum a block's messages under, one per edge, whichever sampler and kind of graph it is from."""
    given = _given_coefficients(block)
    return 1 / block.in_degrees()[block.edges()[1].long()] if given is None else given
