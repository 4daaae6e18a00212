"""The usual recipe for ingest: pandas, then DGL's METIS. The ids are already 0..n-1, so it numbers none."""

import json
import resource
import sys
import time

import dgl
import numpy as np
import pandas as pd
import torch


def main(folder: str, output: str, parts: str) -> None:
    nodes, edges = (pd.read_csv(f"{folder}/{name}.csv", engine="pyarrow") for name in ("nodes", "edges"))
    ends = tuple(torch.from_numpy(edges[end].to_numpy()) for end in ("src", "dst"))
    graph = dgl.to_bidirected(dgl.graph(ends, num_nodes=len(nodes)))
    del edges, ends
    graph.ndata["feat"] = torch.from_numpy(np.load(f"{folder}/features.npy"))
    graph.ndata["label"] = torch.tensor(nodes["label"].to_numpy())
    for split in ("train", "val", "test"):
        graph.ndata[f"{split}_mask"] = torch.tensor((nodes["split"] == split).to_numpy())
    part = graph.ndata["part"] = dgl.metis_partition_assignment(graph, int(parts))
    dgl.save_graphs(output, [graph])

    # What follows is for the report, and counts towards neither its time nor its memory.
    start, peak = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    cut = sum(int((part[u] != part[v]).sum()) for u, v in zip(*(end.split(1 << 20) for end in graph.edges())))
    sizes = torch.bincount(part, minlength=int(parts))
    result = {"nodes": graph.num_nodes(), "edges": graph.num_edges(), "edge_cut": cut / graph.num_edges()}
    result["part_sizes"] = {"smallest": int(sizes.min()), "largest": int(sizes.max())}
    print(json.dumps(result | {"peak": peak, "seconds_measuring": time.perf_counter() - start}))


if __name__ == "__main__":
    main(*sys.argv[1:])
