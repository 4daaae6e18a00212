"""Two attention layers, forward and backward, beside DGL's GATConv: `python -m benchmarks.attention`.

Both sides start from the feature table and the same blocks, keep freed memory, and use all cores unless
OMP_NUM_THREADS is set. Each figure is the best of several turns that alternate between the sides. DGL gets its sparse
formats built beforehand, and the quicker of its two id types. Its time includes gathering the input rows, which is
also shown alone; ours reads them in place.
"""

import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.testing import assert_close

import dglsamp
from benchmarks import conditions, graphs
from benchmarks.plumbing import forward_and_backward
from dglsamp.interop.backend import dgl
from dglsamp.interop.blocks import as_block
from dglsamp.nn.gat import AttentionConv
from dglsamp.ops.table import Table
from dglsamp.runtime.transfer import CPU

TURNS = 5
SCALES = {"arxiv": 0.5, "products": 0.04, "reddit": 0.25}
# Seeds or subgraph nodes, fan-outs (none for Cluster-GCN), hidden width and heads.
BATCHES = [(64, [10, 10], 64, 8), (1024, [25, 10], 128, 4), (1024, None, 64, 8), (8192, None, 128, 4)]


def peer_weights(ours: AttentionConv) -> dict[str, torch.Tensor]:
    """Our layer's parameters, under the names and in the shapes of a `Peer`."""
    a, b = ours.attention[None].unbind(3)
    weight = ours.head_weights().transpose(1, 2).flatten(0, 1)
    root = {"root": ours.weight[: ours.inputs]} if ours.root else {}
    return {"conv.fc.weight": weight, "conv.attn_l": a, "conv.attn_r": b, "bias": ours.bias} | root


class Peer(nn.Module):
    """One of our layers as a GATConv, with a copy of its weights."""

    def __init__(self, ours: AttentionConv) -> None:
        super().__init__()
        self.average, self.bias = ours.average, nn.Parameter(torch.empty(ours.outputs))
        self.root = nn.Parameter(torch.empty(ours.inputs, ours.outputs)) if ours.root else None
        self.conv = dgl.nn.GATConv(
            ours.inputs, ours.head_width, ours.heads, allow_zero_in_degree=True, bias=False
        )
        self.load_state_dict(peer_weights(ours))

    def forward(self, block: dgl.DGLGraph, h: torch.Tensor) -> torch.Tensor:
        z = self.conv(block, h)
        z = z.mean(1) if self.average else z.flatten(1)
        return (z if self.root is None else z.addmm_(h[: len(z)], self.root)) + self.bias


def sides(g: dglsamp.Graph, blocks: list, root: bool, hidden: int, heads: int) -> list:
    """Our step, DGL's with each id type, and its gather alone."""
    model = dglsamp.nn.GNN(
        g.num_features, len(g.classes), hidden=hidden, root=root, aggregator="gat", heads=heads
    )
    peers, inputs = nn.ModuleList(map(Peer, model.layers)), blocks[0].srcdata[dgl.NID]
    rows, matrices = Table(g.features).rows(inputs), [as_block(block).to(CPU) for block in blocks]
    gather = partial(torch.index_select, torch.tensor(g.features), 0, inputs)

    def theirs(blocks: list) -> torch.Tensor:
        return peers[1](blocks[1], peers[0](blocks[0], gather()).relu_())

    steps = [forward_and_backward(partial(model, matrices, rows), *model.parameters())]
    for idtype in (torch.int32, torch.int64):
        typed = [block.astype(idtype) for block in blocks]
        for block in typed:
            block.create_formats_()
        assert_close(model(matrices, rows), theirs(typed), atol=1e-4, rtol=1e-4)
        steps.append(forward_and_backward(partial(theirs, typed), *peers.parameters()))
    return [*steps, gather]


def cases(name: str, folder: str) -> Iterator[tuple[str, list]]:
    made = graphs.generate(name, SCALES[name])
    source = dgl.graph((made.src, made.dst), num_nodes=len(made.labels))
    source.ndata["feat"], source.ndata["label"] = map(torch.from_numpy, (made.features, made.labels))
    dglsamp.ingest(source, f"{folder}/{name}", parts=len(made.labels) // 256)
    g, rng = dglsamp.open(f"{folder}/{name}"), np.random.default_rng(0)
    for size, fanouts, hidden, heads in BATCHES:
        sampler = dglsamp.SAGESampler(fanouts) if fanouts else dglsamp.ClusterSampler(2)
        items = rng.choice(sampler.num_items(g), size if fanouts else size // 256, replace=False)
        blocks = sampler.sample(g, items)[2]
        batch = f"{size:,} seeds, fan-outs {fanouts[0]},{fanouts[1]}" if fanouts else "Cluster-GCN"
        counts = f"{blocks[0].num_src_nodes():,} | {blocks[0].num_edges():,}"
        title = f"{name}, {g.num_features} features | {batch} | {counts} | {heads} x {hidden // heads}"
        yield title, sides(g, blocks, bool(fanouts), hidden, heads)


def best_milliseconds(steps: list[Callable[[], object]]) -> list[float]:
    turns = [[timeit.timeit(step, number=1) for step in steps] for _ in range(TURNS)]
    return [1e3 * min(seconds) for seconds in zip(*turns)]


def main() -> None:
    torch.manual_seed(0)
    print(conditions.described(conditions.account()), end="\n\n")
    print("| Graph | Batch | Input nodes | Input edges | Heads | dglsamp, ms | DGL, ms (gather) | Ratio |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in SCALES:
            for title, steps in cases(name, folder):
                ours, *by_id_type, gather = best_milliseconds(steps)
                theirs = min(by_id_type)
                print(
                    f"| {title} | {ours:.1f} | {theirs:.1f} ({gather:.1f}) | {theirs / ours:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":  # the allocator reads its settings when a process starts
    command = [sys.executable, "-c", "from benchmarks.attention import main; main()"]
    sys.exit(subprocess.call(command, env=conditions.environment("keep-freed")))
