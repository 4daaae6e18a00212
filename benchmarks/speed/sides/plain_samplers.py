"""FastGCN, AS-GCN and VR-GCN sampling on SciPy's and DGL's public operations, as no peer has them."""

from typing import NamedTuple

import dgl
import numpy as np
import scipy.sparse as sp
import torch


class Layer(NamedTuple):
    sources: np.ndarray
    matrix: sp.csr_matrix  # [destinations, sources]: the estimate of P
    extra: object = None

    def block(self):
        indptr, indices = torch.from_numpy(self.matrix.indptr), torch.from_numpy(self.matrix.indices)
        destinations, sources = map(int, self.matrix.shape)
        block = dgl.create_block(("csc", (indptr, indices, indices[:0])), sources, destinations)
        block.edata["weight"] = torch.from_numpy(self.matrix.data)
        return block


def gcn_matrix(data):
    """P = (D + I)^-1/2 (A + I) (D + I)^-1/2."""
    indptr, indices = data["indptr"].numpy(), data["indices"].numpy()
    count = len(indptr) - 1
    edges = sp.csr_matrix((np.ones(len(indices), np.float32), indices, indptr), (count, count))
    matrix = edges + sp.identity(count, np.float32, "csr")
    degree = np.diff(matrix.indptr)
    scale = degree.astype(np.float32) ** -0.5
    matrix.data = np.repeat(scale, degree) * scale[matrix.indices]
    return matrix


def _importance_sample(rows, candidates, mass, size, rng):
    """The Layer, which candidates were drawn, how often, and with what chance."""
    cumulative = np.cumsum(mass, dtype=np.float64)
    drawn, counts = np.unique(cumulative.searchsorted(rng.random(size) * cumulative[-1]), return_counts=True)
    q = mass[drawn] / cumulative[-1]
    matrix = rows[:, candidates[drawn]]
    matrix.data *= (counts / (size * q)).astype(np.float32)[matrix.indices]
    return Layer(candidates[drawn], matrix), drawn, counts, q


class FastGCN:
    def __init__(self, matrix, job):
        self.matrix, self.size = matrix, job.layer_size
        self.mass = np.bincount(matrix.indices, matrix.data**2)

    def __call__(self, nodes, rng):
        rows, reached = self.matrix[nodes], np.zeros(len(self.mass), bool)
        reached[rows.indices] = True
        candidates = np.flatnonzero(reached)
        return _importance_sample(rows, candidates, self.mass[candidates], self.size, rng)[0]


class ASGCN:
    def __init__(self, matrix, job):
        self.matrix, self.size = matrix, job.layer_size
        self.per_total = 1 / np.asarray(matrix.sum(1)).ravel()
        self.scores = torch.ones(matrix.shape[0]).share_memory_()

    def score(self, features, weight):
        self.scores.copy_((features @ weight.detach()).abs() + 1)

    def __call__(self, nodes, rng):
        rows, per_total = self.matrix[nodes], self.per_total[nodes]
        mass = rows.T @ per_total
        candidates = np.flatnonzero(mass > 0)
        mass = mass[candidates]
        scored = mass * self.scores.numpy()[candidates]
        layer, drawn, counts, q = _importance_sample(rows, candidates, scored, self.size, rng)
        share = (layer.matrix.power(2).T @ per_total**2 * q / counts).astype(np.float32)
        return layer._replace(extra=(candidates, mass, drawn, share))


class VRGCN:
    def __init__(self, matrix, job):
        self.matrix, self.fanout, self.degree = matrix, job.vrgcn_fanout, np.diff(matrix.indptr)
        indptr, indices = torch.from_numpy(matrix.indptr), torch.from_numpy(matrix.indices)
        self.trains = job.task == "train"  # dglsamp reads whole rows only in a training step
        self.graph = dgl.graph(("csc", (indptr, indices, indices[:0])), num_nodes=len(self.degree))

    def __call__(self, nodes, rng):
        frontier = dgl.sampling.sample_neighbors(self.graph, torch.from_numpy(nodes).int(), self.fanout)
        positions, degree = frontier.edata[dgl.EID].numpy(), self.degree[nodes]
        counts = np.minimum(degree, self.fanout)  # the edges come grouped in the order of `nodes`
        sources, columns = np.unique(np.r_[nodes, self.matrix.indices[positions]], return_inverse=True)
        values = self.matrix.data[positions] * np.repeat(degree / counts, counts).astype(np.float32)
        shape = (len(nodes), len(sources))
        matrix = sp.csr_matrix((values, columns[len(nodes) :], np.r_[0, counts.cumsum()]), shape)
        return Layer(sources, matrix, self.matrix[nodes] if self.trains else None)


SAMPLERS = {"fastgcn": FastGCN, "asgcn": ASGCN, "vrgcn": VRGCN}
