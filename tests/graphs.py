"""Small graphs, and dense float64 oracles that share no code with the package."""

import numpy as np
import torch

import dglsamp
from dglsamp.graph.device_draw import DeviceDraw
from dglsamp.graph.groups import split_groups
from dglsamp.interop.backend import dgl

DEVICE = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")


def from_pairs(pairs, nodes, weights=None, directed=False):
    """A DGLGraph whose feature is the node's number."""
    src, dst = np.array(pairs, np.int64).reshape(-1, 2).T
    if not directed:
        src, dst = np.r_[src, dst], np.r_[dst, src]
        weights = None if weights is None else np.tile(weights, 2)
    g = dgl.graph((src.copy(), dst.copy()), num_nodes=nodes)
    g.ndata["feat"] = torch.arange(nodes, dtype=torch.float32)[:, None]
    if weights is not None:
        g.edata["weight"] = torch.tensor(weights, dtype=torch.float32)
    return g


def star(leaves):
    return from_pairs([(0, leaf) for leaf in range(1, leaves + 1)], leaves + 1)


def labelled(g, features, labels, train=0.5, val=0.25, seed=0):
    g.ndata["feat"], g.ndata["label"] = torch.tensor(features, dtype=torch.float32), torch.tensor(labels)
    place = torch.from_numpy(np.random.default_rng(seed).permutation(g.num_nodes())) / g.num_nodes()
    g.ndata["train_mask"], g.ndata["test_mask"] = place < train, place >= train + val
    g.ndata["val_mask"] = ~(g.ndata["train_mask"] | g.ndata["test_mask"])
    return g


def uneven(nodes=24, seed=0, weighted=False, directed=False, features=5):
    """Node 0 is a hub and the last two nodes are isolated."""
    rng = np.random.default_rng(seed)
    linked = nodes - 2
    edges = rng.random((linked, linked)) < 3 / linked
    edges[0] |= rng.random(linked) < 0.7
    pairs = np.argwhere(edges & ~np.eye(linked, dtype=bool) if directed else np.triu(edges, 1))
    g = from_pairs(pairs[:, ::-1], nodes, rng.uniform(0.6, 2, len(pairs)) if weighted else None, directed)
    return labelled(g, rng.normal(size=(nodes, features)), rng.permutation(nodes) % 3)


def communities(nodes=600, seed=0, multilabel=False, weighted=False, noise=1.5, **shares):
    """Four classes that the features alone tell apart poorly, and the edges help with."""
    rng = np.random.default_rng(seed)
    classes = np.arange(nodes) % 4
    src = rng.integers(nodes, size=5 * nodes)
    dst = (src + 4 * rng.integers(1, nodes // 4, len(src)) + (rng.random(len(src)) < 0.1)) % nodes
    pairs = np.unique(np.sort(np.c_[src, dst][src != dst]), axis=0)
    g = from_pairs(pairs, nodes, rng.uniform(0.5, 2, len(pairs)) if weighted else None)
    features = np.tile(np.eye(4), 2)[classes] + noise * rng.normal(size=(nodes, 8))
    labels = np.c_[classes % 2, classes // 2, classes == 3] if multilabel else classes
    return labelled(g, features, labels, **shares)


def stored(g, path, parts=4, **options):
    dglsamp.ingest(g, path, parts=min(parts, g.num_nodes()), **options)
    return dglsamp.open(path)


def adjacency(source, store=None):
    """A[v, u] for each edge u -> v of a DGLGraph, in the store's node order if one is given."""
    src, dst = (ends.numpy() for ends in source.edges())
    a = np.zeros((source.num_nodes(),) * 2)
    np.add.at(a, (dst, src), source.edata["weight"].detach().numpy() if "weight" in source.edata else 1)
    order = np.arange(len(a)) if store is None else store.ids(np.arange(len(a)))
    return a[np.ix_(order, order)]


def loop_weights(a):
    """The mean weight of each node's edges."""
    return np.array([ends[ends > 0].mean() if ends.any() else 1 for ends in np.c_[a, a.T]])


def propagation(a, norm, loops=None):
    degree = a.sum(1)
    if norm.kind == "mean":
        return a / np.where(degree, degree, 1)[:, None]
    looped = a + np.diag(loop_weights(a) if loops is None else loops)
    degree = looped.sum(1)
    p = looped / (np.sqrt(np.outer(degree, degree)) if norm.kind == "gcn" else degree[:, None])
    return p + norm.diagonal * np.diag(np.diag(p)) + norm.identity * np.eye(len(a))


def block_rows(block, nodes):
    """A block as dense rows over all nodes: its coefficients."""
    src, dst = block.edges()
    weight = dglsamp.nn.coefficients(block).detach()
    rows = np.zeros((block.num_dst_nodes(), nodes))
    np.add.at(rows, (dst.numpy(), block.srcdata[dgl.NID].numpy()[src.numpy()]), weight.double().numpy())
    return rows


def assert_mean_is(samples, expected, slack=1e-5):
    """Within 5 standard errors, entry by entry."""
    samples = np.asarray(samples, np.float64)
    error = np.abs(samples.mean(0) - expected)
    band = 5 * samples.std(0) / len(samples) ** 0.5 + slack
    assert (error <= band).all(), f"off by {error[error > band]}, allowed {band[error > band]}"


def fingerprint(batch):
    """Everything that a batch holds, in a form that compares."""
    inputs, outputs, blocks = batch
    edges = [
        [t.tolist() for t in (*b.edges(), b.edata[dgl.EID], b.edata.get("weight", inputs[:0]))]
        for b in blocks
    ]
    return repr((inputs.tolist(), outputs.tolist(), edges))


def weights_of(run):
    return torch.load(f"{run}/best.pt", weights_only=True)


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def sampled_on_device(sampler, g, items):
    """A batch for each array of items, drawn together with the keys 0, 1 and so on."""
    draw = DeviceDraw(g.topology, DEVICE, range(len(items)))
    return split_groups(draw, sampler.sample_layers(g, draw, draw.grouped(items)), first_transposed=0)


def dense_rows(block, count):
    """`block_rows` for a Block of tensors."""
    rows = torch.zeros(len(block), count, device=block.device)
    return (
        rows.index_put_((block.rows(), block.src[block.columns]), block.weights, accumulate=True)
        .cpu()
        .numpy()
    )
