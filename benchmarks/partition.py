"""Edge cut, balance and time beside DGL's METIS: `python -m benchmarks.partition EDGES --parts 500`."""

import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import pyarrow.csv
import scipy.sparse

from benchmarks import graphs
from dglsamp.store.partition import partition


def symmetric(src: np.ndarray, dst: np.ndarray, nodes: int) -> scipy.sparse.csr_array:
    """The undirected graph, without loops or repeats."""
    keep = src != dst
    half = scipy.sparse.csr_array((np.ones(keep.sum(), bool), (src[keep], dst[keep])), shape=(nodes, nodes))
    return half + half.T


def edge_cut(graph: scipy.sparse.csr_array, labels: np.ndarray) -> float:
    """The share of edges that join two parts."""
    return float(np.mean(np.repeat(labels, np.diff(graph.indptr)) != labels[graph.indices]))


def load(edges: str) -> scipy.sparse.csr_array:
    path = graphs.cached(edges) / "edges.csv" if edges in graphs.SHAPES else Path(edges)
    src, dst = (column.to_numpy() for column in pyarrow.csv.read_csv(path).columns[:2])
    if src.dtype.kind != "i":
        src, dst = np.unique(np.r_[src, dst], return_inverse=True)[1].reshape(2, -1)
    return symmetric(src.astype(np.int32), dst.astype(np.int32), max(src.max(), dst.max()) + 1)


def dgl_metis(graph: scipy.sparse.csr_array) -> Callable[[int], np.ndarray]:
    """METIS as DGL calls it. Symmetrising, which `dgl.metis_partition_assignment` repeats, is left out."""
    import dgl
    import torch

    peer = dgl.from_scipy(scipy.sparse.csr_matrix(graph)).long()
    peer.create_formats_()
    no_weights = dgl.backend.to_dgl_nd(torch.empty(0, dtype=torch.int64))
    run = dgl.partition._CAPI_DGLMetisPartition_Hetero
    return lambda parts: run(peer._graph, parts, no_weights, "k-way", True).asnumpy()


@click.command()
@click.argument("edges")
@click.option("--parts", type=int, multiple=True, required=True, help="Repeat it to try several.")
@click.option("--metis/--no-metis", default=True, help="Whether to run METIS too.")
def main(edges: str, parts: tuple[int, ...], metis: bool) -> None:
    """EDGES names a stand-in, or a CSV file with a header and node ids in its first two columns."""
    graph = load(edges)
    contenders = {"dglsamp": lambda count: partition(graph.indptr, graph.indices, count)}
    contenders["dglsamp"](2)  # compile before timing
    if metis:
        contenders["METIS"] = dgl_metis(graph)
    click.echo(f"{graph.shape[0]:,} nodes, {graph.nnz:,} edges. Part sizes are relative to the mean.")
    click.echo(f"{'':8} {'parts':>6} {'cut':>7} {'smallest':>9} {'largest':>8} {'seconds':>8}")
    for count in parts:
        for name, run in contenders.items():
            start = time.perf_counter()
            labels = run(count)
            seconds = time.perf_counter() - start
            sizes = np.bincount(labels, minlength=count) * count / len(labels)
            cut = edge_cut(graph, labels)
            click.echo(f"{name:8} {count:6} {cut:7.2%} {sizes.min():9.2f} {sizes.max():8.2f} {seconds:8.2f}")


if __name__ == "__main__":
    main()
