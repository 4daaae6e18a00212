"""A prepared graph as a DGLGraph, built without sorting or copying its edges."""

import dgl
import torch


def require_build_for(device):
    try:
        dgl.graph(([0], [0])).to(device)
    except dgl.DGLError as error:
        if "is not enabled" not in str(error):
            raise
        raise ImportError(f"DGL {dgl.__version__} is not built for CUDA") from None


def adjacency(data, bits):
    return data["indptr"].to(getattr(torch, f"int{bits}")), data["indices"] if bits == 32 else data["edges"][
        0
    ]


def dgl_graph(data, bits):
    """CSC alone: otherwise DGL's loader first builds the two other formats, which sampling does not need."""
    indptr, indices = adjacency(data, bits)
    return dgl.graph(("csc", (indptr, indices, indices[:0])), num_nodes=len(indptr) - 1).formats("csc")


def dgl_heterograph(data, job, bits):
    relations = {}
    for etype in job.etypes:
        indptr, indices = (array.to(getattr(torch, f"int{bits}")) for array in data.csc(etype))
        relations[etype] = "csc", (indptr, indices, indices[:0])
    return dgl.heterograph(relations, data.counts(job)).formats("csc")
