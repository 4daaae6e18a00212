"""A prepared graph, and the batches and weights that all sides share. Imports no graph library."""

import os
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

_SPARE_BATCHES = max(16, 2 * os.cpu_count())  # loaders work ahead, and would have less to do near the end


class Step(NamedTuple):
    nodes: int  # input nodes
    edges: int  # over all blocks; a subgraph's count once
    outcome: Callable[[], dict] | None = None  # weights or logits, fetched after the timing
    loss: torch.Tensor | float = 0.0  # read after the timing, as are counts that are tensors


def block_step(blocks, outcome=None):
    return Step(blocks[0].num_src_nodes(), sum(block.num_edges() for block in blocks), outcome)


class Data:
    """The arrays of `benchmarks.speed.inputs`, read into memory or mapped."""

    def __init__(self, folder, mapped=False):
        self.folder, self.mapped, self._tensors = Path(folder), mapped, {}

    def __getitem__(self, name):
        if name not in self._tensors:
            self._tensors[name] = self._load(name)
        return self._tensors[name]

    def _load(self, name):
        path = self.folder / f"{name}.npy"
        if name == "edges" and not path.exists():  # only the start-up rows need it ready-made
            return torch.stack([self["indices"], torch.repeat_interleave(self["indptr"].diff())])
        return torch.from_numpy(np.load(path, mmap_mode="c" if self.mapped else None))

    def on(self, device, name):
        if (device, name) not in self._tensors:
            self._tensors[device, name] = self[name].to(device)
        return self._tensors[device, name]

    def stream(self, job):
        """Items for all the job's batches, so that no loader restarts. Each pass is shuffled anew."""
        batches = job.steps + _SPARE_BATCHES
        if job.method == "saint":
            return torch.arange(batches)
        if job.method == "cluster":
            items = np.arange(job.parts)
        else:
            items = self["train" if job.task == "train" else "seeds"].numpy()
        rng, passes = np.random.default_rng(0), -(-batches * job.batch // len(items))
        return torch.from_numpy(np.concatenate([rng.permutation(items) for _ in range(passes)]))

    def sparse_features(self):
        import scipy.sparse  # here, or the start-up rows would pay for it

        return scipy.sparse.load_npz(self.folder / "features.npz")

    def csc(self, etype):
        """One relation's offsets and sources. With times, each row is in their order."""
        return self[f"{etype[1]}.indptr"], self[f"{etype[1]}.indices"]

    def counts(self, job):
        """Of nodes, by type."""
        found = {etype[2]: len(self.csc(etype)[0]) - 1 for etype in job.etypes}
        return {name: found[name] for name in job.node_types}

    def typed_features(self, job):
        return {name: self[f"{name}.features"] for name in job.node_types if job.features}

    def train_mask(self):
        return torch.zeros(len(self["labels"]), dtype=torch.bool).index_fill_(0, self["train"], True)


def score_weight(job):
    """A w for AS-GCN's sampling row, large enough that the scores change what is drawn."""
    return torch.randn(job.widths[0], generator=torch.Generator().manual_seed(0)) / job.widths[0] ** 0.5


def _glorot(inputs, outputs, generator):
    bound = (6 / (inputs + outputs)) ** 0.5
    return torch.empty(inputs, outputs).uniform_(-bound, bound, generator=generator)


def typed_names(job, layer, target):
    """dglsamp's names for one type's weights in a layer: the root's, the bias, and by relation the others."""
    root = f"layers.{layer}.roots.{job.node_types.index(target)}"
    into = job.typed_layers[layer][target]
    others = {etype: f"layers.{layer}.relations.{job.etypes.index(etype)}.weight" for etype in into}
    return f"{root}.weight", f"{root}.bias", others


def initial_typed_weights(job):
    """As `initial_weights`, for the R-GCN."""
    generator, weights = torch.Generator().manual_seed(0), {}
    for index, (widths, targets) in enumerate(zip(pairwise(job.widths), job.typed_layers)):
        roots, biases, others = zip(*(typed_names(job, index, target) for target in targets))
        for name in (*roots, *(name for names in others for name in names.values())):
            weights[name] = _glorot(*widths, generator)
        weights |= {name: torch.zeros(widths[1]) for name in biases}
    return weights


def initial_weights(job):
    """The Glorot weights that dglsamp starts from with seed 0: [inputs, outputs], a root's above the neighbours'.

    How soon a deep model leaves its first plateau varies with them, so all sides share them.
    """
    generator, weights = torch.Generator().manual_seed(0), {}
    for index, (inputs, outputs) in enumerate(pairwise(job.widths)):
        matrices = [_glorot(inputs, outputs, generator) for _ in range(2 if job.method == "sage" else 1)]
        weights[f"layers.{index}.weight"] = torch.cat(matrices)
        weights[f"layers.{index}.bias"] = torch.zeros(outputs)
    return weights
