"""An epoch's batches, sampled on the host's threads or on the device, and ready for the step."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import torch

from dglsamp.graph.block import Block
from dglsamp.graph.device_draw import DeviceDraw
from dglsamp.graph.groups import split_groups
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.typed_draw import host_draw
from dglsamp.inference.inputs import Inputs
from dglsamp.nn.model import Model
from dglsamp.ops.table import room
from dglsamp.runtime.prefetch import prefetched
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.transfer import copying, send
from dglsamp.samplers.base import Sampler, SubgraphSampler
from dglsamp.tasks.base import Batch, Targets, Task

Step = tuple[np.ndarray, int]  # its items and its key

WINDOW = 32  # steps whose sizes are exchanged, or read from the device, at once
_MOST_THREADS = 8
_FIRST_GROUPS, _MOST_GROUPS = 8, 256
_SHORT_EPOCH = 64  # steps
_BYTES_PER_EDGE, _BYTES_PER_NODE = 96, 8  # that a draw on the device takes at its peak
_MOST_BYTES, _MOST_BYTES_ON_CPU = 16 << 30, 1 << 28


@dataclass
class Batches:
    inputs: Inputs
    model: Model
    task: Task
    ranks: Ranks
    on_device: bool
    groups: int | None = None  # batches per call on the device; it follows what the last call needed
    most_groups: int = _MOST_GROUPS  # lower, once the device has run out of memory
    _sampled: dict[int, tuple] = field(default_factory=dict)  # by key

    def of(self, sampler: Sampler, steps: Iterable[Step], later: Iterable[Step] = ()) -> Iterator[Batch]:
        """`later` are the steps that will be asked for next, with the same sampler."""
        batches = (
            self._from_device(sampler, list(steps), later)
            if self.on_device
            else self.from_host(sampler, steps)
        )
        shares_rows = self.ranks.size > 1 and self.model.shares_rows
        return self._in_windows(batches) if shares_rows or self._rows_by_window or self._fetches else batches

    @property
    def _rows_by_window(self) -> bool:
        """Whether fetching features takes an exchange with other ranks, or a read from the device."""
        table = self.inputs.first_layer
        return table.collective or (self.on_device and (table.sparse or not table.in_place))

    @property
    def _fetches(self) -> bool:
        """Whether the model reads further features, which are not at hand on its device."""
        return self.model.reads_features and not self.inputs.features.in_place

    def from_host(self, sampler: Sampler, steps: Iterable[Step]) -> Iterator[Batch]:
        def sampled(step: Step) -> Batch:
            draw = host_draw(self.task.topology_for(step[0]), step[1])
            seeds, targets = self._seeds(sampler, draw, step[0])
            blocks = sampler.sample_layers(self.inputs.graph, draw, seeds)
            with copying(self.inputs.device):
                return self._batch(draw, blocks, targets)

        # On a CPU the step keeps its cores busy, and a thread that takes one stalls the whole team.
        cores = torch.get_num_threads()
        threads = cores if self.inputs.device.type == "cuda" else cores // 8
        return prefetched(sampled, steps, min(threads, _MOST_THREADS))

    def _seeds(
        self, sampler: Sampler, draw: HostDraw, items: np.ndarray
    ) -> tuple[np.ndarray, Targets | None]:
        return (items, None) if isinstance(sampler, SubgraphSampler) else self.task.seeds(draw, items)

    def _batch(self, draw: HostDraw, blocks: list[Block], targets: Targets | None) -> Batch:
        """Start everything that the step reads on its way to the device."""
        table, device = self.inputs.first_layer, self.inputs.device
        batch = self.task.batch(draw, blocks, targets)
        batch.nodes = blocks[0].inputs
        if self.inputs.context is not None:
            batch.targets["context"] = self.inputs.context_of(
                self.inputs.graph.examples.outputs_of(blocks[-1])
            )
        batch.x = None if self._rows_by_window else table.rows(batch.nodes)
        batch.blocks = self.model.placed(blocks, device, with_transposes=True)
        batch.targets = {name: send(array, device) for name, array in batch.targets.items()}
        return batch

    def _from_device(self, sampler: Sampler, steps: list[Step], later: Iterable[Step]) -> Iterator[Batch]:
        # A short epoch would spend more on the launches and reads of its own call than on its steps.
        coming = steps
        if 0 < len(steps) < _SHORT_EPOCH and steps[-1][1] not in self._sampled:
            coming = [*steps, *islice(later, 2 * _SHORT_EPOCH - len(steps))]
        if self.groups is None:
            self.groups = max(self._groups_for(self.inputs.graph.num_edges()), _FIRST_GROUPS)
        for index, (_, key) in enumerate(steps):
            while self.groups and key not in self._sampled:
                taken, self._sampled = coming[index : index + self.groups], {}
                try:
                    self._sampled = self._sampled_together(sampler, taken)
                except torch.cuda.OutOfMemoryError:
                    self.groups = self.most_groups = len(taken) // 2
            if not self.groups:  # the device has no room to sample even one batch
                yield from self.from_host(sampler, steps[index:])
                return
            yield self._batch(*self._sampled.pop(key))

    def _sampled_together(self, sampler: Sampler, steps: list[Step]) -> dict[int, tuple]:
        graph, device = self.inputs.graph, self.inputs.device
        draws = [HostDraw(graph.topology, key) for _, key in steps]
        seeds, targets = zip(*(self._seeds(sampler, draw, items) for draw, (items, _) in zip(draws, steps)))
        together = DeviceDraw(graph.topology, device, [draw.state for draw in draws])
        blocks = sampler.sample_layers(graph, together, together.grouped(seeds))
        batches = split_groups(together, blocks, first_transposed=0 if self.model.blockless else 1)
        self.groups = min(self._groups_for(together.most_edges // len(steps)), self.most_groups)
        return dict(zip((key for _, key in steps), zip(draws, batches, targets)))

    def _groups_for(self, edges: int) -> int:
        """How many batches of so many edges fit the memory that sampling may take."""
        device = self.inputs.device
        space = int(min(room(device), _MOST_BYTES if device.type == "cuda" else _MOST_BYTES_ON_CPU))
        per_batch = _BYTES_PER_EDGE * edges + _BYTES_PER_NODE * self.inputs.graph.num_nodes()
        return min(max(space // per_batch, 1), _MOST_GROUPS)

    def _in_windows(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """What the host must learn from other ranks or from the device, it learns for many steps at once."""
        table = self.inputs.first_layer
        while window := list(islice(batches, WINDOW)):
            if self.model.shares_rows:
                blocks = [block for batch in window for block in batch.blocks]
                for block, counts in zip(blocks, self.ranks.by_rank([block.num_src for block in blocks])):
                    block.sources_by_rank = counts
            nodes = [send(batch.nodes, table.device) if self.on_device else batch.nodes for batch in window]
            rows = table.rows_by_step(nodes) if self._rows_by_window else None
            requests = [
                self.model.feature_requests(batch.blocks) if self._fetches else [] for batch in window
            ]
            wanted = [nodes for own in requests for nodes in own]
            fetched = self.inputs.features.rows_by_step(wanted) if wanted else iter(())
            for own in requests:
                if rows is not None:
                    window[0].x = next(rows)
                self.model.fetched = [(nodes, next(fetched)) for nodes in own]
                yield window.pop(0)
