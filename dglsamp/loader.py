"""A stand-in for DGL's DataLoader that samples on threads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from dglsamp._dgl import dgl
from dglsamp.plan import Plan, ahead
from dglsamp.ranks import Ranks
from dglsamp.samplers.base import Sampler, batch_key, fresh_seed, whole_number
from dglsamp.store.errors import DglsampError
from dglsamp.topology import checked_ids
from dglsamp.transfer import CPU, gather

# These tune DGL's worker processes and its prefetch thread; here they have nothing to change.
_WITHOUT_EFFECT = {"persistent_workers", "prefetch_factor", "multiprocessing_context", "timeout"}
_MOST_THREADS = 8  # past this, the Python around the kernels holds the GIL all the time


class DataLoader:
    """Takes the arguments of `dgl.dataloading.DataLoader` and yields the same batches.

    `num_workers` counts threads; 0 or None takes one a core, up to 8. Batches depend on `seed` and the epoch
    alone. The epoch rises with each pass unless `set_epoch` sets it. Without a seed, one is drawn from torch's
    generator, or is 0 under `use_ddp`, where `batch_size` is each rank's and the shards change every epoch.
    """

    def __init__(
        self,
        graph: Any,
        indices: Any,
        graph_sampler: Any,
        device: Any = None,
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
        self.graph, self.indices, self.graph_sampler = graph, indices, graph_sampler
        self.device = CPU if device is None else torch.device(device)
        self.batch_size = whole_number(batch_size, "batch_size", 1)
        self.threads = whole_number(
            num_workers or min(torch.get_num_threads(), _MOST_THREADS), "num_workers", 1
        )
        self.epoch = 0
        seed = ddp_seed if seed is None else seed
        if seed is None:
            seed = 0 if use_ddp else fresh_seed()
        ranks = Ranks.current() if use_ddp else Ranks()
        items, per_step = checked_ids(indices, np.iinfo(np.int64).max, "item"), batch_size * ranks.size
        if (
            0 < len(items) % per_step < ranks.size and not drop_last
        ):  # repeat a few, so no rank's batch is empty
            items = np.resize(items, len(items) - len(items) % per_step + ranks.size)
        self._plan = Plan(items, per_step, seed, ranks, shuffle, drop_last)

    def __len__(self) -> int:
        return len(self._plan)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        sampler = self.graph_sampler
        if isinstance(sampler, Sampler):
            sampler = sampler.frozen(sampler.snapshot())

        def load(step: tuple[np.ndarray, int]) -> Any:
            items, key = step
            batch_key.set(key)
            return self._finish(sampler.sample(self.graph, torch.from_numpy(items).to(self.graph.idtype)))

        self.epoch += 1
        return ahead(load, self._plan.steps(self.epoch - 1), self.threads)

    def _finish(self, part: Any) -> Any:
        """Fill the lazy features of each graph in a batch, and move all of it to the device."""
        if isinstance(part, list | tuple):
            return (list if isinstance(part, list) else tuple)(map(self._finish, part))
        if isinstance(part, Mapping):
            return {key: self._finish(value) for key, value in part.items()}
        if isinstance(part, dgl.DGLGraph):
            for frame, ntype in zip(part._node_frames, part.ntypes):
                self._fill(frame, dgl.NID, self.graph.get_node_storage, ntype)
            for frame, etype in zip(part._edge_frames, part.canonical_etypes):
                self._fill(frame, dgl.EID, self.graph.get_edge_storage, etype)
        return part if self.device == CPU else part.to(self.device)

    def _fill(self, frame: Any, id_name: str, storage_of: Any, kind: Any) -> None:
        for key, column in list(frame._columns.items()):
            if isinstance(column, dgl.frame.LazyFeature):
                storage = storage_of(column.name or key, kind)
                tensor = getattr(storage, "storage", None)  # a DGLGraph's column
                if isinstance(tensor, torch.Tensor) and tensor.device == CPU and not tensor.requires_grad:
                    frame[key] = gather(getattr(storage, "data", tensor), frame[id_name])
                else:
                    frame[key] = storage.fetch(frame[id_name], CPU, False)
