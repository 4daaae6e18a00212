"""Holding a GPU's first batch and gradient against the host's, once per device, version and kind of model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dglsamp.graph.block import Block
from dglsamp.graph.host_draw import HostDraw
from dglsamp.kernels.device.fused import kernels_for
from dglsamp.ops import LayerInput
from dglsamp.ops.table import Matrix, Nodes, Rows, Table
from dglsamp.runtime.cache import is_marked, mark
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.progress import announce
from dglsamp.runtime.transfer import CPU, send
from dglsamp.samplers.layerwise import LayerSampler
from dglsamp.store.errors import DglsampError
from dglsamp.tasks.base import Batch
from dglsamp.training.gradient import backward
from dglsamp.training.replay import Replay
from dglsamp.training.setup import Setup

_ON_HOST, _ON_CPU = "--sample-on host", "--device cpu"
_MOST_ITEMS = 256
_TOLERANCE, _AMP_TOLERANCE = 0.05, 0.25  # of the gradient's length; rounding flips some ReLUs


def check_once(setup: Setup) -> None:
    """A model of the user's own runs on DGL's kernels, and has nothing of ours to check."""
    config, ranks = setup.config, setup.ranks
    if setup.device.type != "cuda" or not (torch.version.cuda or torch.version.hip) or config.model:
        return
    if setup.graph.is_typed:  # it samples on the host, and replays nothing
        return
    kernels = kernels_for(next(setup.model.parameters()))
    software = torch.__version__, version("dglsamp"), kernels and kernels.triton.__version__
    table, stored = setup.table, setup.graph.raw_features.blocks[0].values
    features = type(table).__name__, table.in_place, table.sparse, stored.dtype
    model = config.method, config.aggregator, config.plain, config.amp, setup.source.on_device, setup.replays
    key = torch.cuda.get_device_name(setup.device), *software, *features, *model
    if not ranks.add(not is_marked(key))[0]:
        return
    announce("Checking this GPU's first batch and gradient against the CPU's")
    difference = first_difference(setup)
    if ranks.add(difference is not None)[0]:
        raise DglsampError(difference or "another rank's GPU disagrees with the CPU: see its message")
    mark(key)


def first_difference(setup: Setup) -> str | None:
    """What the device gets wrong, and the option that avoids it. Every rank makes the same exchanges either way."""
    sampler = setup.sampler.frozen(setup.sampler.snapshot())
    # Two groups, since only the second shows whether they are kept apart.
    items = next(setup.plan.steps(0))[0][:_MOST_ITEMS]
    steps = [(items, derive_key("first run", number)) for number in range(2)]
    found = []
    with _avoided_by(_ON_HOST if setup.source.on_device else _ON_CPU):
        *_, batch = setup.source.of(sampler, steps)
    setup.source.groups = None  # these small batches say nothing of the real ones
    if setup.source.on_device:
        (expected,) = setup.source.from_host(sampler, steps[1:])
        if not _same_edges(setup, batch.blocks, expected.blocks):
            found.append(("batch", _ON_HOST))
    exact = _gradient(setup, _on_host(batch), CPU, replayed=False)
    allowed = (_AMP_TOLERANCE if setup.config.amp else _TOLERANCE) * exact.norm()
    options = {False: f"--no-amp or {_ON_CPU}" if setup.config.amp else _ON_CPU, True: _ON_HOST}
    for replayed in (False, True) if setup.replays else (False,):
        with _avoided_by(options[replayed]):
            error = (_gradient(setup, batch, setup.device, replayed) - exact).norm()
        if allowed.isfinite() and not error <= allowed:  # the trainer reports a loss that diverges anywhere
            found.append(("gradient", options[replayed]))
    if not found:
        return None
    what, option = found[0]
    return f"the first {what} on {setup.device} differs from the CPU's, so training stops: pass {option}"


@contextmanager
def _avoided_by(option: str) -> Iterator[None]:
    try:
        yield
    except (DglsampError, MemoryError, torch.cuda.OutOfMemoryError, torch.distributed.DistError):
        raise
    except Exception as error:  # Triton's errors have no common class with torch's
        raise DglsampError(f"the first step failed on this GPU: pass {option}.\n{error}") from error


def _edges(block: Block) -> np.ndarray:
    block = block.to(CPU)
    return np.stack([block.dst[block.rows()].numpy(), block.inputs[block.columns].numpy()])


def _same_edges(setup: Setup, blocks: list[Block], expected: list[Block]) -> bool:
    for ours, theirs in zip(blocks, expected):
        edges = _edges(ours)
        if isinstance(setup.sampler, LayerSampler):
            # It draws other nodes than the host, but must find the same edges from them.
            rows, drawn = ours.dst.cpu().numpy(), np.unique(edges[1])
            theirs = HostDraw(setup.graph.topology).induced(rows, drawn, setup.sampler.norm.loops)
        if not np.array_equal(edges, _edges(theirs)):
            return False
        if theirs.weights is not None and not torch.allclose(ours.coefficients(), theirs.weights, 1e-3):
            return False
    return True


def _host_rows(rows: LayerInput) -> LayerInput:
    if not isinstance(rows, Rows):
        return rows.to(CPU)
    loaded = rows.load().to(CPU)
    return Rows(_HostRows(rows.table), rows.ids, loaded=loaded) if isinstance(loaded, Block) else loaded


def _on_host(batch: Batch) -> Batch:
    assert batch.x is not None
    blocks = [replace(block.to(CPU)) for block in batch.blocks]  # without their transposes
    targets = {name: values.cpu() for name, values in batch.targets.items()}
    return Batch(blocks, targets, int(batch.count), _host_rows(batch.x))


class _HostRows(Table):
    """A device's table for a model on the host, which then needs no second copy of the features."""

    def __init__(self, table: Table) -> None:
        self.table, self.device, self.shape, self.in_place = table, CPU, table.shape, False
        self.sparse, self.stays_sparse, self.collective = table.sparse, table.stays_sparse, table.collective
        self.data = None if table.collective else table.data

    def rows(self, nodes: Nodes) -> Any:
        return _host_rows(self.table.rows(send(nodes, self.table.device)))

    def host_rows(self, nodes: np.ndarray) -> Matrix:
        return self.table.host_rows(nodes)


def _gradient(setup: Setup, batch: Batch, device: torch.device, replayed: bool) -> Tensor:
    """Of a copy of the model, without dropout, whose masks differ between devices."""
    model: Any = setup.new_model()
    model.stop_dropout()
    model.load_state_dict(setup.model.state_dict())
    model.to(device).layers.eval()  # the LSTM then reads in a fixed order
    if model.reads_features:
        model.features = setup.inputs.features if device == setup.device else _HostRows(setup.inputs.features)
    if model.shares_rows:  # a history of zeros would hide its own term
        with torch.no_grad():
            setup.task.loss(model, batch)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    run = partial(backward, model, setup.task, device, setup.config.amp and device != CPU)
    (Replay(run, parameters) if replayed else run)(batch)
    return torch.cat(
        [parameter.grad.flatten().cpu() for parameter in parameters if parameter.grad is not None]
    )
