"""A stand-in for DGL's DataLoader that samples on threads."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dglsamp.interop.arguments import Ids, checked_ids, whole_number
from dglsamp.interop.backend import dgl
from dglsamp.interop.learnt import learns
from dglsamp.interop.seeding import Step, current_step, fresh_seed, usable_threads
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.plan import Plan
from dglsamp.runtime.prefetch import prefetched
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.transfer import CPU, copying, gather, send
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph

# These tune DGL's worker processes and its prefetch thread; here they have nothing to change.
_WITHOUT_EFFECT = {
    "persistent_workers",
    "prefetch_factor",
    "multiprocessing_context",
    "timeout",
    "worker_init_fn",
}
_MOST_THREADS = 8  # past this, the Python around the kernels holds the GIL all the time


class DataLoader:
    """Takes the arguments of `dgl.dataloading.DataLoader` and yields the same batches.

    `num_workers` counts threads; 0 or None takes one per core, up to 8. Batches depend on `seed` and the epoch
    alone. The epoch rises with each pass unless `set_epoch` sets it. Without a seed, one is drawn from DGL's
    generator for a DGLGraph and from torch's for a store. Under `use_ddp`, `batch_size` is each rank's and the
    shards change every epoch.
    """

    def __init__(
        self,
        graph: AnyGraph,
        indices: Ids,
        graph_sampler: dgl.dataloading.Sampler,
        device: torch.device | str | None = None,
        use_ddp: bool = False,
        ddp_seed: int | None = None,
        batch_size: int = 1,
        drop_last: bool = False,
        shuffle: bool = False,
        use_prefetch_thread: bool | None = None,
        use_alternate_streams: bool | None = None,
        pin_prefetcher: bool | None = None,
        use_uva: bool = False,
        *,
        num_workers: int | None = None,
        seed: int | None = None,
        **others: Any,
    ) -> None:
        unknown = [
            name for name, value in others.items() if name not in _WITHOUT_EFFECT and value is not None
        ]
        if unknown or use_uva:
            raise DglsampError(f"dglsamp.DataLoader does not support {', '.join(unknown) or 'use_uva'}")
        if not hasattr(graph, "idtype"):
            raise DglsampError(f"expected a graph, not {type(graph).__name__}: dglsamp.open gives one")
        if use_ddp and not torch.distributed.is_initialized():
            raise DglsampError("use_ddp needs torch.distributed.init_process_group to have run")
        if hasattr(graph_sampler, "check_fanouts"):
            graph_sampler.check_fanouts(graph)
        self.graph, self.indices, self.graph_sampler = graph, indices, graph_sampler
        self.device = CPU if device is None else torch.device(device)
        if self.device.type == "cuda" and self.device.index is None:  # a loader thread's current GPU is GPU 0
            self.device = torch.device("cuda", torch.cuda.current_device())
        self.batch_size = whole_number(batch_size, "batch_size", 1)
        self.threads = whole_number(num_workers or min(usable_threads(), _MOST_THREADS), "num_workers", 1)
        self.epoch = 0
        seed = ddp_seed if seed is None else seed
        self._own_seed = None
        if seed is None and use_ddp:  # the ranks must agree on the order, but not on the draws
            seed, self._own_seed = 0, fresh_seed(graph)
        elif seed is None:
            seed = fresh_seed(graph)
        ranks = Ranks.current() if use_ddp else Ranks()
        self._types = list(indices) if isinstance(indices, Mapping) else None
        # Each item carries its type as a remainder.
        by_type = list(indices.values()) if isinstance(indices, Mapping) else [indices]
        most = np.iinfo(np.int64).max // max(len(by_type), 1)
        coded = (checked_ids(ids, most, "item") * len(by_type) + place for place, ids in enumerate(by_type))
        items, per_step = np.concatenate([np.empty(0, np.int64), *coded]), batch_size * ranks.size
        if 0 < len(items) % per_step < ranks.size and not drop_last:  # repeat a few, or a rank has none
            items = np.resize(items, len(items) - len(items) % per_step + ranks.size)
        self._plan = Plan(items, per_step, seed, ranks, shuffle, drop_last)

    def __len__(self) -> int:
        return len(self._plan)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        sampler = self.graph_sampler
        if hasattr(sampler, "snapshot"):  # one of ours
            sampler = sampler.frozen(sampler.snapshot())
        # DGL's samplers expect a process each: the fused one keeps a table between its calls.
        is_ours = hasattr(getattr(sampler, "sampler", sampler), "snapshot")
        turn = nullcontext() if is_ours else threading.Lock()
        reader = torch.cuda.current_stream(self.device) if self.device.type == "cuda" else None

        def load(step: tuple[int, tuple[np.ndarray, int]]) -> Any:
            number, (items, key) = step
            current_step.set(
                Step(number, key, key if self._own_seed is None else derive_key(key, self._own_seed))
            )
            with turn:
                batch = sampler.sample(self.graph, self._as_given(items))
            return self._finish(batch, reader)

        steps = enumerate(self._plan.steps(self.epoch), self.epoch * len(self))
        self.epoch += 1
        # A batch that was made ahead would hold weights that a step has since changed.
        columns = self.graph._edge_frames if isinstance(self.graph, dgl.DGLGraph) else []
        return prefetched(
            load, steps, 0 if any(learns(frame.get("weight")) for frame in columns) else self.threads
        )

    def _as_given(self, items: np.ndarray) -> Any:
        """As in DGL, a dictionary has only the types that the batch holds."""
        if self._types is None:
            return torch.from_numpy(items).to(self.graph.idtype)
        ids, places = np.divmod(items, len(self._types))
        return {
            self._types[place]: torch.from_numpy(ids[places == place]).to(self.graph.idtype)
            for place in np.unique(places)
        }

    @contextmanager
    def enable_cpu_affinity(
        self, loader_cores: object = None, compute_cores: object = None, verbose: bool = True
    ) -> Iterator[None]:
        """DGL's loader pins its worker processes in this block. Threads share the process's cores, so none is."""
        yield

    def _finish(self, part: Any, reader: torch.cuda.Stream | None) -> Any:
        """Fill the lazy features of each graph in a batch, and move all of it to the device."""
        if isinstance(part, list | tuple):
            return (list if isinstance(part, list) else tuple)(self._finish(item, reader) for item in part)
        if isinstance(part, Mapping):
            return {key: self._finish(value, reader) for key, value in part.items()}
        if isinstance(part, dgl.DGLGraph):
            for frame, ntype in zip(part._node_frames, part.ntypes):
                self._fill(frame, dgl.NID, self.graph.get_node_storage, ntype)
            for frame, etype in zip(part._edge_frames, part.canonical_etypes):
                self._fill(frame, dgl.EID, self.graph.get_edge_storage, etype)
        return part if self.device == CPU else self._sent(part, reader)

    def _sent(self, part: Any, reader: torch.cuda.Stream | None) -> Any:
        """A graph's own and prefetched data is copied now. As in DGL, what it only inherits is copied when read."""
        if _is_plain(part):
            with copying(self.device, reader):
                return send(part, self.device)
        moved = part.to(self.device)
        if isinstance(part, dgl.DGLGraph):
            frames = zip([*part._node_frames, *part._edge_frames], [*moved._node_frames, *moved._edge_frames])
            with copying(self.device, reader):
                for frame, copy in frames:
                    for key, column in frame._columns.items():
                        if column.index is None and _is_plain(column.storage):
                            copy[key] = send(column.data, self.device)
        return moved

    def _fill(self, frame: dgl.frame.Frame, id_name: str, storage_of: Callable, kind: str | tuple) -> None:
        for key, column in list(frame._columns.items()):
            if isinstance(column, dgl.frame.LazyFeature):
                storage = storage_of(column.name or key, kind)
                tensor: Any = getattr(storage, "storage", None)  # a DGLGraph's column
                if _is_plain(tensor):
                    pin = self.device.type == "cuda"
                    frame[key] = gather(getattr(storage, "data", tensor), frame[id_name], pin)
                else:
                    frame[key] = storage.fetch(frame[id_name], CPU, False)


def _is_plain(value: object) -> bool:
    """Whether it is a tensor on the host that carries no gradient."""
    return isinstance(value, torch.Tensor) and value.is_cpu and not value.requires_grad
